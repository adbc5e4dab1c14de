//! The records of the world `batch-interceptor`, as plain Rust types.
//!
//! The generated bindings exist only in WebAssembly, and these types let the rest of the SDK run natively too. Each
//! type has the fields and the rules of the record with its name in `wit/interceptor.wit`.

#[derive(Default)]
pub(crate) struct Packed {
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

impl Packed {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.start(index)..self.ends[index] as usize]
    }

    #[inline(always)]
    pub fn push(&mut self, value: &[u8]) {
        match (value.first_chunk::<8>(), value.last_chunk::<8>()) {
            // A copy of unknown length calls into the runtime, whereas a copy of two words is inlined.
            (Some(first), Some(last)) if value.len() <= 16 => {
                let spare = 16 - value.len();
                let second = u64::from_le_bytes(*last).wrapping_shr(8 * spare as u32);
                self.bytes.extend_from_slice([*first, second.to_le_bytes()].as_flattened());
                self.bytes.truncate(self.bytes.len() - spare);
            }
            _ => self.bytes.extend_from_slice(value),
        }
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.start(len));
        self.ends.truncate(len);
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }
}

pub(crate) struct Column {
    pub name: String,
    pub values: Packed,
    pub codes: Vec<u32>,
}

impl Column {
    pub fn value(&self, event: usize) -> Option<&str> {
        let index = self.codes[event].checked_sub(1)?;
        str::from_utf8(self.values.get(index as usize)).ok()
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    pub bodies: Packed,
    pub headers: Vec<Column>,
}

impl Batch {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.headers.iter().find(|column| column.name == name)
    }
}

pub(crate) struct Rejection {
    pub index: u32,
    pub reason: String,
}

pub(crate) struct Changes {
    pub origins: Option<Vec<u32>>,
    pub bodies: Option<Packed>,
    pub headers: Vec<Column>,
    pub rejections: Vec<Rejection>,
}

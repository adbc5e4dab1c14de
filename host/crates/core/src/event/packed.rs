//! Stores many byte strings in one buffer.

/// Byte strings laid end to end, under 4 GiB in all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packed {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Packed {
    /// Returns `None` unless `ends` never decreases and stays within `bytes`.
    pub fn from_parts(mut bytes: Vec<u8>, ends: Vec<u32>) -> Option<Self> {
        let used = ends.last().map_or(0, |&end| end as usize);
        if !ends.is_sorted() || used > bytes.len() {
            return None;
        }
        bytes.truncate(used);
        Some(Self { bytes, ends })
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        let end = u32::try_from(self.bytes.len()).expect("the limits on events keep a batch under 4 GiB");
        self.ends.push(end);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[index] as usize]
    }

    /// Copies the values at the given indices, in that order, into buffers of exactly the size needed.
    pub fn select(&self, indices: &[u32]) -> Self {
        let values = indices.iter().map(|&index| self.get(index as usize));
        let bytes = Vec::with_capacity(values.clone().map(<[u8]>::len).sum());
        let mut selected = Self { bytes, ends: Vec::with_capacity(indices.len()) };
        values.for_each(|value| selected.push(value));
        selected
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut packed = Self::default();
        for value in values {
            packed.push(value.as_ref());
        }
        packed
    }
}

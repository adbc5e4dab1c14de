//! A temporary file of numbers and bytes, for what a rewrite cannot keep in memory. The file has no name, so no other
//! user can read it, and a kill leaves nothing behind.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use weir_core::event::Packed;
use weir_storage::format::read::Records;

pub struct Spill(BufWriter<File>);

pub struct SpillReader(BufReader<File>);

fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot use a temporary file (help: set TMPDIR to a folder with room): {error}"))
}

impl Spill {
    pub fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile().map_err(explain)?)))
    }

    pub fn put(&mut self, numbers: impl IntoIterator<Item = u64>) -> io::Result<()> {
        numbers.into_iter().try_for_each(|number| self.0.write_all(&number.to_ne_bytes())).map_err(explain)
    }

    pub fn put_records(&mut self, Records { values, keys }: &Records) -> io::Result<()> {
        self.put([values.len(), keys.len(), values.bytes().len()].map(|length| length as u64))?;
        self.put(values.ends().iter().map(|&end| end.into()).chain(keys.iter().map(|key| key.cast_unsigned())))?;
        self.0.write_all(values.bytes()).map_err(explain)
    }

    pub fn read(self) -> io::Result<SpillReader> {
        let mut file = self.0.into_inner().map_err(|error| explain(error.into_error()))?;
        file.rewind().map(|()| SpillReader(BufReader::new(file)))
    }
}

impl SpillReader {
    pub fn has_more(&mut self) -> io::Result<bool> {
        Ok(!self.0.fill_buf()?.is_empty())
    }

    pub fn number(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    pub fn records(&mut self) -> io::Result<Records> {
        let (values, keys, mut bytes) = (self.number()?, self.number()?, vec![0; self.number()? as usize]);
        let ends = (0..values).map(|_| Ok(self.number()? as u32)).collect::<io::Result<_>>()?;
        let keys = (0..keys).map(|_| Ok(self.number()?.cast_signed())).collect::<io::Result<_>>()?;
        self.0.read_exact(&mut bytes)?;
        Ok(Records { values: Packed::from_parts(bytes, ends).ok_or(io::ErrorKind::InvalidData)?, keys })
    }
}

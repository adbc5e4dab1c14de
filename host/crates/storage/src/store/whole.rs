//! Reads or writes a small file in one call.

use std::io::{BufReader, Read};

use super::{Access, Location, Result, Store, StoreError};

/// Each read from HDFS is a request, and an unbuffered `read_to_end` starts with very small reads.
const READ_BYTES: u64 = 1 << 20;

impl dyn Store + '_ {
    pub fn read_whole(&self, file: &Location) -> Result<Vec<u8>> {
        self.read_at_most(file, u64::MAX)
    }

    pub fn read_at_most(&self, file: &Location, limit: u64) -> Result<Vec<u8>> {
        let reader = BufReader::with_capacity(limit.min(READ_BYTES) as usize, self.read(file)?);
        let mut bytes = Vec::new();
        reader.take(limit).read_to_end(&mut bytes).map_err(StoreError::io("read", file))?;
        Ok(bytes)
    }

    /// Writes a temporary file and calls `place` to rename it, so that no reader sees a partial file. On a failure, the
    /// temporary file is removed.
    pub fn write_draft(&self, draft: &Location, bytes: Vec<u8>, place: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut file = self.create(draft, Access::Everyone)?;
        let placed = file.write(bytes.into()).and_then(|()| file.close()).and_then(|()| place());
        placed.inspect_err(|_| drop(self.remove(draft)))
    }
}

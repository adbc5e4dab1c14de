//! Small files, read or written in one call.

use std::io::{BufReader, Read};

use super::{Access, Location, Result, Store, StoreError};

/// Each read from HDFS is a request, and `read_to_end` by itself starts with very small ones.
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

    /// Writes a draft for `place` to move, so that no reader finds part of a file. A failure removes the draft.
    pub fn write_draft(&self, draft: &Location, bytes: Vec<u8>, place: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut file = self.create(draft, Access::Everyone)?;
        let placed = file.write(bytes.into()).and_then(|()| file.close()).and_then(|()| place());
        placed.inspect_err(|_| drop(self.remove(draft)))
    }
}

//! Copies bytes into a file, where a store cannot rename or cut the original.

use std::io::{BufRead, BufReader, Read};

use bytes::Bytes;

use crate::store::{Location, OpenFile, Result, StoreError};

const CHUNK_BYTES: usize = 1 << 20;

/// Writes all that `source` gives to `target`, and returns the number of bytes. `path` names the source in errors.
pub(crate) fn copy_into(source: impl Read, path: &Location, target: &mut dyn OpenFile) -> Result<u64> {
    let (mut reader, mut copied) = (BufReader::with_capacity(CHUNK_BYTES, source), 0);
    while let chunk @ [_, ..] = reader.fill_buf().map_err(StoreError::io("copy", path))? {
        let chunk = Bytes::copy_from_slice(chunk);
        reader.consume(chunk.len());
        copied += chunk.len() as u64;
        target.write(chunk)?;
    }
    Ok(copied)
}

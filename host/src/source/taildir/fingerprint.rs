//! Knowing a file by what it holds. Inode numbers are reused, and a truncated file keeps its own.

use std::fs::File;
use std::io;

use rustix::buffer::spare_capacity;
use serde::{Deserialize, Serialize};

/// How many bytes a fingerprint covers at most.
pub const SPAN: u64 = 1024;

/// Up to `length` bytes from `start`. Fewer means that the file ends there.
pub fn read_at(file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    while (bytes.len() as u64) < length {
        let offset = start + bytes.len() as u64;
        if rustix::io::pread(file, spare_capacity(&mut bytes), offset)? == 0 {
            break;
        }
    }
    bytes.truncate(length as usize);
    Ok(bytes)
}

/// The checksum of the bytes just before an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    crc32c: u32,
}

impl Mark {
    /// `None` if the file is shorter than that.
    pub fn at(file: &File, offset: u64) -> io::Result<Option<Self>> {
        let length = offset.min(SPAN);
        let bytes = read_at(file, offset - length, length)?;
        Ok((bytes.len() as u64 == length).then(|| Self { offset, crc32c: crc32c::crc32c(&bytes) }))
    }

    /// `None` if the file is too short to tell.
    pub fn fits(self, file: &File) -> io::Result<Option<bool>> {
        Ok(Self::at(file, self.offset)?.map(|found| found == self))
    }
}

/// Whether all of `copy` is the start of `original`, judged by its two ends.
pub fn is_prefix(copy: &File, original: &File) -> io::Result<bool> {
    let length = copy.metadata()?.len();
    for offset in [length.min(SPAN), length] {
        if Mark::at(copy, offset)? != Mark::at(original, offset)? {
            return Ok(false);
        }
    }
    Ok(true)
}

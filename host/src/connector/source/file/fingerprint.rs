//! Knowing a file by what it holds. Inode numbers are reused, and a truncated file keeps its own.

use std::io;

use serde::{Deserialize, Serialize};

use super::Text;

/// How many bytes a mark covers at most.
pub const SPAN: u64 = 1024;

/// The checksum of the bytes just before an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub offset: u64,
    crc32c: u32,
}

impl Fingerprint {
    /// `None` if the text is shorter than that.
    pub fn at(text: &dyn Text, offset: u64) -> io::Result<Option<Self>> {
        let length = offset.min(SPAN);
        let bytes = text.bytes_at(offset - length, length)?;
        Ok((bytes.len() as u64 == length).then(|| Self { offset, crc32c: crc32c::crc32c(&bytes) }))
    }

    /// `None` if the text is too short to tell.
    pub fn fits(self, text: &dyn Text) -> io::Result<Option<bool>> {
        Ok(Self::at(text, self.offset)?.map(|found| found == self))
    }

    /// Whether it covers enough bytes to tell one log from another.
    pub fn is_full(self) -> bool {
        self.offset >= SPAN
    }

    /// Whether these are the bytes that it covers, wherever they are now.
    pub fn covers(self, bytes: &[u8]) -> bool {
        crc32c::crc32c(bytes) == self.crc32c
    }
}

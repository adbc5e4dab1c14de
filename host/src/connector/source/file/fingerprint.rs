//! Identifies a file by its text. An inode number is not enough: it is reused, and it survives a truncation.

use std::io;

use serde::{Deserialize, Serialize};

use super::Text;

/// The most bytes that a fingerprint covers.
pub const SPAN: u64 = 1024;

/// An offset, and the checksum of up to [`SPAN`] bytes just before the offset. Ledgers store this type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub offset: u64,
    crc32c: u32,
}

impl Fingerprint {
    /// The fingerprint of a text at an offset. `None` if the text ends before the offset.
    pub fn at(text: &dyn Text, offset: u64) -> io::Result<Option<Self>> {
        let length = offset.min(SPAN);
        let bytes = text.bytes_at(offset - length, length)?;
        Ok((bytes.len() as u64 == length).then(|| Self { offset, crc32c: crc32c::crc32c(&bytes) }))
    }

    /// Whether the text has this fingerprint. `None` if the text ends before the offset.
    pub fn fits(self, text: &dyn Text) -> io::Result<Option<bool>> {
        Ok(Self::at(text, self.offset)?.map(|found| found == self))
    }

    /// Whether the fingerprint covers a whole [`SPAN`], which is enough to tell one log from another.
    pub fn is_full(self) -> bool {
        self.offset >= SPAN
    }

    /// Whether the fingerprint was taken of these bytes, at whatever offset they are now.
    pub fn covers(self, bytes: &[u8]) -> bool {
        crc32c::crc32c(bytes) == self.crc32c
    }
}

//! Reads a file's text at any offset, whether or not the file is compressed.

use std::fs::File;
use std::io;

use rustix::buffer::spare_capacity;
use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::{Compression, Decompressed};

/// Bytes that can be read at any offset.
pub trait Text {
    /// Reads up to `length` bytes from `start`. Fewer bytes are returned only at the end of the text.
    fn bytes_at(&self, start: u64, length: u64) -> io::Result<Vec<u8>>;

    /// The first offset from `start` on that is not in a sparse file's hole.
    fn skip_hole(&self, start: u64) -> u64 {
        start
    }
}

impl Text for File {
    fn bytes_at(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length as usize);
        while (bytes.len() as u64) < length {
            let offset = start + bytes.len() as u64;
            if rustix::io::pread(self, spare_capacity(&mut bytes), offset)? == 0 {
                break;
            }
        }
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    fn skip_hole(&self, start: u64) -> u64 {
        match rustix::fs::seek(self, SeekFrom::Data(start)) {
            Ok(data) => data,
            Err(Errno::NXIO) => u64::MAX,
            Err(_) => start,
        }
    }
}

/// An open file, with a decoder if the file is compressed.
pub enum Contents {
    Plain(File),
    Compressed(Box<Decompressed>),
}

impl Contents {
    /// Treats the file as compressed if its first bytes say so, whatever its name.
    pub fn of(file: File) -> io::Result<Self> {
        Ok(match Compression::of(&file.bytes_at(0, Compression::MAGIC_BYTES)?) {
            Some(compression) => Self::Compressed(Box::new(Decompressed::new(file, compression))),
            None => Self::Plain(file),
        })
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Plain(file) => file,
            Self::Compressed(text) => text.file(),
        }
    }

    pub fn compressed(&self) -> Option<&Decompressed> {
        if let Self::Compressed(text) = self { Some(text) } else { None }
    }
}

impl Text for Contents {
    fn bytes_at(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Plain(file) => file.bytes_at(start, length),
            Self::Compressed(text) => text.bytes_at(start, length),
        }
    }

    fn skip_hole(&self, start: u64) -> u64 {
        if let Self::Plain(file) = self { file.skip_hole(start) } else { start }
    }
}

pub fn is_all_nul(bytes: &[u8]) -> bool {
    // Comparing slices is a call to memcmp, which is quick in any build.
    bytes.chunks(4096).all(|chunk| *chunk == [0; 4096][..chunk.len()])
}

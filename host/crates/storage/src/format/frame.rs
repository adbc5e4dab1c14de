//! A frame of an output file. Compression is deferred, so that any thread can do it.

use std::io;

use bytes::Bytes;

pub enum Frame {
    Ready(Bytes),
    Deferred(Box<dyn FnOnce() -> io::Result<Bytes> + Send>),
}

impl Frame {
    pub(super) fn deferred(compress: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static) -> Self {
        Self::Deferred(Box::new(|| compress().map(Bytes::from)))
    }

    pub fn finish(self) -> io::Result<Bytes> {
        match self {
            Self::Ready(bytes) => Ok(bytes),
            Self::Deferred(compress) => compress(),
        }
    }
}

impl From<Vec<u8>> for Frame {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Ready(bytes.into())
    }
}

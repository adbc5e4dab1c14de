//! Reads fields from a stream. Buffers grow with the bytes that arrive, so a false length cannot exhaust memory.

use std::io::{self, BufRead, Cursor, Read};

/// The most bytes that one record or block may hold.
pub const LIMIT: usize = 256 << 20;

pub type Input<'a> = Box<dyn BufRead + 'a>;

pub fn damage(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

pub fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short")
}

pub fn within_limit(length: usize) -> io::Result<usize> {
    if length > LIMIT { Err(damage("a record or a block of it is over the limit of 256 MiB")) } else { Ok(length) }
}

/// Returns up to `length` of the first bytes, and a stream that still yields every byte.
pub fn peek(mut input: Input, length: u64) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    input.by_ref().take(length).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

pub fn is_at_end(input: &mut impl BufRead) -> io::Result<bool> {
    Ok(input.fill_buf()?.is_empty())
}

pub fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    match input.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(cut_short()),
        read => read.map(|()| bytes),
    }
}

pub fn be32(input: &mut impl Read) -> io::Result<usize> {
    Ok(u32::from_be_bytes(array(input)?) as usize)
}

/// Replaces the contents of `buffer` with the next `length` bytes.
pub fn fill(buffer: &mut Vec<u8>, input: &mut impl Read, length: usize) -> io::Result<()> {
    buffer.clear();
    let found = input.take(within_limit(length)? as u64).read_to_end(buffer)?;
    if found < length { Err(cut_short()) } else { Ok(()) }
}

//! A typed row as bytes: the values of its schema's columns, one after another.
//!
//! Each value starts with a varint, which is 0 for null. For any other value the varint is one more than its *code*: the
//! number itself, or the length or the count of what follows. `docs/internals/stored-formats.md` has each type's code.

mod json;
mod upgrade;

use std::io;

pub(crate) use self::json::to_json;
pub use self::json::to_json_columns;
pub use self::upgrade::upgrade;

pub(crate) const NULL: u8 = 0;

#[inline]
pub(crate) fn put_code(row: &mut Vec<u8>, code: u128) {
    if code < 0x7f { row.push(code as u8 + 1) } else { put_long_code(row, code) }
}

fn put_long_code(row: &mut Vec<u8>, code: u128) {
    let mut rest = code + 1;
    while rest >= 0x80 {
        row.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    row.push(rest as u8);
}

/// The number must have at most 38 digits.
#[inline]
pub(crate) fn put_integer(row: &mut Vec<u8>, number: i128) {
    put_code(row, ((number << 1) ^ (number >> 127)).cast_unsigned());
}

#[inline]
pub(crate) fn put_bytes(row: &mut Vec<u8>, bytes: &[u8]) {
    put_code(row, bytes.len() as u128);
    row.extend_from_slice(bytes);
}

/// Puts the count in front of the items that were appended from `start` on.
pub(crate) fn insert_count(row: &mut Vec<u8>, start: usize, count: usize) {
    let end = row.len();
    put_code(row, count as u128);
    let width = row.len() - end;
    row[start..].rotate_right(width);
}

/// Takes the start of a value off the row. `None` is a null.
#[inline(always)]
pub(crate) fn take_code(row: &mut &[u8]) -> io::Result<Option<u128>> {
    match **row {
        [byte @ ..0x80, ref rest @ ..] => {
            *row = rest;
            Ok(byte.checked_sub(1).map(u128::from))
        }
        _ => take_long_code(row),
    }
}

fn take_long_code(row: &mut &[u8]) -> io::Result<Option<u128>> {
    let mut varint = 0_u128;
    for shift in (0..128).step_by(7) {
        let byte = row.split_off_first().ok_or_else(damaged)?;
        varint |= u128::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(varint.checked_sub(1));
        }
    }
    Err(damaged())
}

#[inline]
pub(crate) fn take_bytes<'a>(row: &mut &'a [u8], length: u128) -> io::Result<&'a [u8]> {
    usize::try_from(length).ok().and_then(|length| row.split_off(..length)).ok_or_else(damaged)
}

#[inline]
pub(crate) fn integer(code: u128) -> i128 {
    (code >> 1).cast_signed() ^ -(code & 1).cast_signed()
}

#[cold]
pub(crate) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a row does not match its schema")
}

//! Validates and measures short scalars, with no loop and no call.
//!
//! `None` means only that the fast path does not apply. The value may still be well formed.

use wide::u8x16;

use crate::json::syntax::{not_digit, plain_len};

/// Returns the length of the value at the start of the bytes: a string without escapes, a number without an exponent,
/// `true`, `false` or `null`.
#[inline(always)]
pub fn scalar_len(bytes: &[u8; 33]) -> Option<usize> {
    let [first, rest @ ..] = bytes;
    match first {
        b'"' => string_len(rest),
        ..=b'9' => number_len(bytes),
        _ if bytes.starts_with(b"null") || bytes.starts_with(b"true") => Some(4),
        _ => (*first == b'f' && rest.starts_with(b"alse")).then_some(5),
    }
}

#[inline(always)]
fn string_len(after_quote: &[u8; 32]) -> Option<usize> {
    let (lanes, _) = after_quote.as_chunks();
    let len = plain_len(&lanes[0]);
    if after_quote[len] == b'"' {
        return Some(len + 2);
    }
    let longer = 16 + plain_len(&lanes[1]);
    (len == 16 && after_quote.get(longer) == Some(&b'"')).then_some(longer + 2)
}

#[inline(always)]
fn number_len(bytes: &[u8; 33]) -> Option<usize> {
    let marks = |half: usize| not_digit(u8x16::from_array(bytes.as_chunks().0[half])).to_bitmask() << (16 * half);
    let others = u64::from(marks(0) | marks(1)) | u64::MAX << 32;
    let digits_end =
        |start: usize| Some(start + (others >> start).trailing_zeros() as usize).filter(|&end| end > start);
    let start = usize::from(bytes[0] == b'-');
    let mut end = if bytes[start] == b'0' { start + 1 } else { digits_end(start)? };
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1)?;
    }
    matches!(bytes.get(end), Some(b',' | b'}')).then_some(end)
}

//! Validates text against JSON's grammar, without building any values.
//!
//! Each function takes the position at which its token starts, and returns the position after the token. Bytes above
//! ASCII pass unchecked inside strings, and a number may have any size.
//!
//! The sandbox checks the guest's deadline at the top of every loop and every function. Each kind of token therefore
//! has an inlined fast path with no loop for its common form, and a function for its other forms.

use wide::{i8x16, u8x16};

/// Why a scan ended early.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    /// The byte at this position is not allowed there. If the position is the text's length, the text is cut short.
    At(usize),
    TooDeep,
}

pub(super) type Scan = Result<usize, Stop>;

/// Returns the byte at a position, or NUL past the end of the text. The grammar allows NUL nowhere.
#[inline(always)]
fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// Returns the next byte that is not white space, and its position.
#[inline(always)]
pub(super) fn token(text: &[u8], at: usize) -> (u8, usize) {
    match byte_at(text, at) {
        byte @ b'!'.. => (byte, at),
        b' ' if byte_at(text, at + 1) > b' ' => (byte_at(text, at + 1), at + 1),
        _ => {
            let at = blanks_end(text, at);
            (byte_at(text, at), at)
        }
    }
}

#[cold]
#[inline(never)]
fn blanks_end(text: &[u8], mut at: usize) -> usize {
    while matches!(byte_at(text, at), b' ' | b'\t' | b'\n' | b'\r') {
        at += 1;
    }
    at
}

#[inline(always)]
pub(super) fn expect(text: &[u8], at: usize, wanted: u8) -> Scan {
    if byte_at(text, at) == wanted {
        return Ok(at + 1);
    }
    let (byte, at) = token(text, at);
    if byte == wanted { Ok(at + 1) } else { Err(Stop::At(at)) }
}

/// Returns the length of the key at `at`, if the key is short, has no escapes and is directly followed by its colon.
#[inline(always)]
pub(super) fn short_key(text: &[u8], at: usize) -> Option<usize> {
    let [b'"', window @ ..] = window::<19>(text, at)? else { return None };
    let len = plain_len(window.first_chunk()?);
    (window[len..].first_chunk() == Some(b"\":")).then_some(len)
}

/// Returns the position after the string at `at`, if the string is short and has no escapes.
#[inline(always)]
fn short_string(text: &[u8], at: usize) -> Option<usize> {
    let [b'"', window @ ..] = window::<18>(text, at)? else { return None };
    let len = plain_len(window.first_chunk()?);
    (window[len] == b'"').then_some(at + len + 2)
}

#[inline(always)]
fn window<const N: usize>(text: &[u8], at: usize) -> Option<&[u8; N]> {
    text.get(at..at + N)?.first_chunk()
}

#[inline(always)]
pub(super) fn plain_len(bytes: &[u8; 16]) -> usize {
    (not_plain(u8x16::from_array(*bytes)).to_bitmask() | 1 << 16).trailing_zeros() as usize
}

/// Marks quotes, backslashes and control characters.
#[inline(always)]
fn not_plain(bytes: u8x16) -> u8x16 {
    // Flipping the bit 0x02 puts the quote just above the control characters. Flipping 0x80 then makes all of these
    // bytes the smallest signed values, so one signed comparison finds them.
    let flipped: i8x16 = (bytes ^ u8x16::splat(0x82)).cast_signed();
    let is_low = i8x16::splat((b'"' ^ 0x82).cast_signed() + 1).simd_gt(flipped);
    is_low.cast_unsigned() | bytes.simd_eq(u8x16::splat(b'\\'))
}

/// Validates any value that nests at most `depth` deep. The stack of open brackets is kept in `outer`, so there is no
/// recursion.
#[inline(always)]
pub(super) fn value(text: &[u8], at: usize, depth: usize, outer: &mut Vec<u8>) -> Scan {
    if let Some(end) = short_string(text, at) {
        return Ok(end);
    }
    match token(text, at) {
        (b'{' | b'[', at) => container(text, at, depth, outer),
        (first, at) => scalar(text, at, first),
    }
}

pub(super) fn container(text: &[u8], mut at: usize, depth: usize, outer: &mut Vec<u8>) -> Scan {
    outer.clear();
    // The bracket that closes the innermost open container. `outer` holds the brackets of the enclosing containers.
    let mut closer = 0;
    loop {
        if closer == b'}' {
            at = match short_key(text, at) {
                Some(len) => at + len + 3,
                None => expect(text, string_rest(text, expect(text, at, b'"')?)?, b':')?,
            };
        }
        if let Some(end) = short_string(text, at) {
            at = end;
        } else {
            let first;
            (first, at) = token(text, at);
            if matches!(first, b'{' | b'[') {
                if outer.len() >= depth {
                    return Err(Stop::TooDeep);
                }
                outer.push(closer);
                closer = closer_of(first);
                let next;
                (next, at) = token(text, at + 1);
                if next != closer {
                    continue;
                }
            } else {
                at = scalar(text, at, first)?;
            }
        }
        if byte_at(text, at) == b',' {
            at = token(text, at + 1).1;
            continue;
        }
        loop {
            let (next, found) = token(text, at);
            at = found + 1;
            if next == b',' {
                break;
            }
            if next != closer {
                return Err(Stop::At(found));
            }
            closer = outer.pop().unwrap_or(0);
            if closer == 0 {
                return Ok(at);
            }
        }
    }
}

#[inline(always)]
pub(super) fn closer_of(opener: u8) -> u8 {
    if opener == b'{' { b'}' } else { b']' }
}

#[inline(always)]
pub(super) fn scalar(text: &[u8], at: usize, first: u8) -> Scan {
    match first {
        b'"' => string_rest(text, at + 1),
        b't' => word(text, at, b"true"),
        b'f' => word(text, at, b"false"),
        b'n' => word(text, at, b"null"),
        _ => number(text, at),
    }
}

fn word(text: &[u8], at: usize, word: &[u8]) -> Scan {
    match (0..word.len()).find(|&i| byte_at(text, at + i) != word[i]) {
        Some(wrong) => Err(Stop::At(at + wrong)),
        None => Ok(at + word.len()),
    }
}

#[inline(always)]
fn number(text: &[u8], mut at: usize) -> Scan {
    at += usize::from(byte_at(text, at) == b'-');
    at = if byte_at(text, at) == b'0' { at + 1 } else { digits(text, at)? };
    if byte_at(text, at) == b'.' {
        at = digits(text, at + 1)?;
    }
    if matches!(byte_at(text, at), b'e' | b'E') {
        at += 1 + usize::from(matches!(byte_at(text, at + 1), b'+' | b'-'));
        at = digits(text, at)?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(text: &[u8], start: usize) -> Scan {
    let end = find(text, start, not_digit);
    if end > start { Ok(end) } else { Err(Stop::At(start)) }
}

#[inline(always)]
pub(super) fn not_digit(bytes: u8x16) -> u8x16 {
    let value = bytes - u8x16::splat(b'0');
    value.max(u8x16::splat(10)).simd_eq(value)
}

/// Returns the position of the first `{` from `at` on. With `or_array`, a `[` counts too.
#[inline(never)]
pub(super) fn opener(text: &[u8], at: usize, or_array: bool) -> Option<usize> {
    // The two brackets differ in this bit alone.
    let ignored = u8x16::splat(if or_array { 0x20 } else { 0 });
    Some(find(text, at, |bytes| (bytes | ignored).simd_eq(u8x16::splat(b'{')))).filter(|&found| found < text.len())
}

/// Returns the position of the first `{`, if the text has at least 64 bytes and the brace is among the first 64.
#[inline(always)]
pub(super) fn early_brace(text: &[u8]) -> Option<usize> {
    let (lanes, _) = text.first_chunk::<64>()?.as_chunks();
    let marks = |part: usize| u8x16::from_array(lanes[part]).simd_eq(u8x16::splat(b'{')).to_bitmask();
    let marks = u64::from(marks(0) | marks(1) << 16) | u64::from(marks(2) | marks(3) << 16) << 32;
    (marks != 0).then(|| marks.trailing_zeros() as usize)
}

/// Validates any string, starting after its opening quote.
#[inline(always)]
pub(super) fn string_rest(text: &[u8], mut at: usize) -> Scan {
    loop {
        at = find(text, at, not_plain);
        match byte_at(text, at) {
            b'"' => return Ok(at + 1),
            b'\\' => at = escape(text, at + 1)?,
            _ => return Err(Stop::At(at)),
        }
    }
}

/// Returns how many bytes at the start of the text need no escaping in a JSON string.
#[inline(always)]
pub(super) fn plain_end(text: &[u8]) -> usize {
    find(text, 0, not_plain)
}

fn escape(text: &[u8], at: usize) -> Scan {
    match byte_at(text, at) {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(at + 1),
        b'u' => match (at + 1..at + 5).find(|&i| !byte_at(text, i).is_ascii_hexdigit()) {
            Some(wrong) => Err(Stop::At(wrong)),
            None => Ok(at + 5),
        },
        _ => Err(Stop::At(at)),
    }
}

/// Returns the first position from `at` on whose byte `select` marks, or else the text's length.
#[inline(always)]
fn find(text: &[u8], mut at: usize, select: impl Fn(u8x16) -> u8x16) -> usize {
    let marks = |bytes: &[u8; 16]| select(u8x16::from_array(*bytes)).to_bitmask();
    while let Some(bytes) = window(text, at) {
        let marks = marks(bytes);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize;
        }
        at += 16;
    }
    let left = text.len() - at;
    let marks = match text.last_chunk() {
        // The last 16 bytes overlap bytes that were already searched, so the shift drops the marks of the overlap.
        Some(bytes) => marks(bytes) >> (16 - left),
        None => marks(&padded(&text[at..])),
    };
    at + (marks | 1 << left).trailing_zeros() as usize
}

#[cold]
fn padded(short: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..short.len()].copy_from_slice(short);
    bytes
}

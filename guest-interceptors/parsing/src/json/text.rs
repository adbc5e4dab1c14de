//! Converts between validated JSON values and plain text. Bytes that are not UTF-8 pass through unchanged.

use super::syntax;

/// Returns a value from [`Finder::get`](super::Finder::get) as text. A string loses its quotes and escapes, `null`
/// gives `None`, and any other value stays as it is written. The buffer is used only for a string that has escapes.
#[inline]
pub fn text<'a>(value: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    match value {
        b"null" => None,
        [b'"', contents @ .., b'"'] => Some(unescape(contents, buffer)),
        _ => Some(value),
    }
}

/// Decodes the escapes in a string's contents. An unpaired surrogate becomes U+FFFD.
#[inline]
pub(super) fn unescape<'a>(contents: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr::memchr(b'\\', contents).is_some() { copy_unescaped(contents, buffer) } else { contents }
}

pub(super) fn copy_unescaped<'a>(mut rest: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    loop {
        let units = std::iter::from_fn(|| {
            let (digits, after) = rest.strip_prefix(b"\\u")?.split_at_checked(4)?;
            let unit = u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
            rest = after;
            Some(unit)
        });
        for decoded in char::decode_utf16(units) {
            let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            buffer.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        let byte;
        (byte, rest) = match rest {
            [] => return buffer,
            [b'\\', b'b', rest @ ..] => (0x08, rest),
            [b'\\', b'f', rest @ ..] => (0x0c, rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
        };
        buffer.push(byte);
    }
}

/// Appends `text` as a JSON string. Bytes that are not UTF-8 stay as they are.
pub fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(syntax::plain_end(text));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = rest.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            _ => out.extend([b'\\', b'u', b'0', b'0', b'0' + byte / 16, b"0123456789abcdef"[usize::from(byte % 16)]]),
        }
        text = after;
    }
}

//! `format = key-value` and `format = logfmt`, which make a field of each pair.

use weir_parse::EventError;
use weir_parse::field::Delimiter;
use weir_sdk::SettingError;

use crate::Format;
use crate::object::{Object, hexadecimal};

const NO_PAIRS: EventError = EventError::Other { counter: "no_match", reason: "the line has no key with a value" };
const OPEN_QUOTE: EventError = EventError::Other { counter: "open_quote", reason: "a value's quote is never closed" };

pub struct Pairs {
    delimiter: Delimiter,
    separator: Vec<u8>,
    /// Whether a name with no separator after it is a field that is true, as logfmt has it.
    has_flags: bool,
    buffer: Vec<u8>,
}

impl Pairs {
    pub fn logfmt() -> Self {
        Self { delimiter: Delimiter::Blanks, separator: b"=".into(), has_flags: true, buffer: Vec::new() }
    }

    pub fn key_value(delimiter: Delimiter, separator: Delimiter) -> Result<Self, SettingError> {
        let refusal =
            |problem| SettingError::new("separator", problem).help("write the text after each key, such as =");
        let Delimiter::Text(separator) = separator else { return Err(refusal("it cannot be a run of blanks")) };
        let pairs = Self { delimiter, separator: separator.needle().into(), has_flags: false, buffer: Vec::new() };
        match pairs.delimiter_at(&pairs.separator) {
            Some(_) => Err(refusal("it starts with the delimiter")),
            None => Ok(pairs),
        }
    }

    /// The length of the delimiter, if the text starts with it.
    fn delimiter_at(&self, text: &[u8]) -> Option<usize> {
        match &self.delimiter {
            Delimiter::Blanks => text.first()?.is_ascii_whitespace().then_some(1),
            Delimiter::Text(finder) => text.starts_with(finder.needle()).then_some(finder.needle().len()),
        }
    }

    /// Splits the text before the first delimiter, or before the first separator too if `ends_at_separator`.
    fn split<'a>(&self, text: &'a [u8], ends_at_separator: bool) -> (&'a [u8], &'a [u8]) {
        let is_end =
            |rest: &[u8]| self.delimiter_at(rest).is_some() || (ends_at_separator && rest.starts_with(&self.separator));
        text.split_at((0..text.len()).find(|&at| is_end(&text[at..])).unwrap_or(text.len()))
    }

    /// Adds the value with which the text starts, and returns the text after the value.
    fn add_value<'a>(&mut self, key: &[u8], text: &'a [u8], object: &mut Object) -> Result<&'a [u8], EventError> {
        let padding = (0..text.len()).take_while(|&at| text[at] == b' ' && self.delimiter_at(&text[at..]).is_none());
        let Some(quoted) = text[padding.count()..].strip_prefix(b"\"") else {
            let (bare, rest) = self.split(text, false);
            object.add_bare(key, bare.trim_ascii());
            return Ok(rest);
        };
        let rest = unquote(quoted, &mut self.buffer).ok_or(OPEN_QUOTE)?;
        object.add_string(key, &self.buffer);
        Ok(rest)
    }
}

impl Format for Pairs {
    fn read(&mut self, mut line: &[u8], object: &mut Object) -> Result<(), EventError> {
        let mut has_pair = false;
        while !line.is_empty() {
            let (word, rest) = self.split(line, true);
            let key = word.trim_ascii();
            line = match rest.strip_prefix(&self.separator[..]) {
                Some(value) if !key.is_empty() => {
                    has_pair = true;
                    self.add_value(key, value, object)?
                }
                None if self.has_flags && is_name(key) => {
                    object.add_bare(key, b"true");
                    rest
                }
                _ => {
                    let (text, rest) = self.split(line, false);
                    object.add_unparsed(text);
                    rest
                }
            };
            line = &line[self.delimiter_at(line).unwrap_or(0)..];
        }
        if has_pair { Ok(()) } else { Err(NO_PAIRS) }
    }
}

fn is_name(word: &[u8]) -> bool {
    word.first().is_some_and(u8::is_ascii_alphabetic)
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte))
}

/// Fills `out` with the text up to the closing quote, and returns what follows that quote. The escapes are Go's. A
/// backslash that starts none of them stays, as those of `C:\Users` must.
fn unquote<'a>(mut text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    out.clear();
    loop {
        let byte;
        (byte, text) = match text {
            [] => return None,
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', b'x', _, _, rest @ ..] if let Some(code) = hexadecimal(&text[2..4]) => (code as u8, rest),
            [b'\\', b'u', _, _, _, _, rest @ ..]
                if let Some(it) = hexadecimal(&text[2..6]).and_then(char::from_u32) =>
            {
                out.extend_from_slice(it.encode_utf8(&mut [0; 4]).as_bytes());
                text = rest;
                continue;
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
    }
}

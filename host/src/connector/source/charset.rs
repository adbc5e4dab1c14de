//! Character sets, named and behaving as in Java, so that a source reads what Flume would read.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use weir_core::config::{Invalid, Value};

pub const MAX_CHARACTER_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// ASCII or ISO-8859-1: each byte up to this value is the character of that number. `encoding_rs` would take both
    /// names for windows-1252.
    UpTo(u8),
    /// UTF-16 in the order that its byte-order mark gives, or else big-endian.
    MarkedUtf16,
    Other(&'static Encoding),
}

/// What decoding does with malformed bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    Fail,
    Replace,
    Ignore,
}

impl Value for Charset {
    const KIND: &'static str = "character set";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let label = match text.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "usascii" | "ascii" => return Ok(Self::UpTo(0x7f)),
            "iso88591" | "88591" | "latin1" | "l1" => return Ok(Self::UpTo(0xff)),
            "utf16" | "unicode" => return Ok(Self::MarkedUtf16),
            "cp936" | "ms936" => "gbk".to_owned(),
            "cp949" | "ms949" => "euc-kr".to_owned(),
            _ if Encoding::for_label(text.as_bytes()).is_some() => text.to_owned(),
            _ => text.replace('_', "-"),
        };
        // A stateful encoding is refused, because reading could not resume in the middle of a file.
        let known = Encoding::for_label(label.as_bytes());
        known.filter(|it| it.is_ascii_compatible() || [UTF_16BE, UTF_16LE].contains(it)).map(Self::Other).ok_or_else(
            || {
                let help = "write one such as UTF-8, UTF-16, ISO-8859-1, windows-1252, GBK or Shift_JIS";
                Invalid::new(format!("Weir has no character set {text:?}"), help)
            },
        )
    }
}

impl Charset {
    pub const UTF_8: Self = Self::Other(UTF_8);

    /// The character set of a file that starts with these bytes, and the length of the file's byte-order mark.
    pub fn of_file(self, start: &[u8]) -> (Self, usize) {
        match (self, Encoding::for_bom(start)) {
            (Self::MarkedUtf16, Some((order, 2))) => (Self::Other(order), 2),
            (Self::MarkedUtf16, _) => (Self::Other(UTF_16BE), 0),
            // No valid UTF-8 starts with the byte-order mark of UTF-16, so the mark may override UTF-8.
            (_, Some((marked, length))) if self == Self::Other(marked) || self == Self::UTF_8 => {
                (Self::Other(marked), length)
            }
            _ => (self, 0),
        }
    }

    pub fn includes_ascii(self) -> bool {
        self.unit(0).is_none()
    }

    /// Whether the bytes are well formed in this character set.
    pub fn allows(self, bytes: &[u8]) -> bool {
        match self {
            Self::UpTo(last) => bytes.iter().all(|&byte| byte <= last),
            Self::Other(encoding) if encoding == UTF_8 => str::from_utf8(bytes).is_ok(),
            _ => self.includes_ascii() && bytes.is_ascii() || self.decode(bytes, OnError::Fail, &mut String::new()),
        }
    }

    /// Decodes the bytes, and replaces any that are malformed.
    pub fn text(self, bytes: &[u8]) -> Cow<'_, str> {
        if self.includes_ascii() && bytes.is_ascii() {
            return String::from_utf8_lossy(bytes);
        }
        let mut text = String::new();
        self.decode(bytes, OnError::Replace, &mut text);
        text.into()
    }

    /// The bytes of a code unit. `None` unless this character set is UTF-16.
    fn unit(self, unit: u16) -> Option<[u8; 2]> {
        match self {
            Self::Other(order) if order == UTF_16LE => Some(unit.to_le_bytes()),
            Self::Other(other) if other != UTF_16BE => None,
            Self::UpTo(_) => None,
            _ => Some(unit.to_be_bytes()),
        }
    }

    /// Where the first line feed starts and ends. In every supported set, no other character contains a line feed's
    /// bytes.
    pub fn find_line_feed(self, bytes: &[u8]) -> Option<(usize, usize)> {
        match self.unit(b'\n'.into()) {
            Some(feed) => bytes.chunks_exact(2).position(|unit| unit == feed).map(|index| (2 * index, 2 * index + 2)),
            None => memchr::memchr(b'\n', bytes).map(|index| (index, index + 1)),
        }
    }

    /// How many bytes hold the first `count` characters, counted in UTF-16 units as in Java. `None` if there are fewer.
    pub fn length_of(self, bytes: &[u8], count: usize) -> Option<usize> {
        let start = bytes.get(..count)?;
        let encoding = match self {
            Self::Other(encoding) if !encoding.is_single_byte() => encoding,
            _ => return Some(count),
        };
        let is_wide = !encoding.is_ascii_compatible();
        if !is_wide && start.is_ascii() {
            return Some(count);
        }
        let (mut length, mut counted) = (0, 0);
        while counted < count {
            let (width, units) = match *bytes.get(length)? {
                ..0x80 if !is_wide => (1, 1),
                _ => first_character(encoding, &bytes[length..]).unwrap_or((1 + usize::from(is_wide), 1)),
            };
            (length, counted) = (length + width, counted + units);
        }
        Some(length.min(bytes.len()))
    }

    /// Appends the decoded text to `out`. False if the bytes are malformed and `on_error` is [`OnError::Fail`].
    pub fn decode(self, mut bytes: &[u8], on_error: OnError, out: &mut String) -> bool {
        let mut is_sound = true;
        let mut note_error = |out: &mut String| {
            is_sound = on_error != OnError::Fail;
            out.extend((on_error == OnError::Replace).then_some(char::REPLACEMENT_CHARACTER));
        };
        let encoding = match self {
            Self::Other(encoding) => encoding,
            Self::MarkedUtf16 => UTF_16BE,
            Self::UpTo(last) => {
                bytes.iter().for_each(|&byte| if byte <= last { out.push(byte.into()) } else { note_error(out) });
                return is_sound;
            }
        };
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let mut buffer = [0; 512];
        loop {
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, true);
            out.push_str(&String::from_utf8_lossy(&buffer[..written]));
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return is_sound,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => note_error(out),
            }
        }
    }

    /// Appends the encoded text to `out`. A character that the set lacks becomes `?`, as in Java.
    pub fn encode(self, mut text: &str, out: &mut Vec<u8>) {
        match self {
            Self::UpTo(last) => {
                out.extend(text.chars().map(|it| u8::try_from(it).ok().filter(|&byte| byte <= last).unwrap_or(b'?')));
            }
            Self::Other(encoding) if encoding.is_ascii_compatible() => {
                let (mut encoder, mut buffer) = (encoding.new_encoder(), [0; 512]);
                while !text.is_empty() {
                    let (result, read, written) =
                        encoder.encode_from_utf8_without_replacement(text, &mut buffer, false);
                    out.extend_from_slice(&buffer[..written]);
                    out.extend(matches!(result, EncoderResult::Unmappable(_)).then_some(b'?'));
                    text = &text[read..];
                }
            }
            _ => {
                let mark = (self == Self::MarkedUtf16 && !text.is_empty()).then_some(0xfeff);
                out.extend(mark.into_iter().chain(text.encode_utf16()).filter_map(|unit| self.unit(unit)).flatten());
            }
        }
    }
}

/// The length of the first character, in bytes and in UTF-16 units. `None` if the character is malformed.
fn first_character(encoding: &'static Encoding, bytes: &[u8]) -> Option<(usize, usize)> {
    let start = &bytes[..bytes.len().min(MAX_CHARACTER_BYTES)];
    if encoding == UTF_8 {
        return start.utf8_chunks().next()?.valid().chars().next().map(|it| (it.len_utf8(), it.len_utf16()));
    }
    (1..=start.len()).find_map(|width| {
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let (result, _, units) = decoder.decode_to_utf16_without_replacement(&start[..width], &mut [0; 8], true);
        (result == DecoderResult::InputEmpty).then_some((width, units))
    })
}

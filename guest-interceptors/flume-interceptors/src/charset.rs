//! The character sets other than UTF-8 in which `search_replace` can edit a body. Encoding never substitutes a
//! character.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, mem};
use weir_sdk::SettingError;

/// Java's names for character sets that the WHATWG Encoding Standard knows by other names.
const ALIASES: [(&str, &str); 5] =
    [("cp936", "gbk"), ("ms936", "gbk"), ("euc_cn", "gbk"), ("ms949", "euc-kr"), ("iso8859_1", "latin1")];

#[derive(Clone, Copy)]
pub enum Charset {
    /// ISO-8859-1, in which each byte is the code point with the byte's value.
    Latin1,
    Other(&'static Encoding),
}

impl Charset {
    /// Looks up a character set by name. Returns `Ok(None)` for UTF-8, which needs no conversion.
    pub fn named(name: &str) -> Result<Option<Self>, SettingError> {
        let label = ALIASES.iter().find(|(java, _)| java.eq_ignore_ascii_case(name)).map_or(name, |(_, label)| label);
        match Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.output_encoding() == *encoding) {
            Some(encoding) if encoding == UTF_8 => Ok(None),
            // Browsers take ISO-8859-1 and US-ASCII for Windows-1252, and Java does not.
            Some(encoding) if encoding == WINDOWS_1252 && !name.contains("1252") => Ok(Some(Self::Latin1)),
            Some(encoding) => Ok(Some(Self::Other(encoding))),
            None => Err(SettingError::new("charset", format_args!("bodies cannot be edited in \"{name}\""))
                .help("write UTF-8, or a charset that extends ASCII, such as ISO-8859-1, GBK, Big5 or Shift_JIS")),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }

    /// Encodes the text. Returns `None` if the character set lacks one of the text's characters.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text)),
            Self::Other(encoding) => {
                let (bytes, _, is_lossy) = encoding.encode(text);
                (!is_lossy).then_some(bytes)
            }
        }
    }
}

//! Converts a stream to UTF-8, piece by piece. A stream that is configured as UTF-8 passes unchanged and unchecked.

use encoding_rs::UTF_16BE;

use crate::connector::source::charset::{Charset, OnError};

pub struct Decoder {
    charset: Charset,
    /// Holds the start of a character that is split between two pieces. `None` for ASCII and ISO-8859-1.
    state: Option<encoding_rs::Decoder>,
    text: String,
}

impl Decoder {
    pub fn new(charset: Charset) -> Self {
        let state = match charset {
            Charset::MarkedUtf16 => Some(UTF_16BE.new_decoder()),
            Charset::Other(encoding) => Some(encoding.new_decoder_without_bom_handling()),
            Charset::UpTo(_) => None,
        };
        Self { charset, state, text: String::new() }
    }

    pub fn decode<'a>(&'a mut self, piece: &'a [u8]) -> &'a [u8] {
        self.text.clear();
        match &mut self.state {
            _ if self.charset == Charset::UTF_8 => return piece,
            Some(state) => {
                self.text.reserve(state.max_utf8_buffer_length(piece.len()).unwrap_or_default());
                let _all_of_it = state.decode_to_string(piece, &mut self.text, false);
            }
            None => _ = self.charset.decode(piece, OnError::Replace, &mut self.text),
        }
        self.text.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_core::config::Value;

    #[test]
    fn a_character_may_be_split_between_pieces() {
        for (name, bytes, text) in [
            ("gbk", &b"\xd6\xd0\xce\xc4\n"[..], "中文\n"),
            ("ISO-8859-1", b"\xe9\x80", "é\u{80}"),
            ("windows-1252", b"\xe9\x80", "é€"),
            ("UTF-16", b"\xff\xfea\0\n\0", "a\n"),
            ("UTF-16", b"\0a\0\n", "a\n"),
            ("utf_8", "é".as_bytes(), "é"),
        ] {
            let mut decoder = Decoder::new(Charset::parse(name).unwrap());
            let decoded: Vec<_> = bytes.chunks(1).flat_map(|piece| decoder.decode(piece).to_vec()).collect();
            assert_eq!(decoded, text.as_bytes(), "{name}");
        }
    }
}

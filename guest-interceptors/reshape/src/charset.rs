//! Converts bodies to UTF-8. A byte that is invalid in the configured character set is an error, and is never replaced.

use encoding_rs::{DecoderResult, Encoding};
use weir_parse::EventError;
use weir_sdk::SettingError;

pub struct Charset {
    encoding: &'static Encoding,
    charset_error: EventError,
}

impl Charset {
    pub fn named(name: &str) -> Result<Self, SettingError> {
        let encoding = Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            SettingError::new("charset", format_args!("\"{name}\" is not a known character set"))
                .help("write a name such as GBK, GB18030, Big5, Shift_JIS, EUC-KR, windows-1252 or UTF-16LE")
        })?;
        Ok(Self {
            encoding,
            charset_error: EventError::prepare("bad_charset", format_args!("the body is not in charset = {name}")),
        })
    }

    /// Returns the body as UTF-8. A byte-order mark in the body overrides the configured character set.
    pub fn convert<'a>(&self, body: &[u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8], EventError> {
        let mut decoder = self.encoding.new_decoder();
        buffer.resize(decoder.max_utf8_buffer_length_without_replacement(body.len()).ok_or(self.charset_error)?, 0);
        match decoder.decode_to_utf8_without_replacement(body, buffer, true) {
            (DecoderResult::InputEmpty, _, len) => Ok(&buffer[..len]),
            _ => Err(self.charset_error),
        }
    }
}

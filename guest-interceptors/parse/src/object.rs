//! Builds a JSON object that is well formed and in UTF-8, whatever bytes its names and values have.

use weir_parse::json;
use weir_sdk::host;

/// The field for the text of a line that belongs to no other field.
const UNPARSED: &str = "unparsed";

#[derive(Default)]
pub struct Object {
    /// The members so far, each after a comma.
    json: Vec<u8>,
    unparsed: Vec<u8>,
    has_stray_bytes: bool,
    buffer: Vec<u8>,
}

impl Object {
    pub fn clear(&mut self) {
        self.json.clear();
        self.unparsed.clear();
        self.has_stray_bytes = false;
    }

    pub fn add_null(&mut self, name: impl AsRef<[u8]>) {
        self.add_json(name.as_ref(), b"null");
    }

    pub fn add_string(&mut self, name: impl AsRef<[u8]>, text: &[u8]) {
        self.add_json(name.as_ref(), b"");
        self.write_string(text);
    }

    /// Adds a value that had no quotes: as a number or a boolean if it is spelt as one, and as null if it is empty.
    pub fn add_bare(&mut self, name: impl AsRef<[u8]>, text: &[u8]) {
        match text {
            b"" => self.add_null(name),
            b"true" | b"false" => self.add_json(name.as_ref(), text),
            _ if is_number(text) => self.add_json(name.as_ref(), text),
            _ => self.add_string(name, text),
        }
    }

    /// Keeps text that belongs to no field. The pieces of one line are joined with spaces.
    pub fn add_unparsed(&mut self, text: &[u8]) {
        let text = text.trim_ascii();
        self.unparsed.extend((!text.is_empty() && !self.unparsed.is_empty()).then_some(b' '));
        self.unparsed.extend_from_slice(text);
    }

    pub fn finish(&mut self) -> &[u8] {
        if !self.unparsed.is_empty() {
            let unparsed = std::mem::take(&mut self.unparsed);
            self.add_string(UNPARSED, &unparsed);
            self.unparsed = unparsed;
        }
        if self.has_stray_bytes {
            host::count("not_utf8", 1);
        }
        match self.json.first_mut() {
            Some(comma) => *comma = b'{',
            None => self.json.push(b'{'),
        }
        self.json.push(b'}');
        &self.json
    }

    fn add_json(&mut self, name: &[u8], value: &[u8]) {
        self.json.push(b',');
        self.write_string(name);
        self.json.push(b':');
        self.json.extend_from_slice(value);
    }

    /// A byte that is not UTF-8 is spelt as web servers spell it, as in `\xE9`. U+FFFD would lose the byte.
    fn write_string(&mut self, text: &[u8]) {
        if str::from_utf8(text).is_ok() {
            return json::write_string(text, &mut self.json);
        }
        self.has_stray_bytes = true;
        self.buffer.clear();
        let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value)];
        for chunk in text.utf8_chunks() {
            self.buffer.extend_from_slice(chunk.valid().as_bytes());
            self.buffer
                .extend(chunk.invalid().iter().flat_map(|byte| [b'\\', b'x', digit(byte / 16), digit(byte % 16)]));
        }
        json::write_string(&self.buffer, &mut self.json);
    }
}

/// A leading zero marks a code such as `01067`, and an `e` is as likely in a hexadecimal id as in a number, so such
/// values stay strings.
fn is_number(text: &[u8]) -> bool {
    let are_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let mut parts = text.strip_prefix(b"-").unwrap_or(text).splitn(2, |&byte| byte == b'.');
    parts.next().is_some_and(|whole| are_digits(whole) && (whole.len() == 1 || whole[0] != b'0'))
        && parts.all(are_digits)
}

/// Reads hexadecimal digits.
pub fn hexadecimal(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)?))
}

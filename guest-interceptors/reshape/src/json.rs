//! The steps that write JSON. The JSON that these steps write is well formed, whatever the event holds.

use weir_parse::EventError;
use weir_parse::field::{DEFAULT_MAX_DEPTH, FieldSettings};
use weir_parse::json::{self, Edit, Editor, Finder, Path};
use weir_parse::template::{Template, Value};
use weir_sdk::{Event, SettingError};

const NOT_OBJECT: EventError =
    EventError::Other { counter: "not_object", reason: "the JSON is an array, so it takes no fields" };

/// Reads a template in which each reference stands for one JSON value.
pub fn template(key: &str, text: &str, settings: &FieldSettings) -> Result<Template, SettingError> {
    let template = Template::new(key, text, settings)?;
    // The string catches a reference inside quotes, and `null` catches a reference in the place of a key.
    for placeholder in ["\"x\"", "null"] {
        if Finder::new(&[], DEFAULT_MAX_DEPTH).scan_whole(template.sample(placeholder).as_bytes()).is_err() {
            return Err(SettingError::new(key, "it is not a JSON object or array")
                .help("write JSON with no quotes around its references, such as {\"host\":%{host},\"raw\":true}"));
        }
    }
    Ok(template)
}

/// Appends a value as JSON, with `null` for an absent value. Returns whether the value was present.
pub fn write_value(value: Value, out: &mut Vec<u8>) -> bool {
    match value {
        Value::Text(text) => json::write_string(text, out),
        Value::Json(value) => out.extend_from_slice(value),
        Value::Absent => out.extend_from_slice(b"null"),
    }
    !matches!(value, Value::Absent)
}

/// The `decode` step for one path, which replaces a string with the JSON that the string holds.
pub struct Decoding {
    editor: Editor,
    checker: Finder,
    missing: EventError,
    buffer: Vec<u8>,
}

impl Decoding {
    pub fn new(path: Path, max_depth: usize) -> Self {
        Self {
            missing: EventError::missing(format_args!("decode = {path}")),
            editor: Editor::new(vec![path], max_depth),
            checker: Finder::new(&[], max_depth),
            buffer: Vec::new(),
        }
    }

    pub fn apply(&mut self, line: &[u8], out: &mut Vec<u8>) -> Result<Option<EventError>, EventError> {
        let missing = self.editor.edit(line, out, &mut |value, out| {
            match json::text(value, &mut self.buffer).filter(|_| value.starts_with(b"\"")) {
                Some(contents) => {
                    let decoded = &contents[self.checker.scan_whole(contents)?];
                    // Line breaks are removed. In JSON they can only be white space, but in a text file they would end
                    // the event.
                    out.extend(decoded.iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
                }
                None => out.extend_from_slice(value),
            }
            Ok(Edit::Written)
        })?;
        Ok(missing.map(|_| self.missing))
    }
}

/// The `add` step, which adds members to the line's object, and replaces any members that have the same names.
pub struct Addition {
    pub template: Template,
    names: Vec<Vec<u8>>,
    finder: Finder,
    buffer: Vec<u8>,
}

impl Addition {
    pub fn new(text: &str, settings: &FieldSettings, max_depth: usize) -> Result<Self, SettingError> {
        let (template, mut buffer) = (template("add", text.trim(), settings)?, Vec::new());
        let sample = template.sample("null");
        let name = |member: json::Member| json::text(member.key, &mut buffer).map(<[u8]>::to_vec);
        let names: Vec<_> = json::members(sample.as_bytes()).filter_map(name).collect();
        if names.is_empty() || !sample.starts_with('{') {
            let error = SettingError::new("add", "it is not an object with members");
            return Err(error.help("write one such as {\"host\":%{host}}"));
        }
        Ok(Self { template, names, finder: Finder::new(&[], max_depth), buffer })
    }

    pub fn apply(&mut self, event: &Event, line: &[u8], out: &mut Vec<u8>) -> Result<Option<EventError>, EventError> {
        let object = self.finder.scan_record(line)?;
        if line[object.start] != b'{' {
            return Err(NOT_OBJECT);
        }
        out.extend_from_slice(&line[..=object.start]);
        for member in json::members(&line[object]) {
            let name = json::text(member.key, &mut self.buffer).unwrap_or_default();
            if !self.names.iter().any(|added| added == name) {
                [member.key, b":", member.value, b","].iter().for_each(|part| out.extend_from_slice(part));
            }
        }
        // The template's closing brace closes the object, and the template's opening brace is removed.
        let opener = out.len();
        let missing = self.template.fill(event, line, out, write_value)?;
        out.remove(opener);
        Ok(missing)
    }
}

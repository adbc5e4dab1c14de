//! The steps of `reshape`. Each step reads the previous step's line and writes a new line, and no step edits the event.

use weir_parse::EventError;
use weir_parse::json::Finder;
use weir_parse::template::{Template, Value};
use weir_sdk::{Event, host};

use crate::json::{self, Addition, Decoding};
use crate::row::Row;

pub enum Step {
    Wrap(Template, Finder),
    Decode(Decoding),
    Add(Addition),
    Row(Row),
    Json(Template),
    /// The `template` step, with a buffer for unescaping values.
    Text(Template, Vec<u8>),
}

impl Step {
    /// Appends the step's result for `line` to `out`, and returns the error for the first value that was missing.
    pub fn apply(&mut self, event: &Event, line: &[u8], out: &mut Vec<u8>) -> Result<Option<EventError>, EventError> {
        match self {
            Self::Wrap(template, finder) => {
                if finder.scan_whole(line).is_ok_and(|span| line[span.start] == b'{') {
                    out.extend_from_slice(line);
                    return Ok(None);
                }
                host::count("wrapped", 1);
                template.fill(event, line, out, json::write_value)
            }
            Self::Decode(decoding) => decoding.apply(line, out),
            Self::Add(addition) => addition.apply(event, line, out),
            Self::Row(row) => row.write(event, line, out),
            Self::Json(template) => template.fill(event, line, out, json::write_value),
            Self::Text(template, buffer) => template.fill(event, line, out, |value, out| {
                out.extend_from_slice(value.text(buffer).unwrap_or_default());
                !matches!(value, Value::Absent)
            }),
        }
    }

    pub fn template(&self) -> Option<&Template> {
        match self {
            Self::Wrap(template, _) | Self::Json(template) | Self::Text(template, _) => Some(template),
            Self::Add(addition) => Some(&addition.template),
            Self::Row(row) => row.template(),
            Self::Decode(_) => None,
        }
    }
}

//! Finds the values to hide, and rewrites the event with those values replaced.
//!
//! If it is unclear where a value ends, the event is refused, so that no part of a secret is left in it.

use std::ops::Range;

use weir_parse::field::{self, Delimiter, FieldSettings, Location, max_depth};
use weir_parse::json::{self, Edit, Editor};
use weir_parse::{EventError, Regex};
use weir_sdk::{Event, SettingError};

use crate::method::Method;

const UNCLEAR_COLUMN: EventError = EventError::Other {
    counter: "unclear_column",
    reason: "a stray quote or a backslash leaves open where a column ends",
};

pub struct Target {
    kind: Kind,
    /// For each path, column or header, the error for an event that lacks it.
    missing: Vec<EventError>,
    buffer: Vec<u8>,
}

enum Kind {
    Paths(Box<Editor>),
    Columns(Vec<usize>, Delimiter),
    Matches(Regex, Vec<Range<usize>>),
    Headers(Vec<String>),
}

impl Target {
    pub fn new(settings: &FieldSettings, replacement: Option<&str>) -> Result<Self, SettingError> {
        let (missing, kind) = match settings.location()? {
            Location::Line => {
                let error = SettingError::new("field", "nothing is named to be hidden");
                return Err(error.help("set field, column, regex or fromHeader"));
            }
            Location::Paths(paths) => {
                (each_missing("field", &paths), Kind::Paths(Editor::new(paths, max_depth(settings.max_depth)?).into()))
            }
            Location::Columns(indices, delimiter) => {
                replacement.iter().try_for_each(|replacement| check_is_one_column(replacement, &delimiter))?;
                (each_missing("column", &indices), Kind::Columns(indices, delimiter))
            }
            Location::Regex(regex) => {
                (vec![EventError::missing(settings.describe())], Kind::Matches(regex, Vec::new()))
            }
            Location::Headers(names) => (each_missing("fromHeader", &names), Kind::Headers(names)),
        };
        Ok(Self { kind, missing, buffer: Vec::new() })
    }

    /// Hides every value that is present, and returns the error for the first value that is missing. After an `Err`,
    /// the event is only partly rewritten and must not be passed on.
    pub fn hide(&mut self, event: &mut Event, method: &mut Method) -> Result<Option<EventError>, EventError> {
        let buffer = &mut self.buffer;
        let first_missing = match &mut self.kind {
            Kind::Paths(editor) => rewrite_line(event, |line, out| {
                editor.edit(line, out, &mut |value, out| Ok(hide_value(value, method, buffer, out)))
            })?,
            Kind::Columns(indices, delimiter) => rewrite_line(event, |line, out| {
                let count = hide_columns(line, indices, delimiter, method, buffer, out)?;
                Ok::<_, EventError>(indices.iter().position(|&index| index >= count))
            })?,
            Kind::Matches(regex, spans) => {
                regex.find_all(field::line(event.body()), spans);
                if !spans.is_empty() {
                    rewrite_line(event, |line, out| hide_spans(line, spans, method, out));
                }
                spans.is_empty().then_some(0)
            }
            Kind::Headers(names) => {
                names.iter().for_each(|name| hide_header(event, name, method));
                names.iter().position(|name| event.header(name).is_none())
            }
        };
        Ok(first_missing.map(|index| self.missing[index]))
    }
}

fn each_missing(key: &str, parts: &[impl std::fmt::Display]) -> Vec<EventError> {
    parts.iter().map(|part| EventError::missing(format_args!("{key} = {part}, and allowMissing is not set"))).collect()
}

fn check_is_one_column(replacement: &str, delimiter: &Delimiter) -> Result<(), SettingError> {
    if delimiter.columns(replacement.as_bytes()).next() != Some(Ok(0..replacement.len())) {
        let error = SettingError::new("replacement", "it would move the columns after it");
        return Err(error.help("write it without the delimiter, and close any quote"));
    }
    Ok(())
}

/// Rewrites the event's line, and keeps any byte-order mark and line ending around the line.
fn rewrite_line<T>(event: &mut Event, rewrite: impl FnOnce(&[u8], &mut Vec<u8>) -> T) -> T {
    let (body, out) = (event.body(), event.new_body());
    let line = field::line_span(body);
    out.extend_from_slice(&body[..line.start]);
    let result = rewrite(&body[line.clone()], out);
    out.extend_from_slice(&body[line.end..]);
    result
}

fn hide_value(value: &[u8], method: &mut Method, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> Edit {
    let text = json::text(value, buffer);
    match (method.substitute(text.unwrap_or_default()), text) {
        (None, _) => return Edit::Remove,
        (Some(_), None) => out.extend_from_slice(value),
        (Some(substitute), Some(_)) => json::write_string(substitute.as_bytes(), out),
    }
    Edit::Written
}

/// Appends the line to `out` with the `hidden` columns replaced, and returns how many columns the line has.
fn hide_columns(
    line: &[u8],
    hidden: &[usize],
    delimiter: &Delimiter,
    method: &mut Method,
    buffer: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<usize, EventError> {
    if delimiter.has_several_rows(line) {
        return Err(EventError::SeveralRecords);
    }
    let (mut count, mut end, mut has_written) = (0, 0, false);
    for span in delimiter.columns(line) {
        let span = span?;
        if span.end < line.len()
            && hidden.iter().any(|&index| index >= count)
            && delimiter.may_go_on(&line[span.clone()])
        {
            return Err(UNCLEAR_COLUMN);
        }
        let mut column = Some(&line[span.clone()]);
        if hidden.contains(&count) {
            column = method.substitute(delimiter.text(&line[span.clone()], buffer)).map(str::as_bytes);
        }
        if let Some(column) = column {
            // The first column that is not removed must have no delimiter before it.
            if has_written || count == 0 {
                out.extend_from_slice(&line[end..span.start]);
            }
            out.extend_from_slice(column);
            has_written = true;
        }
        (count, end) = (count + 1, span.end);
    }
    out.extend_from_slice(&line[end..]);
    Ok(count)
}

fn hide_spans(line: &[u8], spans: &[Range<usize>], method: &mut Method, out: &mut Vec<u8>) {
    let mut end = 0;
    for span in spans {
        out.extend_from_slice(&line[end..span.start]);
        out.extend_from_slice(method.substitute(&line[span.clone()]).unwrap_or_default().as_bytes());
        end = span.end;
    }
    out.extend_from_slice(&line[end..]);
}

fn hide_header(event: &mut Event, name: &str, method: &mut Method) {
    match event.header(name).and_then(|value| method.substitute(value.as_bytes())) {
        Some(substitute) => event.set_header(name, substitute),
        None => event.remove_header(name),
    }
}

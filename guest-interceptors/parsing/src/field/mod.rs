//! Finds a field of an event by a JSON path, a regular expression, a column or a header.
//!
//! The built-in guests all find fields through this module, so the keys that name a field are the same in every guest.

mod column;
mod settings;

use std::fmt;
use std::ops::{ControlFlow, Range};

use weir_sdk::{Event, SettingError};

pub use self::column::Delimiter;
pub use self::settings::{DEFAULT_MAX_DEPTH, FieldSettings, Location, max_depth};
use crate::EventError;
use crate::json::{self, Embedded, Finder, JsonError};

/// A location to read in each event. A field displays as the setting that defined it, such as `field = a.b`.
pub struct Field {
    location: Location,
    finder: Finder,
    setting: String,
    missing: EventError,
    /// Follows paths into strings. Only a lenient field has a value here.
    embedded: Option<Embedded>,
    buffer: Vec<u8>,
    /// The current line rewritten as strict JSON, if the line had loose JSON.
    strict: Vec<u8>,
}

impl Field {
    /// Creates the field that the settings name. If the settings name no location, the field is the whole line.
    pub fn new(settings: &FieldSettings) -> Result<Self, SettingError> {
        Self::with_leniency(settings, false)
    }

    /// Like [`Self::new`], but the field also reads what fastjson does: loose JSON, and JSON that is held in a string.
    /// When records have run together on a line, the field is read from the last record.
    pub fn lenient(settings: &FieldSettings) -> Result<Self, SettingError> {
        Self::with_leniency(settings, true)
    }

    fn with_leniency(settings: &FieldSettings, is_lenient: bool) -> Result<Self, SettingError> {
        let (location, setting) = (settings.location()?, settings.describe());
        let paths = if let Location::Paths(paths) = &location { &paths[..] } else { &[] };
        let max_depth = max_depth(settings.max_depth)?;
        Ok(Self {
            finder: Finder::new(paths, max_depth),
            embedded: is_lenient.then(|| Embedded::new(paths, max_depth)),
            location,
            missing: EventError::missing(&setting),
            setting,
            buffer: Vec::new(),
            strict: Vec::new(),
        })
    }

    /// Returns how many paths, columns or headers the field names.
    pub fn parts(&self) -> usize {
        match &self.location {
            Location::Line | Location::Regex(_) => 1,
            Location::Paths(paths) => paths.len(),
            Location::Columns(indices, _) => indices.len(),
            Location::Headers(names) => names.len(),
        }
    }

    /// Returns the error for an event that lacks the field.
    pub fn missing(&self) -> EventError {
        self.missing
    }

    /// Calls `visit` with the text of each path, column or header in turn, until `visit` breaks. Values that are
    /// absent, or that are JSON's `null`, are skipped.
    #[inline]
    pub fn find<T>(
        &mut self,
        event: &Event,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> Result<Option<T>, EventError> {
        let Self { location, finder, buffer, strict, embedded, .. } = self;
        let mut body = event.body();
        if let Location::Paths(paths) = location {
            match embedded.is_some() {
                true => match finder.scan(body) {
                    Err(JsonError::Malformed) => {
                        let json = finder.scan_loose(body, strict)?;
                        body = strict;
                        json
                    }
                    scanned => scanned?,
                },
                false => finder.scan_record(body)?,
            };
            for path in 0..paths.len() {
                let value = match finder.get(path) {
                    Some(span) => Some(&body[span]),
                    None => embedded.as_mut().and_then(|embedded| embedded.find(finder, body, path)),
                };
                if let Some(value) = value
                    && let Some(text) = json::text(value, buffer)
                    && let ControlFlow::Break(found) = visit(text)
                {
                    return Ok(Some(found));
                }
            }
            return Ok(None);
        }
        Self::find_in_text(location, buffer, event, &mut visit)
    }

    /// The part of [`Self::find`] for locations other than JSON. Keeping it out of line leaves the registers to the
    /// JSON search.
    #[inline(never)]
    fn find_in_text<T>(
        location: &mut Location,
        buffer: &mut Vec<u8>,
        event: &Event,
        visit: &mut impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> Result<Option<T>, EventError> {
        let body = event.body();
        let mut offer = |text: Option<&[u8]>| visit(text?).break_value();
        Ok(match location {
            Location::Paths(_) => None,
            Location::Line => offer(Some(line(body))),
            Location::Regex(regex) => offer(regex.field(line(body)).map(|span| &line(body)[span])),
            Location::Columns(indices, delimiter) => {
                let mut offer_column = |index| delimiter.column(line(body), index, buffer).map(&mut offer);
                indices.iter().find_map(|&index| offer_column(index).transpose()).transpose()?
            }
            Location::Headers(names) => names.iter().find_map(|name| offer(event.header(name).map(str::as_bytes))),
        })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.setting)
    }
}

/// Returns the body without any byte-order mark at its start or line ending at its end.
#[inline]
pub fn line(body: &[u8]) -> &[u8] {
    &body[line_span(body)]
}

/// Returns the span of [`line`] in the body.
#[inline]
pub fn line_span(body: &[u8]) -> Range<usize> {
    let unended = body.strip_suffix(b"\n").unwrap_or(body);
    let unended = unended.strip_suffix(b"\r").unwrap_or(unended);
    let byte_order_mark = "\u{feff}".as_bytes();
    (if body.starts_with(byte_order_mark) { byte_order_mark.len() } else { 0 })..unended.len()
}

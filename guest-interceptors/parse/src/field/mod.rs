//! The one way in which guests name a piece of an event: a JSON path, a regex, a column or a header.

mod column;
mod settings;

use std::fmt;
use std::ops::{ControlFlow, Range};

use weir_sdk::{Event, SettingError};

pub use self::column::Delimiter;
pub use self::settings::{DEFAULT_MAX_DEPTH, FieldSettings, Location, max_depth};
use crate::EventError;
use crate::json::{self, Embedded, Finder, JsonError};

/// A place to look in each event. It displays as the setting that chose it: `field = a.b`.
pub struct Field {
    location: Location,
    finder: Finder,
    setting: String,
    missing: EventError,
    /// Only a lenient field has this.
    embedded: Option<Embedded>,
    buffer: Vec<u8>,
    /// What a line of loose JSON has become.
    strict: Vec<u8>,
}

impl Field {
    /// If the settings name no place, the field is the whole line.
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

    /// How many paths, columns or headers are named.
    pub fn parts(&self) -> usize {
        match &self.location {
            Location::Line | Location::Regex(_) => 1,
            Location::Paths(paths) => paths.len(),
            Location::Columns(indices, _) => indices.len(),
            Location::Headers(names) => names.len(),
        }
    }

    /// The flaw of an event that lacks the field.
    pub fn missing(&self) -> EventError {
        self.missing
    }

    /// Offers `visit` the text of each part in turn, until it breaks. What is absent or JSON's `null` is not offered.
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

    /// Out of line, which leaves the registers to the search in JSON.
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

/// A body without the byte-order mark and line ending that an editor may have left on it.
#[inline]
pub fn line(body: &[u8]) -> &[u8] {
    &body[line_span(body)]
}

/// Where [`line`] is in the body.
#[inline]
pub fn line_span(body: &[u8]) -> Range<usize> {
    let unended = body.strip_suffix(b"\n").unwrap_or(body);
    let unended = unended.strip_suffix(b"\r").unwrap_or(unended);
    let byte_order_mark = "\u{feff}".as_bytes();
    (if body.starts_with(byte_order_mark) { byte_order_mark.len() } else { 0 })..unended.len()
}

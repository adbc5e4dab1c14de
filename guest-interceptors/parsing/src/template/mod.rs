//! Fills templates: text with references to the fields of an event, such as `%{topic}-%{field:user.id}`.
//!
//! However many references a template has, a line's JSON is scanned once, and the line is split into columns once.

mod syntax;

use std::ops::Range;

use weir_sdk::{Event, SettingError};

use self::syntax::{Reference, Token};
use crate::field::{Delimiter, FieldSettings, max_depth};
use crate::json::{self, Finder};
use crate::{EventError, Regex};

/// The value that a reference finds in an event.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Plain text.
    Text(&'a [u8]),
    /// JSON as it is written, which may be `null`.
    Json(&'a [u8]),
    /// The event lacks the field.
    Absent,
}

impl<'a> Value<'a> {
    /// Returns the value as text, by the rules of [`json::text`].
    pub fn text(self, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        match self {
            Self::Text(text) => Some(text),
            Self::Json(value) => json::text(value, buffer),
            Self::Absent => None,
        }
    }
}

enum Source {
    Line,
    /// A range of the finder's paths.
    Paths(Range<usize>),
    Column(usize),
    Group(usize),
    Header(String),
}

enum Piece {
    Text(String),
    /// A reference, with the error for an event that lacks its field.
    Reference(Source, EventError),
}

/// A template that is ready to be filled.
pub struct Template {
    pieces: Vec<Piece>,
    finder: Finder,
    /// The `regex` setting, if a reference needs it.
    regex: Option<Regex>,
    delimiter: Delimiter,
    columns_needed: usize,
    columns: Vec<Range<usize>>,
    buffer: Vec<u8>,
}

impl Template {
    /// Parses `text`, the value of the setting `key`. Only `regex`, `delimiter` and `maxDepth` are taken from
    /// `settings`.
    pub fn new(key: &str, text: &str, settings: &FieldSettings) -> Result<Self, SettingError> {
        Self::of_tokens(key, syntax::template(text).map_err(|error| error.at(key))?, settings)
    }

    /// Parses a comma-separated list of paths and references, as a template that writes `separator` between their
    /// values.
    pub fn of_list(key: &str, text: &str, separator: &str, settings: &FieldSettings) -> Result<Self, SettingError> {
        Self::of_tokens(key, syntax::list(text, separator).map_err(|error| error.at(key))?, settings)
    }

    fn of_tokens(key: &str, tokens: Vec<Token>, settings: &FieldSettings) -> Result<Self, SettingError> {
        let regex = settings.regex.as_deref().map(Regex::new).transpose().map_err(|error| error.at("regex"))?;
        let (mut pieces, mut paths, mut columns_needed, mut needs_regex) = (Vec::new(), Vec::new(), 0, false);
        for token in tokens {
            let (reference, written) = match token {
                Token::Text(text) => {
                    pieces.push(Piece::Text(text.to_owned()));
                    continue;
                }
                Token::Reference(reference, written) => (reference, written),
            };
            let source = match reference {
                Reference::Line => Source::Line,
                Reference::Header(name) => Source::Header(name.to_owned()),
                Reference::Paths(more) => {
                    let first = paths.len();
                    paths.extend(more);
                    Source::Paths(first..paths.len())
                }
                Reference::Column(index) => {
                    columns_needed = columns_needed.max(index.saturating_add(1));
                    Source::Column(index)
                }
                Reference::Group(name) => {
                    needs_regex = true;
                    Source::Group(regex.as_ref().and_then(|regex| regex.group_called(name)).ok_or_else(|| {
                        SettingError::new(key, format_args!("{written} names no group"))
                            .help("set regex to an expression that has this group")
                    })?)
                }
            };
            pieces.push(Piece::Reference(source, EventError::missing(written)));
        }
        Ok(Self {
            pieces,
            finder: Finder::new(&paths, max_depth(settings.max_depth)?),
            regex: regex.filter(|_| needs_regex),
            delimiter: settings.delimiter()?,
            columns_needed,
            columns: Vec::new(),
            buffer: Vec::new(),
        })
    }

    /// Refuses a `regex` or a `delimiter` that none of a guest's templates uses.
    pub fn check_use(templates: &[&Self], settings: &FieldSettings) -> Result<(), SettingError> {
        let unused = |key, reference| {
            let help = format_args!("remove it, or refer to {reference}");
            Err(SettingError::new(key, "it has no effect").help(help))
        };
        if settings.regex.is_some() && templates.iter().all(|template| template.regex.is_none()) {
            return unused("regex", "a group, as %{regex:1}");
        }
        if settings.delimiter.is_some() && templates.iter().all(|template| template.columns_needed == 0) {
            return unused("delimiter", "a column, as %{column:0}");
        }
        Ok(())
    }

    /// Returns the template's text with `placeholder` in place of every reference.
    pub fn sample(&self, placeholder: &str) -> String {
        self.pieces.iter().map(|piece| if let Piece::Text(text) = piece { text } else { placeholder }).collect()
    }

    /// Appends the filled template to `out`, using the headers of `event` and the fields of `line`.
    ///
    /// `write` appends each value, and returns whether the value was present. The result holds the error for the first
    /// value that was absent.
    pub fn fill(
        &mut self,
        event: &Event,
        line: &[u8],
        out: &mut Vec<u8>,
        mut write: impl FnMut(Value, &mut Vec<u8>) -> bool,
    ) -> Result<Option<EventError>, EventError> {
        let Self { pieces, finder, regex, delimiter, columns_needed, columns, buffer } = self;
        if finder.paths() > 0 {
            finder.scan_record(line)?;
        }
        columns.clear();
        for column in delimiter.columns(line).take(*columns_needed) {
            columns.push(column?);
        }
        let matched = regex.as_mut().and_then(|regex| regex.search(line).then_some(&*regex));
        let mut first_missing = None;
        for piece in pieces {
            let (source, missing) = match piece {
                Piece::Text(text) => {
                    out.extend_from_slice(text.as_bytes());
                    continue;
                }
                Piece::Reference(source, missing) => (source, *missing),
            };
            let value = match source {
                Source::Line => Some(Value::Text(line)),
                Source::Paths(paths) => {
                    let found = paths.clone().filter_map(|path| Some(&line[finder.get(path)?]));
                    found.min_by_key(|value| *value == b"null").map(Value::Json)
                }
                Source::Column(index) => {
                    columns.get(*index).map(|span| Value::Text(delimiter.text(&line[span.clone()], buffer)))
                }
                Source::Group(group) => matched.and_then(|regex| Some(Value::Text(&line[regex.group(*group)?]))),
                Source::Header(name) => event.header(name).map(|value| Value::Text(value.as_bytes())),
            };
            if !write(value.unwrap_or(Value::Absent), out) {
                first_missing.get_or_insert(missing);
            }
        }
        Ok(first_missing)
    }
}

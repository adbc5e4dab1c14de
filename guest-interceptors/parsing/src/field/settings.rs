//! Reads and checks the keys that name a field. At most one of `field`, `regex`, `column` and `fromHeader` may be set.

use serde::Deserialize;
use weir_sdk::SettingError;

use super::Delimiter;
use crate::Regex;
use crate::json::Path;

/// How deep JSON may nest unless `maxDepth` says otherwise.
pub const DEFAULT_MAX_DEPTH: usize = 512;

/// The keys that name a field. A guest includes this struct in its own settings, as a field that is renamed to `*`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldSettings {
    /// Paths in the JSON that ends the line.
    pub field: Option<String>,
    /// How deep the line's JSON may nest.
    pub max_depth: Option<usize>,
    /// A regular expression to search the line for.
    pub regex: Option<String>,
    /// Indices of columns, counted from 0.
    pub column: Option<Vec<usize>>,
    /// The text between columns.
    pub delimiter: Option<String>,
    /// Names of headers.
    pub from_header: Option<Vec<String>>,
}

/// The location that the keys name. No list in a variant is empty.
pub enum Location {
    /// None of the keys is set.
    Line,
    /// The JSON paths of `field`.
    Paths(Vec<Path>),
    /// The expression of `regex`.
    Regex(Regex),
    /// The indices of `column`, and the `delimiter`.
    Columns(Vec<usize>, Delimiter),
    /// The header names of `fromHeader`.
    Headers(Vec<String>),
}

impl FieldSettings {
    /// Returns the key that names a location, if any such key is set.
    pub fn key(&self) -> Option<&'static str> {
        self.keys().next()
    }

    /// Checks the keys, and returns the location that they name.
    pub fn location(&self) -> Result<Location, SettingError> {
        let mut keys = self.keys();
        if let (Some(first), Some(second)) = (keys.next(), keys.next()) {
            return Err(SettingError::new(second, format_args!("{first} is set too"))
                .help("keep one of field, regex, column and fromHeader"));
        }
        if self.delimiter.is_some() && self.column.is_none() {
            return Err(SettingError::new("delimiter", "no column is named").help("set column, which counts from 0"));
        }
        max_depth(self.max_depth)?;
        Ok(if let Some(list) = &self.field {
            Location::Paths(Path::parse_list(list).map_err(|error| error.at("field"))?)
        } else if let Some(pattern) = &self.regex {
            Location::Regex(Regex::new(pattern).map_err(|error| error.at("regex"))?)
        } else if let Some(indices) = &self.column {
            Location::Columns(not_empty("column", indices)?, self.delimiter()?)
        } else if let Some(names) = &self.from_header {
            Location::Headers(not_empty("fromHeader", names)?)
        } else {
            Location::Line
        })
    }

    /// Reads `delimiter`.
    pub fn delimiter(&self) -> Result<Delimiter, SettingError> {
        Delimiter::parse(self.delimiter.as_deref()).map_err(|error| error.at("delimiter"))
    }

    /// Returns the setting that names the location, such as `field = a.b`, for use in messages.
    pub fn describe(&self) -> String {
        let columns = self.column.as_ref().map(|all| all.iter().map(usize::to_string).collect::<Vec<_>>());
        let list = || Some(columns.as_ref().or(self.from_header.as_ref())?.join(", "));
        match self.key().zip(self.field.clone().or_else(|| self.regex.clone()).or_else(list)) {
            Some((key, value)) => format!("{key} = {value}"),
            None => "the line".to_owned(),
        }
    }

    fn keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("field", self.field.is_some()),
            ("regex", self.regex.is_some()),
            ("column", self.column.is_some()),
            ("fromHeader", self.from_header.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key))
    }
}

/// Reads `maxDepth`.
pub fn max_depth(setting: Option<usize>) -> Result<usize, SettingError> {
    match setting {
        Some(0) => Err(SettingError::new("maxDepth", "0 would allow no JSON at all").help("write 1 or more")),
        _ => Ok(setting.unwrap_or(DEFAULT_MAX_DEPTH)),
    }
}

fn not_empty<T: Clone>(key: &str, list: &[T]) -> Result<Vec<T>, SettingError> {
    if list.is_empty() {
        return Err(SettingError::new(key, "it is empty").help("give it a value, or remove it"));
    }
    Ok(list.to_vec())
}

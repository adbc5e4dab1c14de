//! Reads the keys of `filter`, and builds the tests that the keys ask for. Settings that ask for no test are an error.

use serde::Deserialize;
use weir_parse::field::{Field, FieldSettings, max_depth};
use weir_parse::json::{Finder, Path};
use weir_parse::{Condition, OnError, RejectOrDrop};
use weir_sdk::SettingError;

use crate::Test;
use crate::age::Age;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    #[serde(rename = "*")]
    location: FieldSettings,
    json: bool,
    equals: Option<String>,
    contains: Option<String>,
    matches: Option<String>,
    max_age: Option<String>,
    min_age: Option<String>,
    required: Option<String>,
    min_columns: Option<usize>,
    max_columns: Option<usize>,
    pub exclude_events: bool,
    pub on_mismatch: Option<RejectOrDrop>,
    pub on_error: OnError,
}

impl Settings {
    /// Returns each test, with a description for the reason of a dead letter.
    pub fn tests(&mut self) -> Result<Vec<(Test, String)>, SettingError> {
        let (max_depth, mut tests) = (max_depth(self.location.max_depth)?, Vec::new());
        tests.extend(self.column_count()?);
        if let Some(list) = &self.required {
            let paths = Path::parse_list(list).map_err(|error| error.at("required"))?;
            tests.push((Test::Required(Finder::new(&paths, max_depth)), format!("required = {list}")));
        }
        let (field, is_named) = (|| Field::new(&self.location), self.location.key().is_some());
        let tests_of_the_line = tests.len();
        if self.json {
            tests.push((Test::Json(field()?, Finder::new(&[], max_depth)), "json".to_owned()));
        }
        if self.min_age.is_some() || self.max_age.is_some() {
            let timestamp = FieldSettings { from_header: Some(vec!["timestamp".to_owned()]), ..self.location.clone() };
            let field = if is_named { field()? } else { Field::new(&timestamp)? };
            let age = Age::new(self.min_age.as_deref(), self.max_age.as_deref())?;
            tests.push((Test::Age(field, age), "its age".to_owned()));
        }
        let (condition, field) = (self.condition()?, field()?);
        if !condition.is_empty() || (is_named && tests.len() == tests_of_the_line) {
            tests.push((Test::Value(field, condition.into()), self.location.describe()));
        }
        if tests.is_empty() {
            return Err(SettingError::new("type", "filter has no test")
                .help("set json, required, equals, contains, matches, minColumns, maxColumns, minAge or maxAge"));
        }
        Ok(tests)
    }

    fn condition(&self) -> Result<Condition, SettingError> {
        let mut condition = Condition::default();
        self.equals.iter().try_for_each(|choices| condition.equals("equals", choices))?;
        self.contains.iter().try_for_each(|part| condition.contains("contains", part))?;
        self.matches.iter().try_for_each(|pattern| condition.matches("matches", pattern))?;
        Ok(condition)
    }

    fn column_count(&mut self) -> Result<Option<(Test, String)>, SettingError> {
        if self.min_columns.is_none() && self.max_columns.is_none() {
            return Ok(None);
        }
        let counts = self.min_columns.unwrap_or(0)..=self.max_columns.unwrap_or(usize::MAX);
        if counts.is_empty() {
            let error = SettingError::new("minColumns", "it is over maxColumns, so no event could pass");
            return Err(error.help("swap the two"));
        }
        let delimiter = self.location.delimiter()?;
        // The column count has used the delimiter, so the field must not refuse the key as unused.
        self.location.delimiter.take_if(|_| self.location.column.is_none());
        Ok(Some((Test::Columns(counts, delimiter), "its number of columns".to_owned())))
    }
}

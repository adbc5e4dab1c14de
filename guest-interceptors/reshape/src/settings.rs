//! Reads the keys of `reshape`, and builds the steps that the keys ask for. A key that has no effect is an error.

use serde::Deserialize;
use weir_parse::OnError;
use weir_parse::field::{FieldSettings, max_depth};
use weir_parse::json::{Finder, Path};
use weir_parse::template::Template;
use weir_sdk::SettingError;

use crate::json::{self, Addition, Decoding};
use crate::row::{Dialect, Escape, Row};
use crate::step::Step;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub charset: Option<String>,
    wrap: Option<String>,
    decode: Option<String>,
    add: Option<String>,
    row: Option<String>,
    json: Option<String>,
    template: Option<String>,
    row_delimiter: Option<String>,
    row_escape: Option<Escape>,
    delimiter: Option<String>,
    regex: Option<String>,
    max_depth: Option<usize>,
    pub allow_missing: bool,
    pub on_error: OnError,
}

impl Settings {
    /// Returns the steps that follow the conversion of `charset`, in the order in which they run.
    pub fn steps(&self) -> Result<Vec<Step>, SettingError> {
        let (regex, delimiter) = (self.regex.clone(), self.delimiter.clone());
        let mut fields = FieldSettings { regex, delimiter, max_depth: self.max_depth, ..FieldSettings::default() };
        let (max_depth, mut steps) = (max_depth(self.max_depth)?, Vec::new());
        if let Some(text) = &self.wrap {
            steps.push(Step::Wrap(json::template("wrap", text, &fields)?, Finder::new(&[], max_depth)));
        }
        if let Some(list) = &self.decode {
            let paths = Path::parse_list(list).map_err(|error| error.at("decode"))?;
            steps.extend(paths.into_iter().map(|path| Step::Decode(Decoding::new(path, max_depth))));
        }
        if let Some(text) = &self.add {
            steps.push(Step::Add(Addition::new(text, &fields, max_depth)?));
        }
        steps.extend(self.last_step(&fields)?);
        if steps.is_empty() && self.charset.is_none() {
            return Err(SettingError::new("type", "reshape has nothing to do")
                .help("set row, template, json, add, decode, wrap or charset"));
        }
        // `row = *` uses the delimiter without a template, so the delimiter must not be refused as unused.
        fields.delimiter.take_if(|_| self.row.as_deref().map(str::trim) == Some("*"));
        Template::check_use(&steps.iter().filter_map(Step::template).collect::<Vec<_>>(), &fields)?;
        Ok(steps)
    }

    fn last_step(&self, fields: &FieldSettings) -> Result<Option<Step>, SettingError> {
        let of_rows = [("rowDelimiter", self.row_delimiter.is_some()), ("rowEscape", self.row_escape.is_some())];
        if let Some((key, _)) = of_rows.iter().find(|(_, is_set)| *is_set && self.row.is_none()) {
            return Err(SettingError::new(key, "it has no effect").help("set row, or remove it"));
        }
        Ok(Some(match (&self.row, &self.json, &self.template) {
            (None, None, None) => return Ok(None),
            (Some(list), None, None) => {
                let dialect = Dialect::new(self.row_delimiter.as_deref(), self.row_escape.unwrap_or(Escape::Csv))?;
                Step::Row(Row::new(list, dialect, fields)?)
            }
            (None, Some(text), None) => Step::Json(json::template("json", text, fields)?),
            (None, None, Some(text)) => Step::Text(Template::new("template", text, fields)?, Vec::new()),
            (.., template) => {
                let key = if template.is_some() { "template" } else { "json" };
                let error = SettingError::new(key, "another key replaces the line too");
                return Err(error.help("keep one of row, json and template"));
            }
        }))
    }
}

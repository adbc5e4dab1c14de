//! The guest's keys. A key that the chosen format would not use is an error.

use serde::Deserialize;
use weir_parse::OnError;
use weir_parse::field::Delimiter;
use weir_sdk::SettingError;

use crate::Format;
use crate::access_log::AccessLog;
use crate::csv::Csv;
use crate::groups::Groups;
use crate::pairs::Pairs;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FormatName {
    AccessLog,
    Regex,
    Csv,
    KeyValue,
    Logfmt,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    format: FormatName,
    log_format: Option<String>,
    regex: Option<String>,
    columns: Option<Vec<String>>,
    delimiter: Option<String>,
    separator: Option<String>,
    #[serde(default)]
    pub on_error: OnError,
}

impl Settings {
    pub fn format(&self) -> Result<Box<dyn Format>, SettingError> {
        use FormatName as Name;

        self.refuse_unused_keys()?;
        let required = |key, help| SettingError::new(key, "this format requires it").help(help);
        let delimiter = |key, text: &Option<String>, default| {
            Delimiter::parse(text.as_deref().or(Some(default))).map_err(|error| error.at(key))
        };
        Ok(match self.format {
            Name::AccessLog => Box::new(AccessLog::new(self.log_format.as_deref())?),
            Name::Regex => {
                let missing = || required("regex", "write an expression with named groups, such as (?<level>[A-Z]+)");
                Box::new(Groups::new(self.regex.as_deref().ok_or_else(missing)?)?)
            }
            Name::Csv => {
                let missing = || required("columns", "name the columns in their order, with commas between");
                let names = self.columns.clone().filter(|names| !names.is_empty()).ok_or_else(missing)?;
                Box::new(Csv::new(names, delimiter("delimiter", &self.delimiter, ",")?)?)
            }
            Name::KeyValue => Box::new(Pairs::key_value(
                delimiter("delimiter", &self.delimiter, "whitespace")?,
                delimiter("separator", &self.separator, "=")?,
            )?),
            Name::Logfmt => Box::new(Pairs::logfmt()),
        })
    }

    fn refuse_unused_keys(&self) -> Result<(), SettingError> {
        use FormatName::{AccessLog, Csv, KeyValue, Regex};

        let keys: [(_, _, &[_], _); 5] = [
            ("logFormat", self.log_format.is_some(), &[AccessLog], "access-log"),
            ("regex", self.regex.is_some(), &[Regex], "regex"),
            ("columns", self.columns.is_some(), &[Csv], "csv"),
            ("delimiter", self.delimiter.is_some(), &[Csv, KeyValue], "csv or key-value"),
            ("separator", self.separator.is_some(), &[KeyValue], "key-value"),
        ];
        match keys.into_iter().find(|(_, is_set, users, _)| *is_set && !users.contains(&self.format)) {
            Some((key, _, _, users)) => Err(SettingError::new(key, "this format does not use it")
                .help(format_args!("remove this key, or set format to {users}"))),
            None => Ok(()),
        }
    }
}

/// Refuses a list of field names in which a name is empty or comes twice.
pub fn check_names<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> Result<(), SettingError> {
    let mut seen = std::collections::BTreeSet::new();
    for name in names {
        if name.is_empty() || !seen.insert(name) {
            let problem = format_args!("the name \"{name}\" is empty or comes twice");
            return Err(SettingError::new(key, problem).help("give each field a name of its own"));
        }
    }
    Ok(())
}

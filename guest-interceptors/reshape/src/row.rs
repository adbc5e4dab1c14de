//! Writes a delimited row. Every value is escaped, so no value can shift the columns that follow it.

use serde::Deserialize;
use weir_parse::EventError;
use weir_parse::field::{Delimiter, FieldSettings, max_depth};
use weir_parse::json::{self, Finder};
use weir_parse::template::{Template, Value};
use weir_sdk::{Event, SettingError};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Escape {
    Csv,
    Backslash,
}

pub struct Row {
    values: Values,
    dialect: Dialect,
    buffer: Vec<u8>,
}

enum Values {
    Listed(Box<Template>),
    EveryMember(Box<Finder>),
    EveryColumn(Delimiter),
}

pub struct Dialect {
    delimiter: String,
    escape: Escape,
    /// The bytes that make a value need escaping. The first byte of the delimiter is enough, because a value that ends
    /// with part of a long delimiter would otherwise merge with the delimiter that follows.
    is_special: [bool; 256],
}

impl Dialect {
    pub fn new(delimiter: Option<&str>, escape: Escape) -> Result<Self, SettingError> {
        let mark = match escape {
            Escape::Csv => b'"',
            Escape::Backslash => b'\\',
        };
        let delimiter = match Delimiter::parse(delimiter).map_err(|error| error.at("rowDelimiter"))? {
            Delimiter::Text(text) if !text.needle().contains(&mark) => text.needle().to_vec(),
            _ => {
                let error = SettingError::new("rowDelimiter", "a row cannot be written with it");
                return Err(error.help("write tab, space, or text without the character that rowEscape uses"));
            }
        };
        let mut is_special = [false; 256];
        [mark, delimiter[0], b'\n', b'\r'].iter().for_each(|&byte| is_special[usize::from(byte)] = true);
        Ok(Self { delimiter: String::from_utf8_lossy(&delimiter).into_owned(), escape, is_special })
    }

    fn write(&self, value: &[u8], out: &mut Vec<u8>) {
        let is_special = |byte: u8| self.is_special[usize::from(byte)];
        if !value.iter().copied().any(is_special) {
            return out.extend_from_slice(value);
        }
        match self.escape {
            Escape::Csv => {
                out.push(b'"');
                value.iter().for_each(|&byte| if byte == b'"' { out.extend(b"\"\"") } else { out.push(byte) });
                out.push(b'"');
            }
            Escape::Backslash => value.iter().for_each(|&byte| match byte {
                b'\n' => out.extend(b"\\n"),
                b'\r' => out.extend(b"\\r"),
                _ if is_special(byte) => out.extend([b'\\', byte]),
                _ => out.push(byte),
            }),
        }
    }

    fn write_nth(&self, index: usize, value: &[u8], out: &mut Vec<u8>) {
        if index > 0 {
            out.extend_from_slice(self.delimiter.as_bytes());
        }
        self.write(value, out);
    }
}

impl Row {
    pub fn new(list: &str, dialect: Dialect, settings: &FieldSettings) -> Result<Self, SettingError> {
        let values = match list.trim() {
            "*" if settings.delimiter.is_some() => Values::EveryColumn(settings.delimiter()?),
            "*" => Values::EveryMember(Box::new(Finder::new(&[], max_depth(settings.max_depth)?))),
            _ => Values::Listed(Template::of_list("row", list, &dialect.delimiter, settings)?.into()),
        };
        Ok(Self { values, dialect, buffer: Vec::new() })
    }

    pub fn template(&self) -> Option<&Template> {
        if let Values::Listed(template) = &self.values { Some(template) } else { None }
    }

    pub fn write(&mut self, event: &Event, line: &[u8], out: &mut Vec<u8>) -> Result<Option<EventError>, EventError> {
        let Self { values, dialect, buffer } = self;
        match values {
            Values::Listed(template) => {
                return template.fill(event, line, out, |value, out| {
                    dialect.write(value.text(buffer).unwrap_or_default(), out);
                    !matches!(value, Value::Absent)
                });
            }
            Values::EveryMember(finder) => {
                for (index, member) in json::members(&line[finder.scan_record(line)?]).enumerate() {
                    dialect.write_nth(index, json::text(member.value, buffer).unwrap_or_default(), out);
                }
            }
            Values::EveryColumn(delimiter) => {
                for (index, column) in delimiter.columns(line).enumerate() {
                    dialect.write_nth(index, delimiter.text(&line[column?], buffer), out);
                }
            }
        }
        Ok(None)
    }
}

//! `format = csv`, which makes a field of each column.

use std::ops::Range;

use weir_parse::EventError;
use weir_parse::field::Delimiter;
use weir_sdk::SettingError;

use crate::Format;
use crate::object::Object;
use crate::settings::check_names;

const WRONG_COLUMNS: EventError =
    EventError::Other { counter: "wrong_columns", reason: "the line has more or fewer columns than `columns` names" };

const OTHER_ORDER: EventError = EventError::Other {
    counter: "other_order",
    reason: "this header has the columns in another order than `columns`, so the rows of its file fill the wrong fields",
};

pub struct Csv {
    names: Vec<String>,
    delimiter: Delimiter,
    buffer: Vec<u8>,
}

impl Csv {
    pub fn new(names: Vec<String>, delimiter: Delimiter) -> Result<Self, SettingError> {
        check_names("columns", names.iter().map(String::as_str))?;
        Ok(Self { names, delimiter, buffer: Vec::new() })
    }
}

impl Format for Csv {
    fn read(&mut self, line: &[u8], object: &mut Object) -> Result<(), EventError> {
        if self.delimiter.has_several_rows(line) {
            return Err(EventError::SeveralRecords);
        }
        let is_name = |span: &Range<usize>| {
            self.names.iter().any(|name| letters(&line[span.clone()]).eq(letters(name.as_bytes())))
        };
        if self.names.len() > 1
            && self.delimiter.columns(line).filter_map(Result::ok).take_while(is_name).count() == self.names.len()
            && self.delimiter.columns(line).count() == self.names.len()
        {
            return Err(OTHER_ORDER);
        }
        let mut columns = self.delimiter.columns(line);
        for name in &self.names {
            let column = &line[columns.next().ok_or(WRONG_COLUMNS)??];
            match self.delimiter.text(column, &mut self.buffer) {
                bare if bare.len() == column.len() => object.add_bare(name, bare),
                unquoted => object.add_string(name, unquoted),
            }
        }
        columns.next().map_or(Ok(()), |_| Err(WRONG_COLUMNS))
    }

    /// Only letters and digits are compared, so the header `Order ID` matches the name `order_id`.
    fn is_header(&mut self, line: &[u8]) -> bool {
        let mut columns = self.delimiter.columns(line);
        let is_named = |name: &String| {
            columns.next().and_then(Result::ok).is_some_and(|span| letters(&line[span]).eq(letters(name.as_bytes())))
        };
        self.names.iter().all(is_named) && columns.next().is_none()
    }
}

fn letters(text: &[u8]) -> impl Iterator<Item = char> {
    let characters = text.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    characters.filter(|it| it.is_alphanumeric()).map(|it| it.to_ascii_lowercase())
}

//! `format = csv`, which makes a field of each column.

use std::ops::Range;

use weir_parse::EventError;
use weir_parse::field::Delimiter;
use weir_sdk::{Event, SettingError};

use crate::Format;
use crate::object::Object;
use crate::settings::check_names;

/// A source of files puts the file's header line in this header.
const HEADER: &str = "csvHeader";

const WRONG_COLUMNS: EventError =
    EventError::Other { counter: "wrong_columns", reason: "the line has more or fewer columns than `columns` names" };

const OTHER_ORDER: EventError = EventError::Other {
    counter: "other_order",
    reason: "this header is not its file's first line, so the rows after it are read in another order than it gives",
};

pub struct Csv {
    names: Vec<String>,
    delimiter: Delimiter,
    /// The header line of the file that the rows come from, and the place in a row of each name's column.
    file: (String, Vec<usize>),
    columns: Vec<Range<usize>>,
    buffer: Vec<u8>,
}

impl Csv {
    pub fn new(names: Vec<String>, delimiter: Delimiter) -> Result<Self, SettingError> {
        check_names("columns", names.iter().map(String::as_str))?;
        let file = (String::new(), (0..names.len()).collect());
        Ok(Self { names, delimiter, file, columns: Vec::new(), buffer: Vec::new() })
    }

    /// If the line has just the names, returns the place of each. Only letters and digits are compared, so the header
    /// `Order ID` matches the name `order_id`.
    fn places_in(&self, line: &[u8]) -> Option<Vec<usize>> {
        let mut places = Vec::new();
        for (place, span) in self.delimiter.columns(line).enumerate() {
            let column = &line[span.ok()?];
            let is_meant = |&index: &usize| {
                letters(column).eq(letters(self.names[index].as_bytes())) && places.iter().all(|&(it, _)| it != index)
            };
            places.push(((0..self.names.len()).find(is_meant)?, place));
        }
        places.sort_unstable();
        (places.len() == self.names.len()).then(|| places.into_iter().map(|(_, place)| place).collect())
    }
}

impl Format for Csv {
    fn begin(&mut self, event: &mut Event) {
        let line = event.header(HEADER).inspect(|_| event.remove_header(HEADER)).unwrap_or_default();
        if line != self.file.0 {
            let places = self.places_in(line.as_bytes()).unwrap_or_else(|| (0..self.names.len()).collect());
            self.file = (line.to_owned(), places);
        }
    }

    fn is_header(&mut self, line: &[u8]) -> Result<bool, EventError> {
        match self.places_in(line) {
            Some(places) if places != self.file.1 => Err(OTHER_ORDER),
            places => Ok(places.is_some()),
        }
    }

    fn read(&mut self, line: &[u8], object: &mut Object) -> Result<(), EventError> {
        if self.delimiter.has_several_rows(line) {
            return Err(EventError::SeveralRecords);
        }
        self.columns.clear();
        for span in self.delimiter.columns(line).take(self.names.len() + 1) {
            self.columns.push(span?);
        }
        if self.columns.len() != self.names.len() {
            return Err(WRONG_COLUMNS);
        }
        for (name, &place) in self.names.iter().zip(&self.file.1) {
            let column = &line[self.columns[place].clone()];
            match self.delimiter.text(column, &mut self.buffer) {
                bare if bare.len() == column.len() => object.add_bare(name, bare),
                unquoted => object.add_string(name, unquoted),
            }
        }
        Ok(())
    }
}

fn letters(text: &[u8]) -> impl Iterator<Item = char> {
    let characters = text.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    characters.filter(|it| it.is_alphanumeric()).map(|it| it.to_ascii_lowercase())
}

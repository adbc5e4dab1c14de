//! Finds a CSV file's header line, for the `parse` guest.
//!
//! Each file may have its columns in an order of its own. A guest cannot remember that order, since reading resumes in
//! the middle of a file after a restart. So the source gives the line to the guest with every row.

use std::fs::File;
use std::io;

use weir_core::config::Section;
use weir_core::event::{Batch, Column};

use super::{Contents, Text};
use crate::connector::source::charset::Charset;

const HEADER: &str = "csvHeader";
const MOST_BYTES: u64 = 256 << 10;

/// The letters and digits of the columns' names, sorted. A line that has any others is a row, and a row's values must
/// not travel with other events.
#[derive(Clone)]
pub struct CsvHeader(Vec<char>);

impl CsvHeader {
    /// The value of `columns`, if the source with these keys has a `parse` that reads CSV.
    pub fn columns(keys: &Section) -> Option<&str> {
        let value = |name: &str| keys.entries().find(|(key, _)| *key == name).map(|(_, value)| value.trim());
        value("interceptors")?.split_whitespace().find_map(|name| {
            let own = |key| value(&format!("interceptors.{name}.{key}"));
            let is_csv = own("type")?.eq_ignore_ascii_case("parse") && own("format")?.eq_ignore_ascii_case("csv");
            own("columns").filter(|_| is_csv)
        })
    }

    pub fn of(keys: &Section) -> Option<Self> {
        Self::columns(keys).map(|columns| Self(sorted_letters(columns)))
    }

    /// The file's header line, which is empty if the file starts with a row. `None` while the file is blank.
    pub fn find(&self, file: &File, charset: Charset) -> io::Result<Option<String>> {
        let start = Contents::of(file.try_clone()?)?.bytes_at(0, MOST_BYTES)?;
        let (charset, mark) = charset.of_file(&start);
        let text = charset.text(&start[mark..]);
        let first = text.lines().find(|line| !line.trim().is_empty());
        Ok(first.map(|line| if sorted_letters(line) == self.0 { line.to_owned() } else { String::new() }))
    }

    /// Gives the result of [`Self::find`] to each event.
    pub fn set(line: Option<&str>, batch: &mut Batch) {
        if let Some(line) = line.filter(|line| !line.is_empty()) {
            batch.set_header(Column::constant(HEADER, line, batch.len()));
        }
    }
}

fn sorted_letters(text: &str) -> Vec<char> {
    let mut letters = Vec::from_iter(text.chars().filter(|it| it.is_alphanumeric()).map(|it| it.to_ascii_lowercase()));
    letters.sort_unstable();
    letters
}

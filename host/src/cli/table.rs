//! Prints tables of text for the terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

/// Writes the rows, with each column as wide as its widest cell.
pub fn write(heading: &[&str], mut rows: Vec<Vec<String>>, out: &mut dyn Write) -> io::Result<()> {
    rows.insert(0, heading.iter().map(|title| (*title).to_owned()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width())).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())
    })
}

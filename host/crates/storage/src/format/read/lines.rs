//! Reads the lines of a text file. A carriage return stays part of its line.

use std::io::{self, BufRead, Read};

use super::input::{Input, LIMIT, damage, within_limit};
use super::{Decoder, Records};

pub struct Lines<'a> {
    input: Input<'a>,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, line: Vec::new() }
    }
}

impl Decoder for Lines<'_> {
    fn read_into(&mut self, records: &mut Records) -> io::Result<bool> {
        self.line.clear();
        within_limit(self.input.by_ref().take(LIMIT as u64 + 1).read_until(b'\n', &mut self.line)?)?;
        match self.line.split_last() {
            None => return Ok(false),
            Some((b'\n', line)) => records.values.push(line),
            Some(_) => return Err(damage("it does not end with a line feed, so it is cut short or is not text")),
        }
        Ok(true)
    }
}

//! Splits a delimited line into columns. A quoted column follows CSV's rules, and a quote that is never closed is an
//! error.

use std::ops::Range;

use memchr::memmem;

use crate::{EventError, SyntaxError};

/// What separates columns.
pub enum Delimiter {
    /// Any run of white space. Quotes have no special meaning.
    Blanks,
    /// This exact text, except inside a column in double quotes, as in CSV.
    Text(Box<memmem::Finder<'static>>),
}

impl Delimiter {
    /// Parses a setting, whose default is a comma. A properties file loses blanks and control characters at the ends of
    /// a value, so blanks have names such as `tab`, and any character may be written as in `\u0001`.
    pub fn parse(text: Option<&str>) -> Result<Self, SyntaxError> {
        let text = text.unwrap_or(",");
        let code = |(prefix, digits, radix): (&str, usize, u32)| {
            let digits = text.strip_prefix(prefix).filter(|rest| rest.len() == digits)?;
            char::from_u32(u32::from_str_radix(digits, radix).ok()?).map(String::from)
        };
        let escaped = [("\\u", 4, 16), ("\\x", 2, 16), ("\\", 3, 8)].into_iter().find_map(code);
        let is_word = text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let exact = match text.to_ascii_lowercase().as_str() {
            "" => return Err(SyntaxError::new("it is empty", "write the text itself, or tab, space or whitespace")),
            "whitespace" => return Ok(Self::Blanks),
            "tab" | "\\t" => "\t",
            "space" => " ",
            _ if escaped.is_none() && (is_word || (text.len() > 1 && text.starts_with('\\'))) => {
                let help = "write the text itself, not a pattern or a name; or tab, space, whitespace or \\\\u0001";
                return Err(SyntaxError::new(format!("\"{text}\" is not a delimiter"), help));
            }
            _ => escaped.as_deref().unwrap_or(text),
        };
        Ok(Self::Text(Box::new(memmem::Finder::new(exact).into_owned())))
    }

    /// Returns the span of each column, including its quotes. The iterator ends after an error.
    pub fn columns<'a>(&'a self, line: &'a [u8]) -> impl Iterator<Item = Result<Range<usize>, EventError>> + 'a {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let from = next.take()?;
            let Self::Text(delimiter) = self else {
                let start = from + line[from..].iter().position(|byte| !byte.is_ascii_whitespace())?;
                next = line[start..].iter().position(u8::is_ascii_whitespace).map(|len| start + len);
                return Some(Ok(start..next.unwrap_or(line.len())));
            };
            let Some(quoted) = quoted_len(&line[from..]) else { return Some(Err(EventError::OpenQuote)) };
            let end = delimiter.find(&line[from + quoted..]).map(|len| from + quoted + len);
            next = end.map(|end| end + delimiter.needle().len());
            Some(Ok(from..end.unwrap_or(line.len())))
        })
    }

    /// Returns the text of the column with this index, counted from 0.
    pub fn column<'a>(
        &self,
        line: &'a [u8],
        index: usize,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, EventError> {
        let mut columns = self.columns(line).enumerate();
        let found = columns.find(|(number, column)| *number == index || column.is_err());
        Ok(found.map(|(_, column)| column).transpose()?.map(|span| self.text(&line[span], buffer)))
    }

    /// Returns a column's text without its quotes. The buffer is used only for a quoted column.
    pub fn text<'a>(&self, column: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match (self, column) {
            (Self::Text(_), [b'"', contents @ .., b'"']) => undouble(contents, buffer),
            _ => column,
        }
    }

    /// Whether another dialect of CSV would read on past the column's end, because of a stray quote or a final
    /// backslash.
    pub fn may_go_on(&self, column: &[u8]) -> bool {
        let has_open_quote = match quoted_len(column) {
            Some(0) => column.iter().filter(|&&byte| byte == b'"').count() % 2 == 1,
            quoted => quoted != Some(column.len()),
        };
        let has_escape = column.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        matches!(self, Self::Text(_)) && (has_open_quote || has_escape)
    }

    /// Whether a line break outside quotes starts another row.
    pub fn has_several_rows(&self, line: &[u8]) -> bool {
        let has_break = |text: &[u8]| memchr::memchr2(b'\n', b'\r', text).is_some();
        let breaks_outside_quotes = |column: &[u8]| has_break(&column[quoted_len(column).unwrap_or(0)..]);
        match self {
            _ if !has_break(line.trim_ascii_end()) => false,
            Self::Blanks => true,
            Self::Text(_) => self.columns(line).flatten().any(|span| breaks_outside_quotes(&line[span])),
        }
    }
}

/// Returns the length of the quoted text at the start of the line. The length is 0 if the line starts with no quote,
/// and `None` if the quote is never closed.
fn quoted_len(line: &[u8]) -> Option<usize> {
    let mut len = 0;
    // A doubled quote reads as one quoted text straight after another.
    while line.get(len) == Some(&b'"') {
        len += memchr::memchr(b'"', &line[len + 1..])? + 2;
    }
    Some(len)
}

fn undouble<'a>(contents: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    let mut second_quote = false;
    for &byte in contents {
        if !(second_quote && byte == b'"') {
            buffer.push(byte);
        }
        second_quote = byte == b'"' && !second_quote;
    }
    buffer
}

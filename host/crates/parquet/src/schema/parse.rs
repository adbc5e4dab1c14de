//! Parses a column list as Hive's `CREATE TABLE` has it, with or without the statement around it.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use weir_core::config::nearest;

use super::{Field, MAX_DEPTH, MAX_LEAVES, PLAIN_TYPES, Schema, Type, folded};

const TYPES: &str = "write BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(10,2), STRING, VARCHAR(20), \
                     CHAR(2), BINARY, DATE, TIMESTAMP, ARRAY<…>, MAP<…, …> or STRUCT<name: …>";
const COLUMNS: &str = "write a name and a type for each column, with commas between, as in: id BIGINT, name STRING";

#[derive(Debug)]
pub struct SchemaError {
    pub line: usize,
    pub cause: String,
    pub help: String,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {} (help: {})", self.line, self.cause, self.help)
    }
}

impl std::error::Error for SchemaError {}

type Result<T> = std::result::Result<T, SchemaError>;

impl FromStr for Schema {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text);
        let is_statement = parser.skip_to_columns();
        let is_enclosed = parser.symbol('(');
        let columns = parser.fields(is_enclosed.then_some(')'), 0)?;
        parser.symbol(';');
        if !is_statement {
            parser.end()?;
        }
        Ok(Self { columns })
    }
}

impl FromStr for Type {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text);
        let r#type = parser.r#type(0)?;
        parser.end().map(|()| r#type)
    }
}

#[derive(Clone)]
struct Parser<'a> {
    text: &'a str,
    /// Never starts with white space or a comment.
    rest: &'a str,
    leaves: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        let mut parser = Self { text, rest: text, leaves: 0 };
        parser.advance(0);
        parser
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
        while self.rest.starts_with("--") || self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|it| it != '\n' && it != '\r').trim_start();
        }
    }

    fn error(&self, cause: impl Into<String>, help: impl Into<String>) -> SchemaError {
        let read =
            if self.rest.is_empty() { self.text.trim_end() } else { &self.text[..self.text.len() - self.rest.len()] };
        SchemaError { line: 1 + read.matches('\n').count(), cause: cause.into(), help: help.into() }
    }

    fn expected(&self, what: &str, help: &str) -> SchemaError {
        let found = String::from_iter(self.rest.chars().take_while(|it| !it.is_whitespace()).take(40));
        match found.as_str() {
            "" => self.error(format!("{what} is missing at the end"), help),
            _ => self.error(format!("{what} is expected where {found:?} is"), help),
        }
    }

    fn end(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end", COLUMNS)) }
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.rest.starts_with(symbol).then(|| self.advance(1)).is_some()
    }

    fn require(&mut self, symbol: char) -> Result<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"), TYPES)) }
    }

    fn next_word(&self) -> &'a str {
        &self.rest[..self.rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(self.rest.len())]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.next_word().eq_ignore_ascii_case(keyword).then(|| self.advance(keyword.len())).is_some()
    }

    /// Skips the start of a `CREATE TABLE` statement, and returns whether there is one.
    fn skip_to_columns(&mut self) -> bool {
        let mut ahead = self.clone();
        let is_statement = ahead.keyword("CREATE") && (ahead.keyword("TABLE") || ahead.keyword("EXTERNAL"));
        if is_statement {
            self.advance(self.rest.find('(').unwrap_or(self.rest.len()));
        }
        is_statement
    }

    /// Parses fields up to `closer`, or else up to the end.
    fn fields(&mut self, closer: Option<char>, depth: usize) -> Result<Vec<Field>> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        loop {
            let (place, field) = (self.clone(), self.field(depth)?);
            if !names.insert(folded(&field.name)) {
                let help = "rename one. Neither letter case nor punctuation tells two names apart";
                return Err(place.error(format!("the name {:?} is used twice", field.name), help));
            }
            fields.push(field);
            let has_comma = self.symbol(',');
            if closer.map_or(self.rest.is_empty() || self.rest.starts_with(';'), |closer| self.symbol(closer)) {
                return Ok(fields);
            }
            if self.next_word().eq_ignore_ascii_case("NOT") && !has_comma {
                return Err(self.error("Weir does not enforce NOT NULL", "remove it: a missing field gives a null"));
            }
            if !has_comma {
                return Err(self.expected(&closer.map_or("a comma".into(), |it| format!("a comma or `{it}`")), COLUMNS));
            }
        }
    }

    fn field(&mut self, depth: usize) -> Result<Field> {
        let name = self.name()?.to_owned();
        if self.rest.starts_with(['.', '-']) {
            let help = "write _ in its place: the field user-agent fills the column user_agent. For a field inside \
                        another, declare a STRUCT, or set parquet.column.<name> to its path";
            return Err(self.error(format!("the name that starts with {name:?} has a `{}`", &self.rest[..1]), help));
        }
        self.symbol(':');
        let r#type = self.r#type(depth)?;
        let comment = self.keyword("COMMENT").then(|| self.literal()).transpose()?;
        Ok(Field { name, r#type, comment })
    }

    fn name(&mut self) -> Result<&'a str> {
        let quoted = ['`', '"'].into_iter().find_map(|quote| Some(self.rest.strip_prefix(quote)?.split_once(quote)?.0));
        let name = quoted.unwrap_or(self.next_word());
        if name.is_empty() || name.contains(|it: char| it.is_control() || it == '`') {
            return Err(self.expected("a column's name", COLUMNS));
        }
        self.advance(name.len() + if quoted.is_some() { 2 } else { 0 });
        Ok(name)
    }

    fn literal(&mut self) -> Result<String> {
        let (mut characters, mut text) = (self.rest.char_indices(), String::new());
        if let Some((_, quote @ ('\'' | '"'))) = characters.next() {
            while let Some((at, character)) = characters.next() {
                match character {
                    '\\' => text.extend(characters.next().map(|(_, escaped)| escaped)),
                    _ if character == quote => {
                        self.advance(at + 1);
                        return Ok(text);
                    }
                    _ => text.push(character),
                }
            }
        }
        Err(self.expected("a comment in quotes", "write COMMENT 'text'"))
    }

    fn r#type(&mut self, depth: usize) -> Result<Type> {
        let (place, word) = (self.clone(), self.next_word().to_ascii_uppercase());
        self.advance(word.len());
        if !["ARRAY", "MAP", "STRUCT"].contains(&word.as_str()) {
            self.leaves += 1;
            if self.leaves > MAX_LEAVES {
                let help = "leave some out, or hold them in a MAP. The fields that are left out are kept in extra";
                return Err(place.error(format!("there are over {MAX_LEAVES} columns and fields"), help));
            }
            return self.plain_type(&word, &place);
        }
        if depth >= MAX_DEPTH {
            return Err(place.error(format!("types nest over {MAX_DEPTH} deep"), "declare a deep part as STRING"));
        }
        self.require('<')?;
        if word == "STRUCT" {
            return self.fields(Some('>'), depth + 1).map(Type::Struct);
        }
        let first = Box::new(self.r#type(depth + 1)?);
        let r#type = match word.as_str() {
            "ARRAY" => Type::Array(first),
            _ if first.is_nested() => return Err(place.error("a map's keys cannot be nested", "write MAP<STRING, …>")),
            _ => self.require(',').and_then(|()| self.r#type(depth + 1)).map(|value| Type::Map(first, value.into()))?,
        };
        self.require('>').map(|()| r#type)
    }

    fn plain_type(&mut self, word: &str, place: &Self) -> Result<Type> {
        Ok(match word {
            "" => return Err(place.expected("a type", TYPES)),
            "INTEGER" => Type::Int,
            "LONG" => Type::BigInt,
            "DOUBLE" if self.keyword("PRECISION") => Type::Double,
            "DECIMAL" | "NUMERIC" if !self.symbol('(') => Type::Decimal { precision: 10, scale: 0 },
            "DECIMAL" | "NUMERIC" => {
                let precision = self.number("the precision", 1, 38)?;
                let scale = if self.symbol(',') { self.number("the scale", 0, precision)? } else { 0 };
                self.require(')')?;
                Type::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            "VARCHAR" => Type::Varchar(self.length(u16::MAX)?),
            "CHAR" => Type::Char(self.length(255)?),
            _ => match PLAIN_TYPES.iter().find(|(name, _)| *name == word) {
                Some((_, r#type)) => r#type.clone(),
                None => {
                    let near = nearest(word, PLAIN_TYPES.iter().map(|(name, _)| *name));
                    let help = near.map_or(TYPES.to_owned(), |near| format!("did you mean {near}?"));
                    return Err(place.error(format!("{:.40} is not a type", place.next_word()), help));
                }
            },
        })
    }

    fn length(&mut self, most: u16) -> Result<u16> {
        self.require('(')?;
        let length = self.number("the length", 1, most)?;
        self.require(')').map(|()| length)
    }

    fn number(&mut self, what: &str, least: u16, most: u16) -> Result<u16> {
        let number = self.next_word().parse().ok().filter(|number| (least..=most).contains(number));
        let number = number.ok_or_else(|| self.expected(what, &format!("write a number from {least} to {most}")))?;
        self.advance(self.next_word().len());
        Ok(number)
    }
}

//! The parts of a time that a path can show, in Flume's escapes and in Java's patterns.

use weir_core::config::Invalid;
use weir_java_syntax::date_pattern::{self, Lexed};

pub const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Year,
    /// A two-digit year is taken to be in this century, so that a clock that says 2099 is not read as 1999.
    ShortYear,
    Month,
    MonthName,
    Day,
    DayOfYear,
    Hour,
    HalfDayHour,
    HalfDay,
    Minute,
    Second,
    EpochSeconds,
    EpochMillis,
}

#[derive(Clone, Debug)]
pub enum Token {
    Text(String),
    /// A number, with the fewest and the most digits that it can have.
    Number(Field, usize, usize),
    Name(Field),
    /// Text that says nothing of the period, as a regular expression.
    Other(&'static str),
}

pub const ANYTHING: Token = Token::Other("[^/]*");

pub(crate) fn of_escape(letter: char) -> Vec<Token> {
    let spelt = |letters: &str| {
        let token = |it: char| if it.is_alphabetic() { of_escape(it) } else { vec![Token::Text(it.into())] };
        letters.chars().flat_map(token).collect()
    };
    vec![match letter {
        'Y' => Token::Number(Field::Year, 4, 4),
        'y' => Token::Number(Field::ShortYear, 2, 2),
        'm' => Token::Number(Field::Month, 2, 2),
        'n' => Token::Number(Field::Month, 1, 2),
        'b' | 'B' => Token::Name(Field::MonthName),
        'd' => Token::Number(Field::Day, 2, 2),
        'e' => Token::Number(Field::Day, 1, 2),
        'j' => Token::Number(Field::DayOfYear, 3, 3),
        'H' => Token::Number(Field::Hour, 2, 2),
        'k' => Token::Number(Field::Hour, 1, 2),
        'I' => Token::Number(Field::HalfDayHour, 2, 2),
        'l' => Token::Number(Field::HalfDayHour, 1, 2),
        'p' => Token::Name(Field::HalfDay),
        'M' => Token::Number(Field::Minute, 2, 2),
        'S' => Token::Number(Field::Second, 2, 2),
        's' => Token::Number(Field::EpochSeconds, 1, 12),
        't' => Token::Number(Field::EpochMillis, 1, 15),
        'D' => return spelt("m/d/y"),
        'c' => return spelt("a b e H:M:S Y"),
        'z' => Token::Other("[-+][0-9]{4}"),
        _ => Token::Other("[A-Za-z]+"),
    }]
}

/// The tokens of a Java date pattern. Their text is as in the header's value, before it is escaped for a path.
pub(crate) fn of_pattern(pattern: &str) -> Result<Vec<Token>, Invalid> {
    let invalid =
        |cause| Invalid::new(cause, "write a Java pattern such as yyyy-MM-dd, with other letters in single quotes");
    let Lexed { tokens: lexed, has_open_quote } = date_pattern::lex(pattern);
    let mut tokens = Vec::new();
    for token in lexed {
        match token {
            // Each character gets a token of its own, since a path treats a slash specially.
            date_pattern::Token::Literal(text) => tokens.extend(text.chars().map(|it| Token::Text(it.into()))),
            date_pattern::Token::Letters(letter, width) => {
                let unknown = || invalid(format!("{letter} in {pattern:?} is not a pattern letter"));
                tokens.push(of_letter(letter, width).ok_or_else(unknown)?);
            }
        }
    }
    if has_open_quote { Err(invalid(format!("a quote in {pattern:?} is never closed"))) } else { Ok(tokens) }
}

fn of_letter(letter: char, width: usize) -> Option<Token> {
    let number = |field, usual: usize| Token::Number(field, width, width.max(usual));
    Some(match letter {
        'y' | 'Y' | 'u' if width == 2 => number(Field::ShortYear, 2),
        'y' | 'Y' | 'u' => Token::Number(Field::Year, width.max(4), width.max(4)),
        'M' | 'L' if width >= 3 => Token::Name(Field::MonthName),
        'M' | 'L' => number(Field::Month, 2),
        'd' => number(Field::Day, 2),
        'D' => number(Field::DayOfYear, 3),
        'H' | 'k' => number(Field::Hour, 2),
        'h' | 'K' => number(Field::HalfDayHour, 2),
        'a' => Token::Name(Field::HalfDay),
        'm' => number(Field::Minute, 2),
        's' => number(Field::Second, 2),
        'S' => Token::Other("[0-9]+"),
        'E' => Token::Other("[A-Za-z]+"),
        'Z' | 'X' | 'x' | 'z' => Token::Other("(?:Z|UTC|(?:GMT)?[-+][0-9]{2}(?:(?:%3A)?[0-9]{2})?)"),
        _ => return None,
    })
}

impl Field {
    /// The field's numeric value. Months count from 1, and `PM` is 1.
    pub fn read(self, text: &str) -> Option<i64> {
        match self {
            Self::MonthName => MONTHS.iter().zip(1..).find_map(|(name, month)| text.starts_with(name).then_some(month)),
            Self::HalfDay => Some(i64::from(text == "PM")),
            _ => text.parse().ok(),
        }
    }
}

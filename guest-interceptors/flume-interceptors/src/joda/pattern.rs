//! Turns a Joda-Time pattern, such as `dd/MMM/yyyy:HH:mm:ss Z`, into the items to read in turn.
//!
//! A letter that cannot be read is refused when the guest is configured.

use chrono::{DateTime, Datelike};
use weir_java_syntax::date_pattern::{self, MONTHS, Token, WEEKDAYS};
use weir_sdk::{SettingError, host};

use super::field::Field;
use super::text::Spelling;

/// A two-digit year is taken to be at most this many years before the present year.
const YEARS_BACK: i32 = 80;

pub enum Item {
    Literal(String),
    Value(Field, Spelling),
    Era,
    Offset,
    ZoneName,
    ZoneId,
}

pub fn parse(key: &str, pattern: &str) -> Result<Vec<Item>, SettingError> {
    let mut tokens = date_pattern::lex(pattern).tokens.into_iter().peekable();
    let mut items = Vec::new();
    while let Some(token) = tokens.next() {
        items.push(match token {
            Token::Literal(text) => Item::Literal(text),
            Token::Letters(letter, count) => {
                let abuts_number = tokens.peek().is_some_and(is_number);
                item(letter, count, abuts_number).ok_or_else(|| unreadable(key, letter, count))?
            }
        });
    }
    Ok(items)
}

fn is_number(token: &Token) -> bool {
    match *token {
        Token::Letters('M', count) => count <= 2,
        Token::Letters(letter, _) => "xyYdhHmsSeDwkK".contains(letter),
        Token::Literal(_) => false,
    }
}

fn item(letter: char, count: usize, abuts_number: bool) -> Option<Item> {
    let number = |field, digits: usize| Item::Value(field, Spelling::Number { digits: digits.max(count) });
    let year_digits = if abuts_number { count } else { count.max(9) };
    let year = if letter == 'x' { Field::WeekYear } else { Field::Year };
    Some(match (letter, count) {
        ('x' | 'y' | 'Y', 2) => {
            let earliest = DateTime::from_timestamp_millis(host::now()).unwrap_or_default().year() - YEARS_BACK;
            Item::Value(year, Spelling::ShortYear { earliest, may_be_longer: !abuts_number })
        }
        ('x' | 'y', _) => Item::Value(year, Spelling::Signed { digits: year_digits }),
        ('Y', _) => number(year, year_digits),
        ('M', 3..) => Item::Value(Field::Month, Spelling::Name(&MONTHS)),
        ('M', _) => number(Field::Month, 2),
        ('w', _) => number(Field::Week, 2),
        ('D', _) => number(Field::DayOfYear, 3),
        ('d', _) => number(Field::Day, 2),
        ('E', _) => Item::Value(Field::Weekday, Spelling::Name(&WEEKDAYS)),
        ('e', _) => number(Field::Weekday, 1),
        ('a', _) => Item::Value(Field::HalfDay, Spelling::Name(&["AM", "PM"])),
        ('H', _) => number(Field::Hour { first: 0, cycle: 24 }, 2),
        ('k', _) => number(Field::Hour { first: 1, cycle: 24 }, 2),
        ('K', _) => number(Field::Hour { first: 0, cycle: 12 }, 2),
        ('h', _) => number(Field::Hour { first: 1, cycle: 12 }, 2),
        ('m', _) => number(Field::Minute, 2),
        ('s', _) => number(Field::Second, 2),
        ('S', _) => Item::Value(Field::Milli, Spelling::Fraction { digits: count }),
        ('G', _) => Item::Era,
        ('Z', 1 | 2) => Item::Offset,
        ('Z', _) => Item::ZoneId,
        ('z', 1..=3) => Item::ZoneName,
        _ => return None,
    })
}

fn unreadable(key: &str, letter: char, count: usize) -> SettingError {
    let help = match letter {
        'X' => "write Z, which reads +0800, +08:00 and Z",
        'z' => "write z for a name such as UTC, or ZZZ for one such as Asia/Shanghai",
        _ => "write a Joda-Time pattern such as yyyy-MM-dd'T'HH:mm:ss.SSSZ, with other letters in single quotes",
    };
    let run = letter.to_string().repeat(count);
    SettingError::new(key, format_args!("{run} is not a part of a time that can be read")).help(help)
}

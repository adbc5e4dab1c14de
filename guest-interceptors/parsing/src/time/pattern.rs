//! Gives the letters of a Java date pattern, such as `yyyy-MM-dd'T'HH:mm:ss.SSSZ`, their meanings.
//!
//! An unknown letter, or a quote that is never closed, is an error.

use weir_java_syntax::date_pattern::{self, Lexed, Token};

use crate::SyntaxError;

pub(super) const HELP: &str = "write a Java pattern such as yyyy-MM-dd HH:mm:ss, with other letters in single quotes";

/// What a run of one letter stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Year,
    Month,
    MonthName,
    Day,
    DayOfYear,
    Weekday,
    HalfDay,
    /// An hour that counts from `first`, which is 0 or 1, in a cycle of 12 or 24.
    Hour {
        first: u32,
        cycle: u32,
    },
    Minute,
    Second,
    Fraction,
    /// A zone or an offset. The pattern's letter decides how the offset is written, but every spelling is read.
    Offset(char),
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Literal(String),
    /// A part of a time, with the number of letters in its run.
    Part(Part, usize),
}

/// A pattern of the letters `y Y u M L d D E a H k K h m s S Z X x z`, with English names.
///
/// Where Java's libraries differ, a pattern follows Joda-Time: `Y` is the calendar year, and `S` is a fraction of a
/// second.
#[derive(Clone, Debug)]
pub struct Pattern(pub(super) Vec<Item>);

impl Pattern {
    /// Parses a pattern. [`Self::for_reading`] and [`Self::for_writing`] also refuse common mistakes.
    pub fn new(text: &str) -> Result<Self, SyntaxError> {
        let Lexed { tokens, has_open_quote } = date_pattern::lex(text);
        let item = |token| match token {
            Token::Literal(literal) => Ok(Item::Literal(literal)),
            Token::Letters(letter, width) => {
                let unknown = || SyntaxError::new(format!("{letter} in \"{text}\" is not a pattern letter"), HELP);
                Ok(Item::Part(Part::of(letter, width).ok_or_else(unknown)?, width))
            }
        };
        let items = tokens.into_iter().map(item).collect::<Result<_, _>>()?;
        if has_open_quote {
            return Err(SyntaxError::new(format!("a quote in \"{text}\" is never closed"), "write '' for a quote"));
        }
        Ok(Self(items))
    }

    /// Whether the pattern has a year, a month or a day of the year.
    pub fn has_date(&self) -> bool {
        self.parts().any(|part| matches!(part, Part::Year | Part::Month | Part::MonthName | Part::DayOfYear))
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Part> {
        self.0.iter().filter_map(|item| match item {
            Item::Part(part, _) => Some(*part),
            Item::Literal(_) => None,
        })
    }
}

impl Part {
    fn of(letter: char, width: usize) -> Option<Self> {
        Some(match letter {
            'y' | 'Y' | 'u' => Self::Year,
            'M' | 'L' if width >= 3 => Self::MonthName,
            'M' | 'L' => Self::Month,
            'd' => Self::Day,
            'D' => Self::DayOfYear,
            'E' => Self::Weekday,
            'a' => Self::HalfDay,
            'H' => Self::Hour { first: 0, cycle: 24 },
            'k' => Self::Hour { first: 1, cycle: 24 },
            'K' => Self::Hour { first: 0, cycle: 12 },
            'h' => Self::Hour { first: 1, cycle: 12 },
            'm' => Self::Minute,
            's' => Self::Second,
            'S' => Self::Fraction,
            'Z' | 'X' | 'x' | 'z' => Self::Offset(letter),
            _ => return None,
        })
    }

    pub fn is_number(self) -> bool {
        !matches!(self, Self::MonthName | Self::Weekday | Self::HalfDay | Self::Offset(_))
    }
}

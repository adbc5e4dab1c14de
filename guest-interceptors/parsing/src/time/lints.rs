//! Refuses date patterns that are legal in Java but are almost certainly mistakes, such as `HH:MM:ss`.
//!
//! Such a pattern would file events under the wrong time in silence. Each error says what to write instead.

use super::Pattern;
use super::cursor::Cursor;
use super::pattern::{HELP, Item, Part};
use crate::SyntaxError;

impl Pattern {
    /// Parses and checks a pattern for writing times. A part may appear twice, as in `yyyy/yyyy-MM-dd`.
    pub fn for_writing(text: &str) -> Result<Self, SyntaxError> {
        if text.contains("%Y") || text.contains("%y") {
            return Err(mistake(text, ("is a strftime pattern", HELP)));
        }
        let pattern = Self::new(text)?;
        pattern.mistake().map_or(Ok(pattern), |found| Err(mistake(text, found)))
    }

    /// Parses and checks a pattern for reading times.
    pub fn for_reading(text: &str) -> Result<Self, SyntaxError> {
        let pattern = Self::for_writing(text)?;
        let count = |fits: fn(Part) -> bool| pattern.parts().filter(|&part| fits(part)).count();
        let found = if count(is_month) > 1 {
            ("has the month twice", "write mm for minutes: MM is the month")
        } else if count(|part| part == Part::Minute) > 1 {
            ("has minutes twice", "write MM for the month: mm is minutes")
        } else if count(|part| part == Part::Second) > 1 {
            ("has seconds twice", "write SSS for a fraction of a second: ss is seconds")
        } else if count(|part| part == Part::Year) > 1 || count(|part| part == Part::Day) > 1 || count(is_hour) > 1 {
            ("has a part twice", HELP)
        } else if count(|part| part == Part::Day) > count(is_month) {
            ("has a day of the month, but no month", "add MM, or write DDD for the day of the year")
        } else if count(is_hour) > count(|part| matches!(part, Part::Day | Part::DayOfYear)) && pattern.has_date() {
            ("has an hour, but no day", "add dd for the day of the month")
        } else {
            return Ok(pattern);
        };
        Err(mistake(text, found))
    }

    /// Finds literal text after the time of day that looks like a zone, such as `'Z'`, `'GMT'` or `+08:00`. Java treats
    /// such text as plain text, and not as a zone. Returns the text, and the offset in seconds that the text suggests.
    pub fn literal_zone(&self) -> Option<(&str, i32)> {
        if self.parts().any(|part| matches!(part, Part::Offset(_))) {
            return None;
        }
        self.0.windows(2).find_map(|pair| {
            let [Item::Part(Part::Minute | Part::Second | Part::Fraction, _), Item::Literal(text)] = pair else {
                return None;
            };
            let mut cursor = Cursor(text.trim().as_bytes());
            Some((text.trim(), cursor.offset().filter(|_| cursor.is_done())?))
        })
    }

    fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let has = |fits: fn(Part) -> bool| self.parts().any(fits);
        let has_minute = has(|part| part == Part::Minute);
        let parts = Vec::from_iter(self.parts());
        // This check catches `yyyy/MM/dd/HH/MM`, where no colon shows that the second `MM` was meant as minutes.
        let repeats_month_after_hour = (1..parts.len())
            .any(|at| is_hour(parts[at - 1]) && parts[at] == Part::Month && parts[..at].contains(&Part::Month));
        Some(if self.parts().next().is_none() {
            ("has no part of a time", HELP)
        } else if has_minute && has(|part| part == Part::Day) && !has(is_month) {
            ("has minutes and a day, but no month", "write MM for the month: mm is minutes")
        } else if self.has_in_a_row(is_hour, |part| part == Part::Month)
            || self.has_in_a_row(is_month, |it| it == Part::Second)
            || (repeats_month_after_hour && !has_minute)
        {
            ("has the month where minutes belong", "write mm for minutes: MM is the month")
        } else if has_minute && !has(is_hour) && self.has_date() {
            ("has minutes and a date, but no hour", "write MM for the month: mm is minutes")
        } else if self.has_in_a_row(is_hour, |part| part == Part::Second) {
            ("has seconds where minutes belong", "write mm for minutes: ss is seconds")
        } else if self.0.iter().any(|item| matches!(item, Item::Part(Part::Day, 3..))) {
            ("has a day of the month with more than two digits", "write dd for that day, or EEE for the weekday")
        } else if has(|part| part == Part::DayOfYear) && has(is_month) {
            ("has both a month and a day of the year", "write dd for the day of the month")
        } else if has(|part| matches!(part, Part::Hour { cycle: 12, .. })) && !has(|part| part == Part::HalfDay) {
            ("counts hours to 12, and has no AM or PM", "write HH for the hour of the day, or add a")
        } else if has(|part| part == Part::Fraction) && has_minute && !has(|part| part == Part::Second) {
            ("has a fraction of a second, but no seconds", "write ss for seconds: SS is a fraction")
        } else {
            return None;
        })
    }

    /// Whether a part that fits `first` is followed by a part that fits `second`, directly or after a colon or a dot.
    fn has_in_a_row(&self, first: fn(Part) -> bool, second: fn(Part) -> bool) -> bool {
        let is_colon = |item: &&Item| matches!(item, Item::Literal(text) if text == ":" || text == ".");
        let items = Vec::from_iter(self.0.iter().filter(|item| !is_colon(item)));
        items
            .windows(2)
            .any(|pair| matches!(pair, [Item::Part(one, _), Item::Part(other, _)] if first(*one) && second(*other)))
    }
}

fn is_month(part: Part) -> bool {
    matches!(part, Part::Month | Part::MonthName)
}

fn is_hour(part: Part) -> bool {
    matches!(part, Part::Hour { .. })
}

fn mistake(text: &str, (problem, help): (&str, &'static str)) -> SyntaxError {
    SyntaxError::new(format!("\"{text}\" {problem}"), help)
}

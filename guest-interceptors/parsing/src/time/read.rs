//! Reads a time that follows a [`Pattern`]. Text that is left over, or a date that does not exist, gives no time.

use chrono::{DateTime, Datelike, NaiveDate};

use super::Offsets;
use super::cursor::Cursor;
use super::local::Clock;
use super::pattern::{Item, Part};
use super::zone_names::Offset;
use super::{DAY, LocalTime, Pattern};

#[derive(Default)]
struct Parts {
    year: Option<i32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    clock: Clock,
    is_afternoon: Option<bool>,
    offset: Option<Offset>,
}

impl Pattern {
    /// Reads the whole of `text` as an instant. A part that the pattern lacks takes its lowest value. The exception is
    /// a missing year, as in syslog: the year is then the latest that puts the time at most a day after `now`.
    ///
    /// A number may lack its leading zeros unless another number follows directly. Names may be short or full, in any
    /// letter case. A two-digit year lies between 1969 and 2068.
    pub fn read_instant(&self, text: &[u8], zone: &mut impl Offsets, now: i64) -> Option<i64> {
        let parts = self.read_parts(text)?;
        if let Some(year) = parts.year {
            return parts.local_time(year)?.instant(zone);
        }
        let this_year = DateTime::from_timestamp_millis(now)?.year();
        // The 29th of February may be eight years back.
        let years = (this_year - 8..=this_year + 1).rev();
        years.filter_map(|year| parts.local_time(year)?.instant(zone)).find(|&instant| instant <= now + DAY)
    }

    fn read_parts(&self, text: &[u8]) -> Option<Parts> {
        let mut cursor = Cursor(text);
        let mut parts = Parts::default();
        for (at, item) in self.0.iter().enumerate() {
            match item {
                Item::Literal(literal) => {
                    for (index, word) in literal.split([' ', '\u{a0}', '\u{202f}']).enumerate() {
                        ((index == 0 || cursor.space()) && cursor.word(word)).then_some(())?;
                    }
                    // Syslog pads the day with a space.
                    while literal.ends_with(' ') && cursor.take(b" ").is_some() {}
                }
                Item::Part(part, width) => {
                    let abuts = matches!(self.0.get(at + 1), Some(Item::Part(next, _)) if next.is_number());
                    parts.read(&mut cursor, *part, *width, abuts)?;
                    // Some locales put a dot after a short name.
                    let has_dot = matches!(self.0.get(at + 1), Some(Item::Literal(next)) if next.starts_with('.'));
                    _ = matches!(part, Part::MonthName | Part::Weekday) && !has_dot && cursor.word(".");
                }
            }
        }
        cursor.is_done().then_some(parts)
    }
}

impl Parts {
    fn read(&mut self, cursor: &mut Cursor, part: Part, width: usize, abuts: bool) -> Option<()> {
        let mut number = |usual: usize| match abuts {
            true => cursor.number(width, width.min(9)),
            false => cursor.number(1, usual.max(width).min(9)),
        };
        match part {
            Part::Year if width == 2 => {
                let year = cursor.number(2, 2)? as i32;
                self.year = Some(year + if year < 69 { 2000 } else { 1900 });
            }
            // A year needs four digits here. Otherwise 20-07-21 would be read as a date in the first century.
            Part::Year => self.year = Some(cursor.number(4, 4)? as i32),
            Part::Month => self.month = Some(number(2)?),
            Part::MonthName => self.month = Some(cursor.month()?),
            Part::Day => self.day = Some(number(2)?),
            Part::DayOfYear => self.day_of_year = Some(number(3)?),
            Part::Weekday => cursor.weekday().then_some(())?,
            Part::HalfDay => self.is_afternoon = Some(cursor.half_day()?),
            Part::Hour { first, cycle } => {
                self.clock.hour = number(2).filter(|hour| (first..first + cycle).contains(hour))? % cycle;
            }
            Part::Minute => self.clock.minute = number(2)?,
            Part::Second => self.clock.second = number(2)?,
            Part::Fraction => self.clock.milli = cursor.fraction(if abuts { width } else { usize::MAX })?,
            Part::Offset(_) => self.offset = Some(Offset::read(cursor)?),
        }
        Some(())
    }

    fn local_time(&self, default_year: i32) -> Option<LocalTime> {
        let year = self.year.unwrap_or(default_year);
        let date = match self.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(year, day)?,
            None => NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
        };
        LocalTime::new(date, self.clock.in_half(self.is_afternoon), self.offset)
    }
}

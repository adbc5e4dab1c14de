//! Reads dates that start with the year. In such a date the order of month and day is never in doubt.

use chrono::NaiveDate;

use super::LocalTime;
use super::cursor::Cursor;
use super::local::Clock;
use super::zone_names::Offset;

/// Reads an ISO 8601 calendar date, extended or basic, with a time and an offset if they follow.
///
/// The function also accepts the variants that loggers write: a space for the `T`, slashes or dots in the date, numbers
/// without a leading zero, `AM` and `PM`, a space before the offset, a zone's abbreviation, and `2024年3月9日`. Java's
/// `[Europe/Paris]` or Go's ` CST m=+0.5` may follow the offset.
pub fn read_iso(text: &[u8]) -> Option<LocalTime> {
    let mut cursor = Cursor(text);
    let date = date(&mut cursor)?;
    if cursor.is_done() {
        return LocalTime::new(date, Clock::default(), None);
    }
    (cursor.take(b"Tt_").is_some() || cursor.space() || text.get(4..7) == Some("年".as_bytes())).then_some(())?;
    while cursor.space() {}
    // Chinese, Japanese and Korean put the half of the day first.
    let half_day = if cursor.at_digit() { None } else { cursor.half_day() };
    cursor.space();
    let clock = cursor.clock()?;
    if cursor.is_done() {
        return LocalTime::new(date, clock.in_half(half_day), None);
    }
    cursor.space();
    // AMT and PMST are names of zones, and must not be read as AM and PM.
    let is_name = cursor.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count() > 2;
    let clock = clock.in_half(half_day.or_else(|| if is_name { None } else { cursor.half_day() }));
    if cursor.is_done() {
        return LocalTime::new(date, clock, None);
    }
    cursor.space();
    let offset = Offset::read(&mut cursor)?;
    let is_from_go = |rest: &[u8]| {
        let mut words = rest.split(|&byte| byte == b' ');
        let is_name = |name: &[u8]| matches!(name, [b'A'..=b'Z' | b'+' | b'-', _, _, ..]) && name.len() <= 5;
        words.next().is_some_and(is_name) && words.all(|word| word.starts_with(b"m="))
    };
    match (cursor.0, offset) {
        ([] | [b'[', .., b']'], _) => {}
        ([b' ', rest @ ..], Offset::Fixed(_)) if is_from_go(rest) => {}
        _ => return None,
    }
    LocalTime::new(date, clock, Some(offset))
}

fn date(cursor: &mut Cursor) -> Option<NaiveDate> {
    let year = cursor.number(4, 4)? as i32;
    if cursor.word("年") {
        let (month, day) = (cursor.month()?, cursor.number(1, 2)?);
        return cursor.word("日").then(|| NaiveDate::from_ymd_opt(year, month, day))?;
    }
    let Some(separator) = cursor.take(b"-/.") else {
        return NaiveDate::from_ymd_opt(year, cursor.number(2, 2)?, cursor.number(2, 2)?);
    };
    let month = cursor.number(1, 2)?;
    cursor.take(&[separator])?;
    NaiveDate::from_ymd_opt(year, month, cursor.number(1, 2)?)
}

impl Cursor<'_> {
    /// Reads a time of day. The minutes, the seconds and the fraction may be absent.
    pub fn clock(&mut self) -> Option<Clock> {
        let hour = self.number(1, 2)?;
        if self.word("时") || self.word("時") {
            let mut part = |unit| if self.at_digit() { self.number(1, 2).filter(|_| self.word(unit)) } else { Some(0) };
            return Some(Clock { hour, minute: part("分")?, second: part("秒")?, milli: 0 });
        }
        let extended = self.0.starts_with(b":");
        let mut sixtieths = [0; 2];
        let mut given = 0;
        while given < 2 && if extended { self.take(b":").is_some() } else { self.at_digit() } {
            sixtieths[given] = self.number(if extended { 1 } else { 2 }, 2)?;
            given += 1;
        }
        let [minute, second] = sixtieths;
        let milli = if given == 2 && self.take(b".,").is_some() { self.fraction(usize::MAX)? } else { 0 };
        Some(Clock { hour, minute, second, milli })
    }
}

//! Formats instants with a [`Pattern`]. The texts are cached, so most events need no formatting.

use chrono::{Datelike, NaiveDate};
use weir_java_syntax::date_pattern::{MONTHS, WEEKDAYS};

use super::Offsets;
use super::pattern::{Item, Part};
use super::{CALENDAR, DAY, Pattern};

/// How many texts are cached. Late events interleave their days, so a cache of only the last text would often miss.
const CACHE_SLOTS: usize = 4096;

/// A whole number of days, in milliseconds, that reaches from the epoch to well before [`CALENDAR`].
const BEFORE_CALENDAR: i64 = 1_000_000 * DAY;

/// Formats one instant after another, and caches the texts of recent instants.
pub struct Writer {
    pattern: Pattern,
    /// The length of the pattern's smallest unit, in milliseconds.
    step: i64,
    cache: Vec<CacheEntry>,
}

#[derive(Clone, Default)]
struct CacheEntry {
    /// The local time as a number of steps, and the zone's offset.
    key: Option<(u64, i32)>,
    text: String,
}

impl Writer {
    /// Creates a writer for this pattern.
    pub fn new(pattern: Pattern) -> Self {
        let step = |part| match part {
            Part::Fraction => 1,
            Part::Second => 1000,
            Part::Minute => 60_000,
            Part::Hour { .. } | Part::HalfDay => 3_600_000,
            _ => DAY,
        };
        let step = pattern.parts().map(step).min().unwrap_or(DAY);
        Self { pattern, step, cache: vec![CacheEntry::default(); CACHE_SLOTS] }
    }

    /// Formats the instant as a local time in `zone`. An instant outside [`CALENDAR`] is clamped to that range.
    #[inline(always)]
    pub fn write(&mut self, instant: i64, zone: &mut impl Offsets) -> &str {
        let instant = instant.clamp(CALENDAR.start, CALENDAR.end - 1);
        let offset = zone.offset_at(whole_steps(instant, 1000) as i64 - BEFORE_CALENDAR / 1000);
        let wall = instant + i64::from(offset) * 1000;
        let steps = whole_steps(wall, self.step);
        let entry = &mut self.cache[steps as usize % CACHE_SLOTS];
        if entry.key != Some((steps, offset)) {
            entry.key = Some((steps, offset));
            rewrite(&mut entry.text, &self.pattern, wall, offset);
        }
        &entry.text
    }
}

/// Counts whole steps from a time before [`CALENDAR`]. Division takes far fewer instructions when no number is
/// negative.
#[inline]
fn whole_steps(time: i64, step: i64) -> u64 {
    (time + BEFORE_CALENDAR) as u64 / step as u64
}

#[inline(never)]
fn rewrite(text: &mut String, pattern: &Pattern, wall: i64, offset: i32) {
    let date = NaiveDate::from_epoch_days(wall.div_euclid(DAY) as i32).unwrap_or_default();
    text.clear();
    for item in &pattern.0 {
        match item {
            Item::Literal(literal) => text.push_str(literal),
            Item::Part(part, width) => write_part(text, *part, *width, date, wall.rem_euclid(DAY) as u32, offset),
        }
    }
}

fn write_part(text: &mut String, part: Part, width: usize, date: NaiveDate, millis: u32, offset: i32) {
    let name = |name: &'static str| if width >= 4 { name } else { &name[..3] };
    let hour = millis / 3_600_000;
    match part {
        Part::Year if width == 2 => number(text, date.year().unsigned_abs() % 100, 2),
        Part::Year => number(text, date.year().unsigned_abs(), width),
        Part::Month => number(text, date.month(), width),
        Part::MonthName => text.push_str(name(MONTHS[date.month0() as usize])),
        Part::Day => number(text, date.day(), width),
        Part::DayOfYear => number(text, date.ordinal(), width),
        Part::Weekday => text.push_str(name(WEEKDAYS[date.weekday().num_days_from_monday() as usize])),
        Part::HalfDay => text.push_str(if hour < 12 { "AM" } else { "PM" }),
        Part::Hour { first, cycle } => number(text, (hour + cycle - first) % cycle + first, width),
        Part::Minute => number(text, millis / 60_000 % 60, width),
        Part::Second => number(text, millis / 1000 % 60, width),
        Part::Fraction => {
            let end = text.len() + width;
            number(text, millis % 1000, 3);
            text.extend((3..width).map(|_| '0'));
            text.truncate(end);
        }
        Part::Offset(letter) => write_offset(text, letter, width, offset),
    }
}

fn write_offset(text: &mut String, letter: char, width: usize, offset: i32) {
    match (letter, offset) {
        ('X', 0) => return text.push('Z'),
        ('z', 0) => return text.push_str("UTC"),
        ('z', _) => text.push_str("GMT"),
        _ => {}
    }
    let minutes = offset.unsigned_abs() / 60;
    text.push(if offset < 0 { '-' } else { '+' });
    number(text, minutes / 60, 2);
    match (letter, width) {
        ('X' | 'x', 1) if minutes.is_multiple_of(60) => return,
        ('X' | 'x', 3..) | ('Z', 2..) | ('z', _) => text.push(':'),
        _ => {}
    }
    number(text, minutes % 60, 2);
}

/// Appends a number with leading zeros. For so few digits, pushing each character is faster than a call to copy them.
fn number(text: &mut String, number: u32, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend((digits.len()..width).map(|_| '0').chain(digits.chars()));
}

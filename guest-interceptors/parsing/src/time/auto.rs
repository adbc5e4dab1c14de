//! Reads a time whose format is not configured. Only spellings that cannot be mistaken for another day are accepted.

use chrono::NaiveDate;

use super::Offsets;
use super::cursor::Cursor;
use super::local::Clock;
use super::zone_names::Offset;
use super::{DAY, LocalTime, read_epoch, read_iso};

/// 1990-01-01T00:00:00Z. An earlier date most likely comes from a broken clock.
const EARLIEST_DATE: i64 = 631_152_000_000;
/// 2001-09-09T01:46:40Z, when Unix seconds reached ten digits. Counts from Apple's and .NET's epochs give earlier
/// instants.
const EARLIEST_NUMBER: i64 = 1_000_000_000_000;
/// How far ahead of now a number may lie. NTP's and WebKit's counts, other units, and dates such as `2024030915` lie
/// further ahead.
const FURTHEST_NUMBER: i64 = 366 * DAY;

/// Why a text gives no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoTime {
    /// The text is in no known format.
    Unreadable,
    /// The text gives a time that no working clock would have shown.
    Implausible,
}

/// The two ways to write a time.
pub enum Spelling<'a> {
    /// An epoch number: its digits, and the instant that they give in the unit that their size suggests.
    Number(&'a [u8], i64),
    /// A date, with or without a time of day.
    Date(LocalTime),
}

/// Reads an epoch number or a date. A number's size decides its unit. A date is in `zone` unless the text names a zone
/// or an offset.
pub fn read_auto(text: &[u8], zone: &mut impl Offsets, now: i64) -> Result<i64, NoTime> {
    match read_spelling(text).ok_or(NoTime::Unreadable)? {
        Spelling::Number(_, instant) => check_auto_number(instant, now),
        Spelling::Date(date) => {
            let instant = date.instant(zone).ok_or(NoTime::Unreadable)?;
            if instant >= EARLIEST_DATE { Ok(instant) } else { Err(NoTime::Implausible) }
        }
    }
}

/// Reads what [`read_auto`] reads, however implausible the time is.
pub fn read_spelling(text: &[u8]) -> Option<Spelling<'_>> {
    // Access logs put brackets around a date. A number in brackets is a JSON array, so it keeps its brackets and is
    // refused.
    let text = match text {
        [b'[', inner @ .., b']'] if inner.contains(&b':') => inner,
        _ => text,
    };
    let date = read_compact(text).or_else(|| read_iso(text).filter(|_| !text.iter().all(u8::is_ascii_digit)));
    let of_dot_net = || text.strip_prefix(b"/Date(")?.strip_suffix(b")/")?.split(|byte| b"+-".contains(byte)).next();
    let digits = of_dot_net().unwrap_or(text);
    match read_epoch(digits, None).filter(|_| date.is_none()) {
        Some(instant) => Some(Spelling::Number(digits, instant)),
        None => date.or_else(|| read_with_month_name(text)).map(Spelling::Date),
    }
}

/// Refuses an instant that was read from a number, if the number more likely counts in another unit or from another
/// epoch.
#[inline(always)]
pub fn check_auto_number(instant: i64, now: i64) -> Result<i64, NoTime> {
    if instant >= EARLIEST_NUMBER && instant <= now + FURTHEST_NUMBER { Ok(instant) } else { Err(NoTime::Implausible) }
}

/// Reads `yyyyMMddHHmmss`, with or without milliseconds and an offset. No epoch number of the present has 14 or 17
/// digits.
fn read_compact(text: &[u8]) -> Option<LocalTime> {
    let cursor = &mut Cursor(text);
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let year = cursor.number(4, 4).filter(|year| (1900..2100).contains(year) && matches!(digits, 14 | 17))?;
    let [month, day, hour, minute, second] = [(); 5].map(|()| cursor.number(2, 2));
    let milli = if cursor.at_digit() || cursor.word(".") { cursor.fraction(usize::MAX)? } else { 0 };
    let offset = if cursor.is_done() { None } else { Some(cursor.offset().filter(|_| cursor.is_done())?) };
    let clock = Clock { hour: hour?, minute: minute?, second: second?, milli };
    LocalTime::new(NaiveDate::from_ymd_opt(year as i32, month?, day?)?, clock, offset.map(Offset::Fixed))
}

/// Reads a date that has a month's name and a four-digit year, in any order. nginx, mail, C, Go, Java and JavaScript
/// print such dates: `09/Mar/2024:15:04:05 +0000`, `Sat Mar  9 15:04:05 CST 2024`, `Mar 9, 2024, 3:04:05 PM`.
fn read_with_month_name(text: &[u8]) -> Option<LocalTime> {
    fn set<T>(slot: &mut Option<T>, value: T) -> Option<()> {
        slot.replace(value).is_none().then_some(())
    }
    // JavaScript and mail name the zone once more, in parentheses.
    let cursor = &mut Cursor(text.split(|&byte| byte == b'(').next()?);
    let (mut year, mut month, mut day, mut clock, mut half_day, mut offset) = (None, None, None, None, None, None);
    while !cursor.is_done() {
        let digits = cursor.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let letters = cursor.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let mut word = |read: fn(&mut Cursor) -> Option<u32>| {
            let mut word = Cursor(&cursor.0[..letters]);
            read(&mut word).filter(|_| word.is_done()).inspect(|_| cursor.0 = &cursor.0[letters..])
        };
        if digits > 0 {
            match (digits, cursor.0.get(digits)) {
                (4, _) => set(&mut year, cursor.number(4, 4)?)?,
                (_, Some(b':')) => set(&mut clock, cursor.clock()?)?,
                _ => set(&mut day, cursor.number(1, 2)?)?,
            }
        } else if let Some(number) = word(|word| word.month()) {
            set(&mut month, number)?;
        } else if word(|word| (word.weekday() || word.word("at")).then_some(0)).is_some() {
        } else if let Some(is_afternoon) = word(|word| word.half_day().map(u32::from)) {
            set(&mut half_day, is_afternoon == 1)?;
        } else if clock.is_some() && (letters > 0 || matches!(cursor.0, [b'+' | b'-', ..])) {
            set(&mut offset, Offset::read(cursor)?)?;
        } else if !cursor.space() {
            cursor.take(b",./:-")?;
        }
    }
    // AM or PM without a time of day means that an hour was misread as the day. Parentheses without an offset may hold
    // the only mention of the zone. Both cases are refused.
    if (half_day.is_some() && clock.is_none()) || (text.contains(&b'(') && offset.is_none()) {
        return None;
    }
    let date = NaiveDate::from_ymd_opt(year? as i32, month?, day?)?;
    LocalTime::new(date, clock.unwrap_or_default().in_half(half_day), offset)
}

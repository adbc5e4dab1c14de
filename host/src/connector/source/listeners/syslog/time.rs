//! Parses the times of RFC 3164 and RFC 5424. Each parser takes the time's text off the front of the input.

use chrono::{DateTime, Datelike, FixedOffset, Months, NaiveDate, NaiveDateTime, Utc};
use weir_core::config::Zone;

use super::scan::{blank, take, take_while};

const MONTHS: [&[u8]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];

/// The zone and the present time, which supply the offset or the year that a time lacks.
#[derive(Clone, Copy)]
pub struct Clock {
    pub zone: Zone,
    pub now: DateTime<Utc>,
}

pub struct Stamp {
    /// The time in epoch milliseconds. `None` if the text is well formed but no such time exists, like the 31st of
    /// April.
    pub instant: Option<i64>,
    pub has_offset: bool,
}

impl Clock {
    /// The time in the latest year in which it is at most a month ahead. `in_year` gives the time in a given year.
    pub fn in_likely_year(self, in_year: impl Fn(i32) -> Option<DateTime<Utc>>) -> Option<DateTime<Utc>> {
        // The 29th of February may be years back.
        let years = (self.now.year() - 8..=self.now.year() + 1).rev();
        years.filter_map(in_year).find(|time| time.checked_sub_months(Months::new(1)).is_some_and(|it| it <= self.now))
    }
}

/// `2003-10-11T22:14:15.003+02:00`, where the fraction and the offset may be left out.
pub fn rfc5424(input: &mut &[u8], clock: Clock) -> Option<Stamp> {
    let (year, month, day) = (number_then(input, 4, b'-')?, number_then(input, 2, b'-')?, number_then(input, 2, b'T')?);
    let (hour, minute, second) = time_of_day(input)?;
    let mut milli = 0;
    if take(input, |byte| byte == b'.').is_some() {
        let fraction = take_while(input, |byte| byte.is_ascii_digit());
        fraction.first()?;
        milli = fraction.iter().chain(b"00").take(3).fold(0, |milli, digit| milli * 10 + u32::from(digit - b'0'));
    }
    let offset = match take(input, |byte| b"Z+-".contains(&byte)) {
        None => None,
        Some(b'Z') => Some(0),
        Some(sign) => {
            let seconds = (number_then(input, 2, b':')? * 3600 + number(input, 2)? * 60) as i32;
            Some(if sign == b'-' { -seconds } else { seconds })
        }
    };
    let instant = || {
        let wall = NaiveDate::from_ymd_opt(year as i32, month, day)?.and_hms_milli_opt(hour, minute, second, milli)?;
        let zone = offset.map_or(Some(clock.zone), |offset| FixedOffset::east_opt(offset).map(Zone::Fixed))?;
        Some(instant(wall, zone)?.timestamp_millis())
    };
    Some(Stamp { instant: instant(), has_offset: offset.is_some() })
}

/// `Oct  1 22:14:15`.
pub fn rfc3164(input: &mut &[u8], clock: Clock) -> Option<Stamp> {
    let name = input.split_off(..3)?;
    (name[0].is_ascii_uppercase() && name[1..].iter().all(u8::is_ascii_lowercase)).then_some(())?;
    blank(input)?;
    blank(input);
    let day = number(input, 2).or_else(|| number(input, 1))?;
    blank(input)?;
    let (hour, minute, second) = time_of_day(input)?;
    let month = MONTHS.iter().position(|month| *month == name);
    let in_year = |year| {
        instant(NaiveDate::from_ymd_opt(year, month? as u32 + 1, day)?.and_hms_opt(hour, minute, second)?, clock.zone)
    };
    Some(Stamp { instant: clock.in_likely_year(in_year).map(|time| time.timestamp_millis()), has_offset: false })
}

/// Converts a local time to an instant. As in Java, a time that occurs twice is the later instant, and a skipped time
/// moves forward.
pub fn instant(wall: NaiveDateTime, zone: Zone) -> Option<DateTime<Utc>> {
    match zone {
        Zone::Fixed(offset) => Some(wall.checked_sub_offset(offset)?.and_utc()),
        Zone::Region(region) => wall.and_local_timezone(region).latest().map(|time| time.to_utc()).or_else(|| {
            let day_before = wall.checked_sub_days(chrono::Days::new(1))?.and_utc();
            Some(wall.checked_sub_offset(zone.offset_at(day_before))?.and_utc())
        }),
    }
}

/// Parses `22:14:15`. A leap second is read as second 59.
fn time_of_day(input: &mut &[u8]) -> Option<(u32, u32, u32)> {
    let (hour, minute, second) = (number_then(input, 2, b':')?, number_then(input, 2, b':')?, number(input, 2)?);
    Some((hour, minute, if second == 60 { 59 } else { second }))
}

fn number_then(input: &mut &[u8], digits: usize, separator: u8) -> Option<u32> {
    let number = number(input, digits)?;
    take(input, |byte| byte == separator).map(|_| number)
}

fn number(input: &mut &[u8], digits: usize) -> Option<u32> {
    let digit = |number: u32, byte: &u8| Some(number * 10 + char::from(*byte).to_digit(10)?);
    let number = input.get(..digits)?.iter().try_fold(0, digit)?;
    *input = &input[digits..];
    Some(number)
}

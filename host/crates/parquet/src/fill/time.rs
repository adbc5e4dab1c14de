//! Reads dates and timestamps with the parsers of the `event-time` guest, and to the microsecond.
//!
//! Unlike that guest, a column takes any date that is written out, since a birthday or an expiry is no broken clock. A
//! number must still be recent, because only its size tells its unit.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveTime};
use serde_json::Value;
use weir_core::config::{Invalid, Zone};
use weir_parse::time::{DAY, Offsets, Pattern, Spelling, Writer, check_auto_number, read_epoch_fast, read_spelling};

use super::number::Decimal;
use super::scalar::{Fit, Misfit};

const UNREADABLE: Misfit = "is not a time that Weir reads. parquet.timeFormat can give its pattern";
const IMPLAUSIBLE: Misfit =
    "is not a recent time in any unit. For a time before 1969 or after 1970, set parquet.timeFormat";
const OUT_OF_RANGE: Misfit = "is outside the years 1 to 9999";

/// The microseconds of the years 1 to 9999.
const YEARS: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
/// The milliseconds that have thirteen digits, from 2001 to 2286. No other way to count time has that many today.
const THIRTEEN_DIGITS: Range<i64> = 1_000_000_000_000..10_000_000_000_000;

/// How times are written. A time that does not follow the format is read as `auto` reads it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TimeFormat {
    #[default]
    Auto,
    /// Holds the power of ten that turns the unit into microseconds.
    Epoch(i64),
    Pattern(String),
}

impl weir_core::config::Value for TimeFormat {
    const KIND: &'static str = "time format";

    fn parse(text: &str) -> Result<Self, Invalid> {
        const HELP: &str = "write auto, epoch-s, epoch-ms, epoch-us, epoch-ns, or a Java pattern such as dd.MM.yyyy";
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "auto" | "iso8601" => Self::Auto,
            "epoch-s" => Self::Epoch(6),
            "epoch-ms" => Self::Epoch(3),
            "epoch-us" => Self::Epoch(0),
            "epoch-ns" => Self::Epoch(-3),
            _ => match Pattern::for_reading(text.trim()).map_err(|error| error.into_parts()) {
                Ok(pattern) if pattern.has_date() => Self::Pattern(text.trim().to_owned()),
                Ok(_) => return Err(Invalid::new(format!("{text:?} reads no date"), HELP)),
                Err((cause, help)) => return Err(Invalid::new(cause, format!("{help}\nOr {HELP}"))),
            },
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimeRules {
    /// The zone of dates, and of times that have no offset.
    pub zone: Zone,
    pub format: TimeFormat,
}

#[derive(Clone)]
struct NamedZone(Zone, String);

impl Offsets for NamedZone {
    fn name(&self) -> &str {
        &self.1
    }

    fn offset_at(&mut self, epoch_seconds: i64) -> i32 {
        DateTime::from_timestamp_secs(epoch_seconds).map_or(0, |time| self.0.offset_at(time).local_minus_utc())
    }
}

pub struct TimeReader {
    zone: NamedZone,
    unit: Option<i64>,
    pattern: Option<Pattern>,
    /// In milliseconds since the epoch.
    pub now: i64,
}

impl TimeReader {
    pub fn new(TimeRules { zone, format }: &TimeRules) -> Self {
        let (unit, pattern) = match format {
            TimeFormat::Auto => (None, None),
            TimeFormat::Epoch(unit) => (Some(*unit), None),
            TimeFormat::Pattern(text) => (None, Pattern::for_reading(text).ok()),
        };
        Self { zone: NamedZone(*zone, zone.to_string()), unit, pattern, now: chrono::Utc::now().timestamp_millis() }
    }

    /// Returns the microseconds since the epoch.
    pub fn timestamp(&mut self, text: &[u8]) -> Result<(i64, Fit), Misfit> {
        Some(self.read(text.trim_ascii())?).filter(|(micros, _)| YEARS.contains(micros)).ok_or(OUT_OF_RANGE)
    }

    /// Returns the days since the epoch, on the calendar of the zone.
    pub fn date(&mut self, text: &[u8]) -> Result<(i64, Fit), Misfit> {
        let (micros, fit) = self.read(text.trim_ascii())?;
        let time = DateTime::from_timestamp_micros(micros).map(|time| self.zone.0.local(time).naive_local());
        let time = time.filter(|time| (1..=9999).contains(&time.year())).ok_or(OUT_OF_RANGE)?;
        Ok((time.date().to_epoch_days().into(), if time.time() == NaiveTime::MIN { fit } else { Fit::Rounded }))
    }

    /// Writes a timestamp as the format has it. `None` if ISO 8601 is the best way to write it.
    pub fn write(&self, micros: i64) -> Option<Value> {
        let millis = micros.div_euclid(1000);
        match (&self.pattern, self.unit) {
            (Some(pattern), _) => Some(Writer::new(pattern.clone()).write(millis, &mut self.zone.clone()).into()),
            (None, Some(unit @ 0..)) => Some(micros.div_euclid(10_i64.pow(unit as u32)).into()),
            (None, Some(_)) => micros.checked_mul(1000).map(Value::from),
            (None, None) => THIRTEEN_DIGITS.contains(&millis).then(|| millis.into()),
        }
    }

    fn read(&mut self, text: &[u8]) -> Result<(i64, Fit), Misfit> {
        let (zone, now) = (&mut self.zone, self.now);
        if let Some(pattern) = &self.pattern
            && let Some(millis) = pattern.read_instant(text, zone, now)
        {
            return Ok(with_fraction(millis, text, |text| pattern.read_instant(text, zone, now)));
        }
        // Epoch milliseconds are by far the commonest spelling.
        if text.len() == 13
            && matches!(self.unit, None | Some(3))
            && let Some(millis) = read_epoch_fast(text, None)
        {
            return Ok((millis * 1000, Fit::Exact));
        }
        // A number in a coarser unit gives a time within a year of the epoch, and so do 0 and -1 for "not set".
        let is_in_unit = |(micros, _): &(i64, Fit)| YEARS.contains(micros) && micros.abs() >= 365 * DAY * 1000;
        if let Some(time) = self.unit.and_then(|unit| in_unit(&Decimal::parse(text)?, unit)).filter(is_in_unit) {
            return Ok(time);
        }
        match read_spelling(text).ok_or(UNREADABLE)? {
            Spelling::Date(date) => {
                Ok(with_fraction(date.instant(zone).ok_or(UNREADABLE)?, text, |text| match read_spelling(text)? {
                    Spelling::Date(date) => date.instant(zone),
                    Spelling::Number(..) => None,
                }))
            }
            Spelling::Number(digits, millis) => {
                let number = Decimal::parse(digits).ok_or(UNREADABLE)?;
                let is_in_millis = number.point() == 13 && THIRTEEN_DIGITS.contains(&millis);
                if !is_in_millis && check_auto_number(millis, self.now).is_err() {
                    return Err(IMPLAUSIBLE);
                }
                let mut readings = [3, 6, 0, -3].into_iter().filter_map(|unit| in_unit(&number, unit));
                readings.find(|(micros, _)| micros / 1000 == millis).ok_or(UNREADABLE)
            }
        }
    }
}

fn in_unit(number: &Decimal, unit: i64) -> Option<(i64, Fit)> {
    let micros = number.scaled(unit)?;
    Some((i64::try_from(micros.value).ok()?, Fit::exact_if(micros.is_exact)))
}

/// Adds the digits that follow the milliseconds in the text, which `read` passes over. The milliseconds are the three
/// digits of which the last, if it is changed, changes the time by one millisecond.
fn with_fraction(millis: i64, text: &[u8], mut read: impl FnMut(&[u8]) -> Option<i64>) -> (i64, Fit) {
    let value =
        |digits: &[u8]| (0..3).fold(0, |sum, at| sum * 10 + digits.get(at).map_or(0, |it| i64::from(it - b'0')));
    let is_likely = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit) && value(digits) == millis.rem_euclid(1000);
    let starts = text.windows(4).enumerate().filter(|(_, digits)| is_likely(digits)).map(|(at, _)| at);
    // The number of tries is bounded, because a text may have any number of zeros.
    let start = starts.take(16).find(|at| {
        let mut changed = text.to_vec();
        changed[at + 2] ^= 1;
        read(&changed).is_some_and(|other| other.abs_diff(millis) == 1)
    });
    let finer = start.and_then(|at| text[at + 3..].split(|byte| !byte.is_ascii_digit()).next()).unwrap_or_default();
    (millis * 1000 + value(finer), Fit::exact_if(finer.iter().skip(3).all(|&digit| digit == b'0')))
}

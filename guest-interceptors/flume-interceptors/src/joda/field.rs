//! The fields of a time. Setting a field changes the other fields as it does in Joda-Time.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Weekday};

#[derive(Clone, Copy)]
pub enum Field {
    Year,
    /// The year that an ISO week belongs to.
    WeekYear,
    Month,
    Week,
    DayOfYear,
    Day,
    /// The day of the week, where Monday is 1.
    Weekday,
    /// The half of the day, where the morning is 1.
    HalfDay,
    /// An hour that counts from `first`, which is 0 or 1, in a cycle of 12 or 24.
    Hour {
        first: u32,
        cycle: u32,
    },
    Minute,
    Second,
    Milli,
}

impl Field {
    /// Returns the field's place in the order in which fields are set.
    pub fn rank(self) -> u8 {
        match self {
            Self::Year | Self::WeekYear => 0,
            Self::Month => 1,
            Self::Week => 2,
            Self::DayOfYear => 3,
            Self::Day => 4,
            Self::Weekday => 5,
            Self::HalfDay => 6,
            Self::Hour { cycle: 24, .. } => 7,
            Self::Hour { .. } => 8,
            Self::Minute => 9,
            Self::Second => 10,
            Self::Milli => 11,
        }
    }

    pub fn implies_a_year(self) -> bool {
        matches!(self, Self::Month | Self::Week | Self::DayOfYear | Self::Day | Self::Weekday)
    }

    /// Sets the field, or returns `None` if the value is out of range. A smaller field that no longer fits, such as the
    /// 31st day in February, is clamped to its greatest value.
    pub fn set(self, time: NaiveDateTime, value: i32) -> Option<NaiveDateTime> {
        // The cast turns a negative number into a large number, which is out of range too.
        let (number, week) = (value as u32, time.iso_week());
        let in_month = |year, month| (1..=time.day()).rev().find_map(|day| NaiveDate::from_ymd_opt(year, month, day));
        let in_week = |year, week| NaiveDate::from_isoywd_opt(year, week, time.weekday());
        let date = match self {
            Self::Year => in_month(value, time.month()),
            Self::WeekYear => in_week(value, week.week()).or_else(|| in_week(value, 52)),
            Self::Month => in_month(time.year(), number),
            Self::Week => in_week(week.year(), number),
            Self::DayOfYear => time.date().with_ordinal(number),
            Self::Day => time.date().with_day(number),
            Self::Weekday => {
                let weekday = Weekday::try_from(u8::try_from(value - 1).ok()?).ok()?;
                NaiveDate::from_isoywd_opt(week.year(), week.week(), weekday)
            }
            Self::HalfDay => return time.with_hour(time.hour() % 12 + (number - 1) * 12),
            Self::Hour { first, cycle } => {
                let hour = time.hour() / cycle * cycle + number % cycle;
                return time.with_hour(hour).filter(|_| (first..first + cycle).contains(&number));
            }
            Self::Minute => return time.with_minute(number),
            Self::Second => return time.with_second(number),
            Self::Milli => return time.with_nanosecond(number * 1_000_000),
        };
        Some(date?.and_time(time.time()))
    }

    /// Rounds `time` down to the start of this field's unit: the year, month, week, day or a smaller unit.
    pub fn floor(self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let (date, clock) = (time.date(), time.time());
        let at = |hour, minute, second| date.and_hms_opt(hour, minute, second);
        let start = match self {
            Self::Year => date.with_ordinal(1),
            Self::WeekYear => NaiveDate::from_isoywd_opt(date.iso_week().year(), 1, Weekday::Mon),
            Self::Month => date.with_day(1),
            Self::Week => date.checked_sub_signed(TimeDelta::days(date.weekday().num_days_from_monday().into())),
            Self::DayOfYear | Self::Day | Self::Weekday => Some(date),
            Self::HalfDay => return at(clock.hour() / 12 * 12, 0, 0),
            Self::Hour { .. } => return at(clock.hour(), 0, 0),
            Self::Minute => return at(clock.hour(), clock.minute(), 0),
            Self::Second => return at(clock.hour(), clock.minute(), clock.second()),
            Self::Milli => return Some(time),
        };
        Some(start?.and_time(NaiveTime::MIN))
    }
}

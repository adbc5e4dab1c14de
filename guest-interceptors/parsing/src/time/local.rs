//! Converts a local date and time to an instant. Around a change of the clocks, the result is the same as in
//! `java.time`.

use chrono::NaiveDate;

use super::DAY;
use super::Offsets;
use super::zone_names::Offset;

/// A date and time as it was written, with its offset if it had one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalTime {
    /// The instant that the date and time would be if they were in UTC.
    wall: i64,
    offset: Option<Offset>,
}

/// A time of day whose fields have not been checked against their ranges.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub milli: u32,
}

impl Clock {
    /// Applies `AM` or `PM` to the hour, if the text had either.
    pub fn in_half(self, is_afternoon: Option<bool>) -> Self {
        match is_afternoon {
            Some(is_afternoon) if self.hour <= 12 => {
                Self { hour: self.hour % 12 + 12 * u32::from(is_afternoon), ..self }
            }
            _ => self,
        }
    }
}

impl LocalTime {
    /// A leap second reads as the second before it, and 24:00 as the start of the next day.
    pub(super) fn new(date: NaiveDate, clock: Clock, offset: Option<Offset>) -> Option<Self> {
        let Clock { hour, minute, second, milli } = clock;
        if hour > 24 || minute > 59 || second > 60 || (hour == 24 && minute + second + milli > 0) {
            return None;
        }
        let since_midnight = ((hour * 60 + minute) * 60 + second.min(59)) * 1000 + milli;
        Some(Self { wall: i64::from(date.to_epoch_days()) * DAY + i64::from(since_midnight), offset })
    }

    /// Returns the instant. The time is taken to be in `zone` unless the time has an offset of its own.
    ///
    /// Where clocks change, the offset from before the change applies, as in `java.time`. So a
    /// time that occurs twice is the first of the two, and a time that is skipped moves forward by
    /// the length of the gap: 02:30 becomes 03:30.
    ///
    /// Returns `None` if the time names its zone by an abbreviation that is unknown, or that is ambiguous in `zone`.
    pub fn instant(self, zone: &mut impl Offsets) -> Option<i64> {
        let wall = self.wall.div_euclid(1000);
        let offset = match self.offset {
            Some(offset) => offset.at(wall, zone)?,
            None => {
                // No offset is as long as a day, so these two lookups lie on either side of any transition that
                // matters.
                let (before, after) = (zone.offset_at(wall - DAY / 1000), zone.offset_at(wall + DAY / 1000));
                let mut holds = |offset: i32| zone.offset_at(wall - i64::from(offset)) == offset;
                if before != after && !holds(before) && holds(after) { after } else { before }
            }
        };
        Some(self.wall - i64::from(offset) * 1000)
    }
}

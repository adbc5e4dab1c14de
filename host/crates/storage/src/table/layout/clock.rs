//! Converts an event's timestamp to the time that its path shows.

use chrono::{DateTime, Datelike, FixedOffset, TimeDelta};
use weir_core::config::Zone;

/// Buckets of `step` seconds, which start again at each minute, hour or day: the `cycle`.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    pub step: i64,
    pub cycle: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub zone: Zone,
    pub rounding: Option<Rounding>,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The event's exact time, which is never rounded.
    pub millis: i64,
    pub shown: DateTime<FixedOffset>,
}

impl Clock {
    /// `None` outside the years 1 to 99999.
    pub fn moment(self, millis: i64) -> Option<Moment> {
        let instant = DateTime::from_timestamp_millis(millis).filter(|time| (1..100_000).contains(&time.year()))?;
        let local = self.zone.local(instant);
        let Some(Rounding { step, cycle }) = self.rounding else { return Some(Moment { millis, shown: local }) };

        let offset = local.offset().local_minus_utc();
        let excess = (instant.timestamp() + i64::from(offset)).rem_euclid(cycle) % step;
        let start = DateTime::from_timestamp(instant.timestamp() - excess, 0)?;
        // If the clocks changed inside the bucket, its start on the wall clock belongs to the earlier offset.
        let shift = offset - self.zone.offset_at(start).local_minus_utc();
        Some(Moment { millis, shown: self.zone.local(start + TimeDelta::seconds(shift.into())) })
    }
}

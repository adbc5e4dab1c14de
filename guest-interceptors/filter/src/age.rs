//! Tests how long ago an event happened, for `minAge` and `maxAge`. An unreadable time is an error, and not a mismatch.

use std::ops::RangeInclusive;

use weir_parse::EventError;
use weir_parse::time::{read_auto, read_duration};
use weir_sdk::{SettingError, Zone, host};

const UNREADABLE: EventError = EventError::Other {
    counter: "time_unreadable",
    reason: "the time is neither an epoch number nor a date, or no working clock would have given it",
};

pub struct Age {
    /// The ages that pass, in milliseconds. A time in the future has a negative age.
    ages: RangeInclusive<i64>,
    zone: Zone,
}

impl Age {
    pub fn new(min: Option<&str>, max: Option<&str>) -> Result<Self, SettingError> {
        let read = |key, text: Option<&str>| text.map(read_duration).transpose().map_err(|error| error.at(key));
        let ages = read("minAge", min)?.unwrap_or(i64::MIN)..=read("maxAge", max)?.unwrap_or(i64::MAX);
        if ages.is_empty() {
            return Err(SettingError::new("minAge", "it is over maxAge, so no event could pass").help("swap the two"));
        }
        Ok(Self { ages, zone: Zone::agent() })
    }

    pub fn admits(&mut self, time: &[u8]) -> Result<bool, EventError> {
        let now = host::now();
        let instant = read_auto(time.trim_ascii(), &mut self.zone, now).map_err(|_| UNREADABLE)?;
        Ok(self.ages.contains(&now.saturating_sub(instant)))
    }
}

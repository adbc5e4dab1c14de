//! Applies `maxPast` and `maxFuture`, so that a broken clock cannot create a table partition far from the present.

use weir_parse::time::read_duration;
use weir_sdk::SettingError;

use crate::cause::Cause;

/// How far before and after now a time may lie, in milliseconds. A time that is exactly at a limit is accepted.
pub struct Window {
    past: i64,
    future: i64,
}

impl Window {
    pub fn new(max_past: &str, max_future: &str) -> Result<Self, SettingError> {
        Ok(Self { past: limit("maxPast", max_past)?, future: limit("maxFuture", max_future)? })
    }

    #[inline]
    pub fn admit(&self, instant: i64, now: i64) -> Result<i64, Cause> {
        match instant.saturating_sub(now) {
            ahead if ahead > self.future => Err(Cause::TooNew),
            ahead if ahead < -self.past => Err(Cause::TooOld),
            _ => Ok(instant),
        }
    }
}

fn limit(key: &str, text: &str) -> Result<i64, SettingError> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(i64::MAX);
    }
    read_duration(text)
        .map_err(|error| error.at(key).help("write a number and a unit, such as 90m, 12h or 30d, or off"))
}

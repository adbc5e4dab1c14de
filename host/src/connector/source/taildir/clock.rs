//! The source's monotonic clock and wall clock.
//!
//! The source reads the time only through this module, so the model test can run on default timers without waiting.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Nanoseconds since the epoch.
pub type Time = u64;

#[cfg(test)]
thread_local! {
    pub static SET: std::cell::Cell<Option<(Instant, SystemTime)>> = const { std::cell::Cell::new(None) };
}

/// The kernel stamps files with a clock that lags the wall clock by up to this much.
pub const TICK: Time = 20_000_000;

pub fn now() -> Instant {
    #[cfg(test)]
    if let Some((now, _)) = SET.get() {
        return now;
    }
    Instant::now()
}

pub fn wall() -> Time {
    #[cfg(test)]
    if let Some((_, wall)) = SET.get() {
        return time(wall);
    }
    time(SystemTime::now())
}

pub fn since(then: Instant) -> Duration {
    now().saturating_duration_since(then)
}

/// How long ago a wall-clock time was, or zero for a time in the future.
pub fn age(time: Time) -> Duration {
    Duration::from_nanos(wall().saturating_sub(time))
}

pub fn time(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(Time::MAX))
}

/// Some file systems round a file's time by this much.
pub const ROUNDING: Time = 2_000_000_000;

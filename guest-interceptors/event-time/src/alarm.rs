//! Logs a warning when most events have no good time, which suggests wrong settings and not a few dirty lines.
//!
//! Each instance logs at most one warning a minute.

use weir_sdk::host::{self, Level};

use crate::cause::{Cause, Explanations};

/// The least time between two warnings, and the period after which the counts are reset, in milliseconds.
const PERIOD: u64 = 60_000;
/// Fewer events are too small a sample for a warning, unless the guest is closing.
const ENOUGH_EVENTS: u64 = 10;

#[derive(Default)]
struct Counts {
    since: Option<i64>,
    events: u64,
    failures: [u64; Cause::ALL.len()],
}

#[derive(Default)]
pub struct Alarm {
    counts: Counts,
    last_warning: Option<i64>,
}

impl Alarm {
    #[inline]
    pub fn note(&mut self, failure: Option<Cause>) {
        self.counts.events += 1;
        if let Some(cause) = failure {
            self.counts.failures[cause as usize] += 1;
        }
    }

    pub fn end_batch(&mut self, explanations: &Explanations) {
        let since = *self.counts.since.get_or_insert(host::now());
        // Resetting the counts keeps many earlier good events from hiding a recent run of bad events.
        if self.counts.events >= ENOUGH_EVENTS && (self.warn_if_due(explanations) || is_a_period_away(since)) {
            self.counts = Counts::default();
        }
    }

    pub fn close(&mut self, explanations: &Explanations) {
        self.warn_if_due(explanations);
    }

    fn warn_if_due(&mut self, explanations: &Explanations) -> bool {
        let Counts { events, failures, .. } = self.counts;
        let failed: u64 = failures.iter().sum();
        if failed * 2 <= events || !self.last_warning.is_none_or(is_a_period_away) {
            return false;
        }
        let commonest = Cause::ALL.into_iter().max_by_key(|&cause| failures[cause as usize]).unwrap_or(Cause::Missing);
        let (count, why) = (failures[commonest as usize], explanations.of(commonest));
        host::log(Level::Warn, &format!("{failed} of the last {events} events have no good time; in {count}, {why}"));
        self.last_warning = Some(host::now());
        true
    }
}

/// Whether a period lies between `time` and now, in either direction, so that a clock that steps back cannot silence
/// the alarm.
fn is_a_period_away(time: i64) -> bool {
    host::now().abs_diff(time) >= PERIOD
}

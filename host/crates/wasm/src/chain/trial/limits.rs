//! Checks a trial's report against the `wasm.trial.*` limits.

use indicatif::HumanCount;

use super::report::TrialReport;
use crate::chain::config::{TRIAL_LIMITS, TrialLimits};

const FAILED: usize = 0;

const MOVED: usize = 3;

impl TrialLimits {
    /// Why the candidate must be refused, if it breaks a limit.
    pub fn violation(&self, report: &TrialReport) -> Option<String> {
        let broken = (0..TRIAL_LIMITS.len()).find(|&limit| self.is_broken(limit, report, report.events))?;
        let ((key, _, _, does), (kind, count)) = (TRIAL_LIMITS[broken], report.limited()[broken]);
        Some(format!(
            "unlike the live guest, it {does} {} of {} events, and {key} is {}%; {}",
            HumanCount(count),
            HumanCount(report.events),
            self.shares[broken],
            report.commonest_cause(&[kind])
        ))
    }

    /// Whether the failures so far would break their limit even as a share of `events` events.
    pub fn has_too_many_failures(&self, report: &TrialReport, events: u64) -> bool {
        self.is_broken(FAILED, report, events)
    }

    /// Whether the events that the candidate does not deliver are within the limits.
    pub fn allow_losses(&self, report: &TrialReport) -> bool {
        (FAILED..MOVED).all(|limit| !self.is_broken(limit, report, report.events))
    }

    fn is_broken(&self, limit: usize, report: &TrialReport, events: u64) -> bool {
        report.limited()[limit].1 as f64 * 100.0 > self.shares[limit] * events as f64
    }
}

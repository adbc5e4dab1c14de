//! How far a candidate may differ from the live guest.

use std::time::Duration;

use indicatif::HumanCount;
use weir_core::config::{Invalid, Section, Value};

use super::Report;

#[derive(Clone, Copy, Debug)]
pub struct TrialLimits {
    /// In percent, in the order of `LIMITS`.
    shares: [f64; 4],
    pub time: Duration,
}

/// Each limit's key, default and meaning, and what a candidate does to break it.
const LIMITS: [(&str, &str, &str, &str); 4] = [
    ("wasm.trial.maxFailed", "0%", "The share of events that only a candidate may fail on.", "fails on"),
    ("wasm.trial.maxRejected", "5%", "The share of events that only a candidate may reject.", "rejects"),
    ("wasm.trial.maxDropped", "5%", "The share of events that only a candidate may drop.", "drops"),
    ("wasm.trial.maxMoved", "5%", "The share of events that a candidate may send to another partition.", "moves"),
];

const FAILED: usize = 0;
const MOVED: usize = 3;

impl TrialLimits {
    pub const NONE: Self = Self { shares: [100.0; 4], time: Duration::MAX };

    pub fn read(keys: &mut Section) -> Self {
        Self {
            shares: LIMITS.map(|(key, default, meaning, _)| keys.or::<Percent>(key, default, meaning).0),
            time: keys.or("wasm.trial.time", "5s", "After this long, a trial takes no more events."),
        }
    }

    pub fn stricter(self, other: Self) -> Self {
        let shares = std::array::from_fn(|index| self.shares[index].min(other.shares[index]));
        Self { shares, time: self.time.min(other.time) }
    }

    /// Why the candidate must be refused.
    pub fn violation(&self, report: &Report) -> Option<String> {
        let broken = (0..LIMITS.len()).find(|&limit| self.is_broken(limit, report, report.events))?;
        let ((key, _, _, does), (kind, count)) = (LIMITS[broken], report.limited()[broken]);
        Some(format!(
            "unlike the live guest, it {does} {} of {} events, and {key} is {}%; {}",
            HumanCount(count),
            HumanCount(report.events),
            self.shares[broken],
            report.commonest_cause(&[kind])
        ))
    }

    /// Whether the failures so far break their limit even as a share of this many events.
    pub fn has_too_many_failures(&self, report: &Report, events: u64) -> bool {
        self.is_broken(FAILED, report, events)
    }

    /// Whether the events that the candidate does not deliver are within the limits.
    pub fn allow_losses(&self, report: &Report) -> bool {
        (FAILED..MOVED).all(|limit| !self.is_broken(limit, report, report.events))
    }

    fn is_broken(&self, limit: usize, report: &Report, events: u64) -> bool {
        report.limited()[limit].1 as f64 * 100.0 > self.shares[limit] * events as f64
    }
}

struct Percent(f64);

impl Value for Percent {
    const KIND: &'static str = "percentage";

    fn parse(text: &str) -> Result<Self, Invalid> {
        // With no sign, 0.5 could be meant as half.
        let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(|it| it.trim().parse().ok());
        let share = number.filter(|number| (0.0..=100.0).contains(number)).map(Self);
        share.ok_or_else(|| Invalid::new(format!("{text:?} is not a percentage"), "write one from 0% to 100%"))
    }
}

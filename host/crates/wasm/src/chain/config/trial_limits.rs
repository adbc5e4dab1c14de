//! The keys under `wasm.trial.`, which say how far a candidate may differ from the live guest.

use std::time::Duration;

use weir_core::config::{Invalid, Section, Value};

#[derive(Clone, Copy, Debug)]
pub struct TrialLimits {
    /// The allowed shares of events, in percent and in the order of `TRIAL_LIMITS`.
    pub shares: [f64; 4],
    pub time: Duration,
}

/// Each limit's key, default and meaning, and what a candidate does to break it.
pub const TRIAL_LIMITS: [(&str, &str, &str, &str); 4] = [
    ("wasm.trial.maxFailed", "0%", "The share of events that only a candidate may fail on.", "fails on"),
    ("wasm.trial.maxRejected", "5%", "The share of events that only a candidate may reject.", "rejects"),
    ("wasm.trial.maxDropped", "5%", "The share of events that only a candidate may drop.", "drops"),
    ("wasm.trial.maxMoved", "5%", "The share of events that a candidate may send to another partition.", "moves"),
];

impl TrialLimits {
    pub const NONE: Self = Self { shares: [100.0; 4], time: Duration::MAX };

    pub fn read(keys: &mut Section) -> Self {
        Self {
            shares: TRIAL_LIMITS.map(|(key, default, meaning, _)| keys.or::<Percent>(key, default, meaning).0),
            time: keys.or("wasm.trial.time", "5s", "After this long, a trial takes no more events."),
        }
    }

    pub fn stricter(self, other: Self) -> Self {
        let shares = std::array::from_fn(|index| self.shares[index].min(other.shares[index]));
        Self { shares, time: self.time.min(other.time) }
    }
}

struct Percent(f64);

impl Value for Percent {
    const KIND: &'static str = "percentage";

    fn parse(text: &str) -> Result<Self, Invalid> {
        // The percent sign is required, because a bare 0.5 could be meant as half.
        let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(|it| it.trim().parse().ok());
        let share = number.filter(|number| (0.0..=100.0).contains(number)).map(Self);
        share.ok_or_else(|| Invalid::new(format!("{text:?} is not a percentage"), "write one from 0% to 100%"))
    }
}

//! The trial that decides a swap. It runs on recent events, and then on copies of live events until it has seen enough.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::event::Batch;

use super::comparison::Trial;
use super::destinations::Destinations;
use super::report::TrialReport;
use super::samples::{Feed, Samples};
use crate::chain::version::{ChainVersion, GuestVersion, have_same_guests};

/// A trial waits for this many events, because a share of fewer says too little.
pub const ENOUGH_EVENTS: u64 = 100;

/// Earlier interceptors may drop most events, so a trial also waits until this many have reached the change.
const ENOUGH_COMPARED: u64 = 20;

pub struct LiveTrial {
    /// The live chain version that the candidate is compared with.
    pub against: ChainVersion,
    trial: Trial,
    recent: Vec<Arc<Batch>>,
    feed: Arc<Feed>,
    /// How many events the trial has been given.
    events: u64,
    spent: Duration,
    /// Whether the candidate differs only in its limits, and so needs no events to pass.
    has_same_guests: bool,
}

pub enum TrialResult {
    Passed,
    /// Too few events have arrived to decide.
    Undecided,
    /// The text names the broken limit and the commonest cause.
    Refused(String),
}

impl LiveTrial {
    pub fn new(against: ChainVersion, samples: &Samples, candidate: &[Arc<GuestVersion>]) -> Self {
        let (trial, has_same_guests) = (Trial::new(&against, candidate), have_same_guests(&against, candidate));
        let (recent, feed) = samples.recent_and_feed();
        Self { against, trial, recent, feed, events: 0, spent: Duration::ZERO, has_same_guests }
    }

    pub fn report(&self) -> &TrialReport {
        &self.trial.report
    }

    /// Compares the events that have arrived since the last call. An error means that a guest does not start.
    pub fn advance(&mut self, destinations: Destinations) -> Result<TrialResult> {
        let mut batches = std::mem::take(&mut self.recent);
        batches.extend(self.feed.waiting().map(Arc::new));
        let (started, limits, spent) = (Instant::now(), self.trial.limits, self.spent);
        self.events += batches.iter().map(|batch| batch.len() as u64).sum::<u64>();
        let all = self.events;
        // Failures are slow, so the trial ends once they break the limit whatever the remaining events do.
        let has_failed = |report: &TrialReport| limits.has_too_many_failures(report, all.max(ENOUGH_EVENTS));
        let is_late = |report: &TrialReport| report.events > 0 && spent + started.elapsed() >= limits.time;
        for batch in &batches {
            self.trial.take(batch, destinations, |report| !has_failed(report) && !is_late(report))?;
        }
        if !batches.is_empty() {
            self.spent += started.elapsed();
        }
        let report = self.report();
        let has_enough = all >= ENOUGH_EVENTS && report.events >= ENOUGH_COMPARED;
        let is_decided = has_enough || has_failed(report) || is_late(report);
        Ok(match limits.violation(report) {
            Some(violation) if is_decided => TrialResult::Refused(violation),
            // A candidate that recovers events passes at once, since the live chain loses events while it waits.
            None if is_decided || self.has_same_guests || report.recovered > 0 => TrialResult::Passed,
            _ => TrialResult::Undecided,
        })
    }
}

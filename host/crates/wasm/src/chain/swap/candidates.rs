//! Changes that are still on trial, because too few events have come by. The live chain goes on meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Error, Result};
use parking_lot::Mutex;

use super::SwapCause;
use crate::chain::stage::Stage;
use crate::chain::trial::{ENOUGH_EVENTS, LiveTrial, TrialResult};
use crate::chain::version::GuestVersion;
use crate::chain::{Chain, ChainVersion, Destinations};

pub enum Change {
    Module(Arc<GuestVersion>, SwapCause),
    /// The interceptors of a reloaded configuration.
    Reload(ChainVersion),
}

pub struct Candidate {
    change: Change,
    trial: Mutex<LiveTrial>,
    /// For the status, which does not wait for the trial.
    events_tried: AtomicU64,
}

impl Chain {
    pub fn has_candidates(&self) -> bool {
        !self.0.candidates.lock().is_empty()
    }

    /// A line for each.
    pub fn describe_candidates(&self) -> Vec<String> {
        let describe = |candidate: &Arc<Candidate>| {
            let what = match &candidate.change {
                Change::Module(version, _) => format!("{} for {}", version.to_saved(), version.stage.name),
                Change::Reload(_) => format!("the new interceptors of {}", self.0.source),
            };
            format!("{what}: tried on {} of {ENOUGH_EVENTS} events", candidate.events_tried.load(Ordering::Relaxed))
        };
        self.0.candidates.lock().iter().map(describe).collect()
    }

    /// Tries the candidates on the events that have come, and swaps in or refuses those that have seen enough.
    /// The error is the refusal of a reload.
    pub fn advance_candidates(&self, destinations: Destinations) -> Result<()> {
        let candidates = self.0.candidates.lock().clone();
        candidates.iter().try_for_each(|candidate| self.advance(candidate, destinations))
    }

    /// A later configuration replaces the one that is on trial, even if it is refused.
    pub fn withdraw_reload(&self) {
        self.withdraw(|candidate| matches!(candidate.change, Change::Reload(_)));
    }

    pub(super) fn keep_on_trial(&self, change: Change, trial: LiveTrial) {
        let events_tried = trial.report().events.into();
        self.0.candidates.lock().push(Arc::new(Candidate { change, trial: trial.into(), events_tried }));
        if let Some(what) = self.describe_candidates().pop() {
            tracing::info!("on trial: {what}. The live guests go on until it has passed on copies of live events");
        }
    }

    /// Returns the module that was on trial for this interceptor, and what brought it.
    pub(super) fn withdraw_module(&self, stage: &Arc<Stage>) -> Option<(Arc<GuestVersion>, SwapCause)> {
        let module = self.module_on_trial(stage);
        self.withdraw(|candidate| candidate.module_for(stage).is_some());
        module
    }

    pub(super) fn module_on_trial(&self, stage: &Arc<Stage>) -> Option<(Arc<GuestVersion>, SwapCause)> {
        self.0.candidates.lock().iter().find_map(|candidate| candidate.module_for(stage))
    }

    fn withdraw(&self, is_meant: impl Fn(&Candidate) -> bool) {
        let withdrawn = Vec::from_iter(self.0.candidates.lock().extract_if(.., |candidate| is_meant(candidate)));
        // Outside the lock, since it closes instances.
        drop(withdrawn);
    }

    fn advance(&self, candidate: &Candidate, destinations: Destinations) -> Result<()> {
        let withdraw = || self.withdraw(|other| std::ptr::eq(other, candidate));
        let versions = match &candidate.change {
            Change::Module(version, _) if self.has(&version.stage) => self.versions_with(version),
            Change::Module(..) => {
                withdraw();
                return Ok(());
            }
            Change::Reload(next) => self.merged_with(next),
        };
        let mut trial = candidate.trial.lock();
        if !Arc::ptr_eq(&trial.against, &self.versions()) {
            *trial = LiveTrial::new(self, &versions);
        }
        let result = trial.advance(destinations);
        candidate.events_tried.store(trial.report().events, Ordering::Relaxed);
        let violation = match result.unwrap_or_else(|error: Error| TrialResult::Refused(format!("{error:#}"))) {
            TrialResult::Undecided => return Ok(()),
            TrialResult::Passed => None,
            TrialResult::Refused(violation) => Some(violation),
        };
        withdraw();
        match (&candidate.change, violation) {
            (Change::Module(version, by), violation) => {
                let swapped = self.conclude(version, *by, violation, trial.report());
                self.record_attempt(&version.stage, &version.to_saved(), *by, swapped.as_ref().err());
            }
            (Change::Reload(next), None) => self.switch_to_reloaded(next, &format!(": {}", trial.report().summary())),
            (Change::Reload(next), Some(violation)) => {
                return Err(self.refuse_reload(next, &violation, trial.report()));
            }
        }
        Ok(())
    }
}

impl Candidate {
    fn module_for(&self, stage: &Arc<Stage>) -> Option<(Arc<GuestVersion>, SwapCause)> {
        match &self.change {
            Change::Module(version, by) if Arc::ptr_eq(&version.stage, stage) => Some((version.clone(), *by)),
            _ => None,
        }
    }
}

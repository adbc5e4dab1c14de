//! Keeps changes on trial until enough events have arrived to decide. The live chain goes on meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Error, Result};
use parking_lot::Mutex;

use super::conclusion::{conclude, record_attempt, refuse_reload, switch_to_reloaded};
use crate::chain::config::Stage;
use crate::chain::live::LiveChain;
use crate::chain::state::SwapCause;
use crate::chain::trial::{Destinations, ENOUGH_EVENTS, LiveTrial, Samples, TrialResult};
use crate::chain::version::{ChainVersion, GuestVersion};

pub enum Change {
    Module(Arc<GuestVersion>, SwapCause),
    /// The interceptors of a reloaded configuration.
    Reload(ChainVersion),
}

/// The changes that are on trial for one chain.
#[derive(Default)]
pub struct Candidates(Mutex<Vec<Arc<Candidate>>>);

struct Candidate {
    change: Change,
    trial: Mutex<LiveTrial>,
    /// A copy of the trial's count, so that `weir status` need not wait for the trial's lock.
    events_tried: AtomicU64,
}

impl Candidates {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// One line for each change on trial.
    pub fn describe(&self, source: &str) -> Vec<String> {
        let describe = |candidate: &Arc<Candidate>| {
            let what = match &candidate.change {
                Change::Module(version, _) => format!("{} for {}", version.to_saved(), version.stage.name),
                Change::Reload(_) => format!("the new interceptors of {source}"),
            };
            format!("{what}: tried on {} of {ENOUGH_EVENTS} events", candidate.events_tried.load(Ordering::Relaxed))
        };
        self.0.lock().iter().map(describe).collect()
    }

    /// Tries the candidates on the events that have arrived, and installs or refuses those that have seen enough. An
    /// error is the refusal of a reload.
    pub fn advance_all(&self, chain: &LiveChain, samples: &Samples, destinations: Destinations) -> Result<()> {
        let candidates = self.0.lock().clone();
        candidates.iter().try_for_each(|candidate| self.advance(chain, samples, candidate, destinations))
    }

    /// Calls off a reload's trial. A later configuration replaces the one on trial, even if the later one is refused.
    pub fn withdraw_reload(&self) {
        self.withdraw(|candidate| matches!(candidate.change, Change::Reload(_)));
    }

    pub fn keep_on_trial(&self, source: &str, change: Change, trial: LiveTrial) {
        let events_tried = trial.report().events.into();
        self.0.lock().push(Arc::new(Candidate { change, trial: trial.into(), events_tried }));
        if let Some(what) = self.describe(source).pop() {
            tracing::info!("on trial: {what}. The live guests go on until it has passed on copies of live events");
        }
    }

    /// Calls off the trial of a module for `stage`. Returns that module, and what caused its swap.
    pub fn withdraw_module(&self, stage: &Arc<Stage>) -> Option<(Arc<GuestVersion>, SwapCause)> {
        let module = self.module_on_trial(stage);
        self.withdraw(|candidate| candidate.module_for(stage).is_some());
        module
    }

    pub fn module_on_trial(&self, stage: &Arc<Stage>) -> Option<(Arc<GuestVersion>, SwapCause)> {
        self.0.lock().iter().find_map(|candidate| candidate.module_for(stage))
    }

    fn withdraw(&self, is_meant: impl Fn(&Candidate) -> bool) {
        let withdrawn = Vec::from_iter(self.0.lock().extract_if(.., |candidate| is_meant(candidate)));
        // The candidates are dropped outside the lock, because dropping them closes instances.
        drop(withdrawn);
    }

    fn advance(
        &self,
        chain: &LiveChain,
        samples: &Samples,
        candidate: &Candidate,
        destinations: Destinations,
    ) -> Result<()> {
        let withdraw = || self.withdraw(|other| std::ptr::eq(other, candidate));
        let versions = match &candidate.change {
            Change::Module(version, _) if chain.has(&version.stage) => chain.versions_with(version),
            Change::Module(..) => {
                withdraw();
                return Ok(());
            }
            Change::Reload(next) => chain.merged_with(next),
        };
        let mut trial = candidate.trial.lock();
        if !Arc::ptr_eq(&trial.against, &chain.versions()) {
            *trial = LiveTrial::new(chain.versions(), samples, &versions);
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
                let swapped = conclude(chain, version, *by, violation, trial.report());
                record_attempt(chain, &version.stage, &version.to_saved(), *by, swapped.as_ref().err());
            }
            (Change::Reload(next), None) => switch_to_reloaded(chain, next, &format!(": {}", trial.report().summary())),
            (Change::Reload(next), Some(violation)) => {
                return Err(refuse_reload(chain, next, &violation, trial.report()));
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

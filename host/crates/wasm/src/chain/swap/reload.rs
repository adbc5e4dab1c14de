//! Takes over the interceptors of a reloaded configuration. Those whose keys are the same stay as they are.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Error, Result, anyhow};

use super::candidates::Change;
use super::saved::RefusedChain;
use crate::chain::trial::{LiveTrial, TrialResult};
use crate::chain::version::GuestVersion;
use crate::chain::{Chain, ChainVersion, Destinations, Report};

/// The interceptors of a reload that no trial has refused.
pub struct Successor {
    versions: ChainVersion,
    trial: Option<LiveTrial>,
    is_undecided: bool,
}

impl Chain {
    pub fn differs_from(&self, next: &Self) -> bool {
        let (versions, next) = (self.versions(), next.versions());
        versions.len() != next.len()
            || versions.iter().zip(&*next).any(|(one, other)| !one.stage.is_same_as(&other.stage))
    }

    /// Gives `next` its trial, if it is to have one, and changes nothing that runs.
    pub fn try_reloaded(&self, next: &Self, trial: Option<Destinations>) -> Result<Successor> {
        let versions = next.versions();
        let Some(destinations) = trial else { return Ok(Successor { versions, trial: None, is_undecided: false }) };
        let mut trial = LiveTrial::new(self, &self.merged_with(&versions));
        match trial.advance(destinations).with_context(|| format!("the new interceptors of {}", self.0.source))? {
            TrialResult::Refused(violation) => Err(self.refuse_reload(&versions, &violation, trial.report())),
            result => {
                Ok(Successor { versions, trial: Some(trial), is_undecided: matches!(result, TrialResult::Undecided) })
            }
        }
    }

    /// False if the successor stays on trial for now.
    pub fn take_over(&self, Successor { versions, trial, is_undecided }: Successor) -> bool {
        match trial {
            Some(trial) if is_undecided => self.keep_on_trial(Change::Reload(versions), trial),
            Some(trial) => self.switch_to_reloaded(&versions, &format!(": {}", trial.report().summary())),
            None => self.switch_to_reloaded(&versions, ", with no trial"),
        }
        !is_undecided
    }

    /// It is recorded, so that a restart does not let the same interceptors in.
    pub(super) fn refuse_reload(&self, next: &[Arc<GuestVersion>], violation: &str, report: &Report) -> Error {
        let _installing = self.0.installing.lock();
        *self.0.refused.lock() = Some(RefusedChain::new(next, violation));
        self.save();
        anyhow!(
            "the new interceptors of {}: {violation} ({})\n  \
             help: if this is meant, raise that key, or use weir reload --force",
            self.0.source,
            report.summary()
        )
    }

    /// `remark` ends the line in the log.
    pub(super) fn switch_to_reloaded(&self, next: &[Arc<GuestVersion>], remark: &str) {
        self.0.refused.lock().take();
        self.replace_interceptors(next);
        tracing::info!("{}: swapped to the interceptors of the configuration{remark}", self.0.source);
    }

    pub(super) fn replace_interceptors(&self, next: &[Arc<GuestVersion>]) {
        let old = self.versions();
        let is_new = |version: &&Arc<GuestVersion>| !old.iter().any(|it| it.stage.is_same_as(&version.stage));
        let busiest = old.iter().map(|it| it.stats.most_workers.load(Ordering::Relaxed)).max().unwrap_or(1);
        next.iter().filter(is_new).for_each(|version| version.warm_up(busiest));

        let _installing = self.0.installing.lock();
        let versions = self.merged_with(next);
        versions.iter().filter(is_new).for_each(|version| version.remember());
        self.set_versions(versions.clone());
        for gone in old.iter().filter(|old| versions.iter().all(|it| it.stage.name != old.stage.name)) {
            gone.stage.loader.state.as_ref().inspect(|state| state.forget(&gone.stage.name));
        }
    }

    pub(super) fn merged_with(&self, next: &[Arc<GuestVersion>]) -> ChainVersion {
        let versions = self.versions();
        next.iter().map(|new| unchanged_in(&versions, new)).collect()
    }
}

/// The version in `lineup` whose interceptor has the same keys as `new`, or else `new`.
pub(super) fn unchanged_in(versions: &[Arc<GuestVersion>], new: &Arc<GuestVersion>) -> Arc<GuestVersion> {
    versions.iter().find(|it| it.stage.is_same_as(&new.stage)).unwrap_or(new).clone()
}

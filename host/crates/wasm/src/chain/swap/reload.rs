//! Takes over the interceptors of a reloaded configuration. Those whose keys are the same stay as they are.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Error, Result, anyhow};

use super::candidates::Change;
use super::saved::RefusedChain;
use crate::chain::trial::{Finding, LiveTrial};
use crate::chain::version::Version;
use crate::chain::{Chain, Destinations, Lineup, Report};

/// The interceptors of a reload that no trial has refused.
pub struct Successor {
    lineup: Lineup,
    trial: Option<LiveTrial>,
    is_undecided: bool,
}

impl Chain {
    pub fn differs_from(&self, next: &Self) -> bool {
        let (lineup, next) = (self.lineup(), next.lineup());
        lineup.len() != next.len() || lineup.iter().zip(&*next).any(|(one, other)| !one.stage.is_same_as(&other.stage))
    }

    /// Gives `next` its trial, if it is to have one, and changes nothing that runs.
    pub fn try_reloaded(&self, next: &Self, trial: Option<Destinations>) -> Result<Successor> {
        let lineup = next.lineup();
        let Some(destinations) = trial else { return Ok(Successor { lineup, trial: None, is_undecided: false }) };
        let mut trial = LiveTrial::new(self, &self.merged_with(&lineup));
        match trial.advance(destinations).with_context(|| format!("the new interceptors of {}", self.0.source))? {
            Finding::Refused(breach) => Err(self.refuse_reload(&lineup, &breach, trial.report())),
            finding => {
                Ok(Successor { lineup, trial: Some(trial), is_undecided: matches!(finding, Finding::Undecided) })
            }
        }
    }

    /// False if the successor stays on trial for now.
    pub fn take_over(&self, Successor { lineup, trial, is_undecided }: Successor) -> bool {
        match trial {
            Some(trial) if is_undecided => self.keep_on_trial(Change::Reload(lineup), trial),
            Some(trial) => self.go_over_to(&lineup, &format!(": {}", trial.report().summary())),
            None => self.go_over_to(&lineup, ", with no trial"),
        }
        !is_undecided
    }

    /// It is recorded, so that a restart does not let the same interceptors in.
    pub(super) fn refuse_reload(&self, next: &[Arc<Version>], breach: &str, report: &Report) -> Error {
        let _installing = self.0.installing.lock();
        *self.0.refused.lock() = Some(RefusedChain::new(next, breach));
        self.save();
        anyhow!(
            "the new interceptors of {}: {breach} ({})\n  \
             help: if this is meant, raise that key, or use weir reload --force",
            self.0.source,
            report.summary()
        )
    }

    /// `remark` ends the line in the log.
    pub(super) fn go_over_to(&self, next: &[Arc<Version>], remark: &str) {
        self.0.refused.lock().take();
        self.replace_interceptors(next);
        tracing::info!("{}: swapped to the interceptors of the configuration{remark}", self.0.source);
    }

    pub(super) fn replace_interceptors(&self, next: &[Arc<Version>]) {
        let old = self.lineup();
        let is_new = |version: &&Arc<Version>| !old.iter().any(|it| it.stage.is_same_as(&version.stage));
        let busiest = old.iter().map(|it| it.record.most_workers.load(Ordering::Relaxed)).max().unwrap_or(1);
        next.iter().filter(is_new).for_each(|version| version.warm_up(busiest));

        let _installing = self.0.installing.lock();
        let lineup = self.merged_with(next);
        lineup.iter().filter(is_new).for_each(|version| version.remember());
        self.set_lineup(lineup.clone());
        for gone in old.iter().filter(|old| lineup.iter().all(|it| it.stage.name != old.stage.name)) {
            gone.stage.loader.shelf.as_ref().inspect(|shelf| shelf.forget(&gone.stage.name));
        }
    }

    pub(super) fn merged_with(&self, next: &[Arc<Version>]) -> Lineup {
        let lineup = self.lineup();
        next.iter().map(|new| unchanged_in(&lineup, new)).collect()
    }
}

/// The version in `lineup` whose interceptor has the same keys as `new`, or else `new`.
pub(super) fn unchanged_in(lineup: &[Arc<Version>], new: &Arc<Version>) -> Arc<Version> {
    lineup.iter().find(|it| it.stage.is_same_as(&new.stage)).unwrap_or(new).clone()
}

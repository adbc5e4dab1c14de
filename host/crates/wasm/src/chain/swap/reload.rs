//! Swaps in the interceptors of a reloaded configuration. An interceptor with unchanged keys keeps its live guest.

use anyhow::{Context, Result};

use super::candidates::Change;
use super::conclusion::{refuse_reload, switch_to_reloaded};
use super::swapper::Swapper;
use crate::chain::trial::{Destinations, LiveTrial, TrialResult};
use crate::chain::version::ChainVersion;

/// The interceptors of a reload that no trial has refused.
pub struct Successor {
    versions: ChainVersion,
    trial: Option<LiveTrial>,
    is_undecided: bool,
}

impl Swapper<'_> {
    /// Gives the reloaded `versions` their trial, if there is to be one. Nothing that runs is changed.
    pub fn try_reloaded(&self, versions: ChainVersion, trial: Option<Destinations>) -> Result<Successor> {
        let Some(destinations) = trial else { return Ok(Successor { versions, trial: None, is_undecided: false }) };
        let mut trial = LiveTrial::new(self.chain.versions(), self.samples, &self.chain.merged_with(&versions));
        match trial.advance(destinations).with_context(|| format!("the new interceptors of {}", self.chain.source))? {
            TrialResult::Refused(violation) => Err(refuse_reload(self.chain, &versions, &violation, trial.report())),
            result => {
                Ok(Successor { versions, trial: Some(trial), is_undecided: matches!(result, TrialResult::Undecided) })
            }
        }
    }

    /// Makes the successor live. Returns false if the successor stays on trial for now.
    pub fn take_over(&self, Successor { versions, trial, is_undecided }: Successor) -> bool {
        match trial {
            Some(trial) if is_undecided => {
                self.candidates.keep_on_trial(&self.chain.source, Change::Reload(versions), trial)
            }
            Some(trial) => switch_to_reloaded(self.chain, &versions, &format!(": {}", trial.report().summary())),
            None => switch_to_reloaded(self.chain, &versions, ", with no trial"),
        }
        !is_undecided
    }
}

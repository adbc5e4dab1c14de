//! Installs or refuses a change once its trial is over, and records the decision for the next start.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};

use crate::chain::config::Stage;
use crate::chain::live::LiveChain;
use crate::chain::state::{RefusedChain, SavedGuest, SwapCause};
use crate::chain::trial::TrialReport;
use crate::chain::version::GuestVersion;

const TRIAL_HELP: &str = "see examples with weir shadow. If this is meant, raise that key, or use weir swap --force";

/// Installs or refuses a version whose trial is over.
pub fn conclude(
    chain: &LiveChain,
    version: &Arc<GuestVersion>,
    by: SwapCause,
    violation: Option<String>,
    report: &TrialReport,
) -> Result<(), String> {
    if let Some(violation) = violation {
        version.stage.journal.lock().refuse(&version.to_saved(), violation.clone());
        return Err(format!("{violation} ({})\n  help: {TRIAL_HELP}", report.summary()));
    }
    chain.install(version, by, &format!(": {}", report.summary())).map_err(|error| note_refusal(version, &error))
}

/// Saves the journal after an attempted swap, so that the same changed file is not tried again.
pub fn record_attempt(chain: &LiveChain, stage: &Stage, offered: &SavedGuest, by: SwapCause, refusal: Option<&String>) {
    chain.amend(stage, |journal| {
        if by == SwapCause::File {
            journal.configured_digest.clone_from(&offered.digest);
        }
    });
    if let Some(reason) = refusal {
        tracing::warn!("{}: refused {offered}, and the live guest goes on: {reason}", stage.name);
    }
}

/// Makes the interceptors of a reload live. `remark` is appended to the log line.
pub fn switch_to_reloaded(chain: &LiveChain, next: &[Arc<GuestVersion>], remark: &str) {
    chain.refused.lock().take();
    chain.replace_interceptors(next);
    tracing::info!("{}: swapped to the interceptors of the configuration{remark}", chain.source);
}

/// Saves the refusal of a reload, so that a restart does not let the same interceptors in.
pub fn refuse_reload(chain: &LiveChain, next: &[Arc<GuestVersion>], violation: &str, report: &TrialReport) -> Error {
    let _installing = chain.installing.lock();
    *chain.refused.lock() = Some(RefusedChain::new(next, violation));
    chain.save();
    anyhow!(
        "the new interceptors of {}: {violation} ({})\n  \
         help: if this is meant, raise that key, or use weir reload --force",
        chain.source,
        report.summary()
    )
}

/// Notes the error in the journal without saving the journal, and returns the error's text.
pub fn note_refusal(version: &GuestVersion, error: &anyhow::Error) -> String {
    let (SavedGuest { module, digest, .. }, reason) = (version.to_saved(), format!("{error:#}"));
    version.stage.journal.lock().note_refusal(&module, &digest, reason.clone());
    reason
}

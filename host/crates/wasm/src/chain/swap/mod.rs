//! Changes a chain while events flow. All the slow work is done on the caller's thread, never the flow's.
//!
//! A swap is in the journal before it is in the lineup. The caller runs one change at a time; only a revert, which
//! comes from the flow, can happen meanwhile.

mod candidates;
mod journal;
mod keeping;
mod probation;
mod protection;
mod reload;
mod restart;
mod saved;
mod shadow;
mod state;
mod status;
mod vitals;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

pub use candidates::Candidate;
pub use journal::{Journal, SavedGuest, SwapCause};
pub use protection::Unprotected;
pub use reload::Successor;
pub use restart::Baseline;
pub use saved::RefusedChain;
pub use state::{StateFolder, forget_saved_chains};
pub use status::GuestStatus;
pub use watch::{Reach, Watch};

use super::origin::{ModuleFile, ModuleOrigin};
use super::stage::Stage;
use super::trial::{LiveTrial, TrialResult};
use super::version::GuestVersion;
use super::{Chain, ChainVersion, Destinations, Report};
use candidates::Change;

const TRIAL_HELP: &str = "see examples with weir shadow. If this is meant, raise that key, or use weir swap --force";

/// What came of offering a module to an interceptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub interceptor: String,
    pub module: String,
    pub digest: String,
    /// Whether the module is now the one that runs.
    pub live: bool,
    /// Too few events have come by. The module goes live by itself once it has passed on enough.
    pub on_trial: bool,
    /// Why it is not fit to, with the way out.
    pub refusal: Option<String>,
    pub trial: Option<Report>,
}

impl Chain {
    /// `module` is a built-in guest's name, an absolute path or a URL. With no `trial`, the swap is forced.
    pub fn swap(&self, interceptor: &str, module: &str, trial: Option<Destinations>) -> Result<Outcome> {
        let stage = self.stage(interceptor)?;
        Ok(self.attempt_swap(&stage, read_argument(&stage, module)?, SwapCause::Command, trial))
    }

    /// It has no trial: the guest has run before, and the operator may be in a hurry.
    pub fn rollback(&self, interceptor: &str) -> Result<Outcome> {
        let stage = self.stage(interceptor)?;
        let Journal { live, earlier, .. } = stage.journal.lock().clone();
        let running = |saved_guest: &SavedGuest| Outcome {
            live: true,
            ..Outcome::of(&stage, &saved_guest.module, &saved_guest.digest)
        };
        // The last swap has not happened yet, so the guest before it is the live one.
        if let Some(((candidate, by), live)) = self.withdraw_module(&stage).zip(live) {
            self.record_attempt(&stage, &candidate.to_saved(), by, None);
            tracing::info!("{interceptor}: a rollback has called off the trial of {}", candidate.to_saved());
            return Ok(running(&live));
        }
        let earlier = earlier.with_context(|| match stage.keys.is_protective {
            true => format!(
                "{interceptor} is protective, and has no earlier guest that ran under its present keys\n  \
                 help: to hide less, change the configuration"
            ),
            false => format!("{interceptor} has no earlier guest to go back to\n  help: name a module with weir swap"),
        })?;
        let version = GuestVersion::from_saved(&stage, &earlier).map_err(|load_error| anyhow!(load_error.explain()))?;
        self.install_untried(&version, SwapCause::Rollback, "")?;
        Ok(running(&earlier))
    }

    fn attempt_swap(
        &self,
        stage: &Arc<Stage>,
        file: ModuleFile,
        by: SwapCause,
        trial: Option<Destinations>,
    ) -> Outcome {
        let mut outcome = Outcome::of(stage, &file.name, &file.digest);
        let offered = SavedGuest {
            module: file.name.clone(),
            digest: file.digest.clone(),
            settings: stage.settings_for(&file.name),
        };
        if let Some((overtaken, by)) = self.withdraw_module(stage) {
            self.record_attempt(stage, &overtaken.to_saved(), by, None);
        }
        outcome.refusal = self.load_try_and_install(stage, file, by, trial, &mut outcome).err();
        // Only once the trial is over, or a crash during it would pass for a refusal.
        if !outcome.on_trial {
            self.record_attempt(stage, &offered, by, outcome.refusal.as_ref());
        }
        outcome
    }

    /// Saves the journal, which then knows that this module has been dealt with.
    fn record_attempt(&self, stage: &Stage, offered: &SavedGuest, by: SwapCause, refusal: Option<&String>) {
        self.amend(stage, |journal| {
            if by == SwapCause::File {
                journal.configured_digest.clone_from(&offered.digest);
            }
        });
        if let Some(reason) = refusal {
            tracing::warn!("{}: refused {offered}, and the live guest goes on: {reason}", stage.name);
        }
    }

    /// The error is the reason for the refusal, which the journal in memory then has too.
    fn load_try_and_install(
        &self,
        stage: &Arc<Stage>,
        file: ModuleFile,
        by: SwapCause,
        trial: Option<Destinations>,
        outcome: &mut Outcome,
    ) -> Result<(), String> {
        let (past, settings) = (stage.journal.lock().clone(), stage.settings_for(&file.name));
        let is_it = |saved_guest: &SavedGuest| saved_guest.is(&outcome.digest, &settings);
        if let Some(live) = past.live.clone().filter(is_it) {
            let mut journal = stage.journal.lock();
            journal.go_live(SavedGuest { module: file.name, ..live }, by);
            (journal.last_refusal, outcome.live) = (None, true);
            return Ok(());
        }
        let is_allowed = if by == SwapCause::File { past.check_not_refused(&file.digest) } else { Ok(()) };
        let version =
            is_allowed.and_then(|()| GuestVersion::from_file(stage, file)).map_err(|load_error| load_error.explain());
        let version = version
            .inspect_err(|it| stage.journal.lock().note_refusal(&outcome.module, &outcome.digest, it.clone()))?;
        // Putting the earlier file back is how a fleet rolls back, which the guest that it flees must not prevent.
        let came_by_file = past.history.last().is_some_and(|swap| swap.by == SwapCause::File);
        let is_rollback = by == SwapCause::File && came_by_file && past.earlier.as_ref().is_some_and(is_it);
        if let Some(destinations) = trial.filter(|_| !is_rollback) {
            return self.try_and_install(&version, by, destinations, outcome);
        }
        self.install_untried(&version, by, ", with no trial").map_err(|error| note_refusal(&version, &error))?;
        outcome.live = true;
        Ok(())
    }

    fn try_and_install(
        &self,
        version: &Arc<GuestVersion>,
        by: SwapCause,
        destinations: Destinations,
        outcome: &mut Outcome,
    ) -> Result<(), String> {
        let mut trial = LiveTrial::new(self, &self.versions_with(version));
        let result = trial.advance(destinations).map_err(|error| note_refusal(version, &error))?;
        outcome.trial = Some(trial.report().clone());
        let violation = match result {
            TrialResult::Undecided => {
                self.keep_on_trial(Change::Module(version.clone(), by), trial);
                outcome.on_trial = true;
                return Ok(());
            }
            TrialResult::Passed => None,
            TrialResult::Refused(violation) => Some(violation),
        };
        self.conclude(version, by, violation, trial.report())?;
        outcome.live = true;
        Ok(())
    }

    /// Installs or refuses a version whose trial is over.
    fn conclude(
        &self,
        version: &Arc<GuestVersion>,
        by: SwapCause,
        violation: Option<String>,
        report: &Report,
    ) -> Result<(), String> {
        if let Some(violation) = violation {
            version.stage.journal.lock().refuse(&version.to_saved(), violation.clone());
            return Err(format!("{violation} ({})\n  help: {TRIAL_HELP}", report.summary()));
        }
        self.install(version, by, &format!(": {}", report.summary())).map_err(|error| note_refusal(version, &error))
    }

    /// What needs no trial needs no start check either.
    fn install_untried(&self, version: &Arc<GuestVersion>, by: SwapCause, remark: &str) -> Result<()> {
        let order = self.interceptors();
        self.amend_baseline(|baseline| protection::inserted(baseline.to_vec(), &order, version.clone()));
        self.install(version, by, remark)
    }

    /// `remark` ends the line in the log.
    fn install(&self, version: &Arc<GuestVersion>, by: SwapCause, remark: &str) -> Result<()> {
        let stage = &version.stage;
        version.warm_up(stage.stats.most_workers.load(Ordering::Relaxed));
        let _installing = self.0.installing.lock();
        let mut journal = stage.journal.lock().clone();
        journal.go_live(version.to_saved(), by);
        if by == SwapCause::File {
            journal.configured_digest = version.guest.module.digest().to_owned();
        }
        version.save(&journal).context("the swap would not outlast a restart")?;
        *stage.journal.lock() = journal;
        self.set_versions(self.versions_with(version));
        tracing::info!("{}: swapped to {} by {by}{remark}", stage.name, version.to_saved());
        Ok(())
    }

    fn stage(&self, interceptor: &str) -> Result<Arc<Stage>> {
        let found = self.versions().iter().find(|it| it.stage.name == interceptor).map(|it| it.stage.clone());
        found.with_context(|| format!("the agent no longer has the interceptor {interceptor}"))
    }

    fn has(&self, stage: &Arc<Stage>) -> bool {
        self.versions().iter().any(|version| Arc::ptr_eq(&version.stage, stage))
    }

    fn versions_with(&self, version: &Arc<GuestVersion>) -> ChainVersion {
        let pick =
            |live: &Arc<GuestVersion>| if Arc::ptr_eq(&live.stage, &version.stage) { version } else { live }.clone();
        self.versions().iter().map(pick).collect()
    }

    /// The caller holds `installing`.
    fn set_versions(&self, versions: ChainVersion) {
        let old = std::mem::replace(&mut *self.0.versions.lock(), versions);
        // Outside the lock, since it may close instances.
        drop(old);
        self.save();
    }
}

impl Outcome {
    fn of(stage: &Stage, module: &str, digest: &str) -> Self {
        let [interceptor, module, digest] = [&stage.name, module, digest].map(str::to_owned);
        Self { interceptor, module, digest, live: false, on_trial: false, refusal: None, trial: None }
    }
}

/// Notes the error in the journal in memory, and returns its text.
fn note_refusal(version: &GuestVersion, error: &anyhow::Error) -> String {
    let (SavedGuest { module, digest, .. }, reason) = (version.to_saved(), format!("{error:#}"));
    version.stage.journal.lock().note_refusal(&module, &digest, reason.clone());
    reason
}

fn read_argument(stage: &Stage, module: &str) -> Result<ModuleFile> {
    Ok(stage.read(&ModuleOrigin::of_argument(module, &stage.loader)?)?)
}

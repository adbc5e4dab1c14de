//! Swaps the module of one interceptor: loads the module, gives it a trial, and installs or refuses it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::candidates::{Candidates, Change};
use super::conclusion::{conclude, note_refusal, record_attempt};
use super::outcome::SwapOutcome;
use crate::chain::config::{ModuleOrigin, Stage};
use crate::chain::live::LiveChain;
use crate::chain::state::{Journal, ModuleFile, SavedGuest, SwapCause};
use crate::chain::trial::{Destinations, LiveTrial, Samples, TrialResult};
use crate::chain::version::{GuestVersion, LoadError};

/// The parts of a chain that a change with a trial works on.
pub struct Swapper<'a> {
    pub chain: &'a LiveChain,
    pub samples: &'a Samples,
    pub candidates: &'a Candidates,
}

impl Swapper<'_> {
    pub fn swap(&self, interceptor: &str, module: &str, trial: Option<Destinations>) -> Result<SwapOutcome> {
        let stage = self.chain.stage(interceptor)?;
        Ok(self.attempt_swap(&stage, read_argument(&stage, module)?, SwapCause::Command, trial))
    }

    /// A rollback has no trial, because the earlier guest has run before and the operator may be in a hurry.
    pub fn rollback(&self, interceptor: &str) -> Result<SwapOutcome> {
        let stage = self.chain.stage(interceptor)?;
        let Journal { live, earlier, .. } = stage.journal.lock().clone();
        let running = |saved_guest: &SavedGuest| SwapOutcome {
            live: true,
            ..SwapOutcome::of(&stage, &saved_guest.module, &saved_guest.digest)
        };
        // A swap that is still on trial has not happened yet, so calling it off is the whole rollback.
        if let Some(((candidate, by), live)) = self.candidates.withdraw_module(&stage).zip(live) {
            record_attempt(self.chain, &stage, &candidate.to_saved(), by, None);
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
        self.chain.install_untried(&version, SwapCause::Rollback, "")?;
        Ok(running(&earlier))
    }

    pub(super) fn attempt_swap(
        &self,
        stage: &Arc<Stage>,
        file: ModuleFile,
        by: SwapCause,
        trial: Option<Destinations>,
    ) -> SwapOutcome {
        let mut outcome = SwapOutcome::of(stage, &file.name, &file.digest);
        let offered = SavedGuest {
            module: file.name.clone(),
            digest: file.digest.clone(),
            settings: stage.settings_for(&file.name),
        };
        if let Some((overtaken, by)) = self.candidates.withdraw_module(stage) {
            record_attempt(self.chain, stage, &overtaken.to_saved(), by, None);
        }
        outcome.refusal = self.load_try_and_install(stage, file, by, trial, &mut outcome).err();
        // The attempt is recorded only after the trial, or a crash during the trial would look like a refusal.
        if !outcome.on_trial {
            record_attempt(self.chain, stage, &offered, by, outcome.refusal.as_ref());
        }
        outcome
    }

    /// An error is the reason for the refusal. The journal has the reason too, but is not saved here.
    fn load_try_and_install(
        &self,
        stage: &Arc<Stage>,
        file: ModuleFile,
        by: SwapCause,
        trial: Option<Destinations>,
        outcome: &mut SwapOutcome,
    ) -> Result<(), String> {
        let (past, settings) = (stage.journal.lock().clone(), stage.settings_for(&file.name));
        let is_it = |saved_guest: &SavedGuest| saved_guest.is(&outcome.digest, &settings);
        if let Some(live) = past.live.clone().filter(is_it) {
            let mut journal = stage.journal.lock();
            journal.go_live(SavedGuest { module: file.name, ..live }, by);
            (journal.last_refusal, outcome.live) = (None, true);
            return Ok(());
        }
        let is_allowed = if by == SwapCause::File {
            past.check_not_refused(&file.digest).map_err(LoadError::of_type)
        } else {
            Ok(())
        };
        let version =
            is_allowed.and_then(|()| GuestVersion::from_file(stage, file)).map_err(|load_error| load_error.explain());
        let version = version
            .inspect_err(|it| stage.journal.lock().note_refusal(&outcome.module, &outcome.digest, it.clone()))?;
        // A fleet rolls back by putting the earlier file back. A trial against the bad guest must not prevent that.
        let came_by_file = past.history.last().is_some_and(|swap| swap.by == SwapCause::File);
        let is_rollback = by == SwapCause::File && came_by_file && past.earlier.as_ref().is_some_and(is_it);
        if let Some(destinations) = trial.filter(|_| !is_rollback) {
            return self.try_and_install(&version, by, destinations, outcome);
        }
        self.chain.install_untried(&version, by, ", with no trial").map_err(|error| note_refusal(&version, &error))?;
        outcome.live = true;
        Ok(())
    }

    pub(super) fn try_and_install(
        &self,
        version: &Arc<GuestVersion>,
        by: SwapCause,
        destinations: Destinations,
        outcome: &mut SwapOutcome,
    ) -> Result<(), String> {
        let mut trial = LiveTrial::new(self.chain.versions(), self.samples, &self.chain.versions_with(version));
        let result = trial.advance(destinations).map_err(|error| note_refusal(version, &error))?;
        outcome.trial = Some(trial.report().clone());
        let violation = match result {
            TrialResult::Undecided => {
                self.candidates.keep_on_trial(&self.chain.source, Change::Module(version.clone(), by), trial);
                outcome.on_trial = true;
                return Ok(());
            }
            TrialResult::Passed => None,
            TrialResult::Refused(violation) => Some(violation),
        };
        conclude(self.chain, version, by, violation, trial.report())?;
        outcome.live = true;
        Ok(())
    }
}

pub(super) fn read_argument(stage: &Stage, module: &str) -> Result<ModuleFile> {
    Ok(stage.read(&ModuleOrigin::of_argument(module, &stage.loader)?)?)
}

//! Changes a chain while events flow. All the slow work is done on the caller's thread, never the flow's.
//!
//! A swap is in the journal before it is in the lineup. The caller runs one change at a time; only a revert, which
//! comes from the flow, can happen meanwhile.

mod journal;
mod keeping;
mod probation;
mod reload;
mod shadow;
mod shelf;
mod status;
mod vitals;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

pub use journal::{Cause, Journal, Kept};
pub use shelf::Shelf;
pub use status::GuestStatus;
pub use watch::{Reach, Watch};

use super::origin::{ModuleFile, ModuleOrigin};
use super::stage::Stage;
use super::trial::Trial;
use super::version::Version;
use super::{Chain, Destinations, Lineup, Report};

const TRIAL_HELP: &str = "see examples with weir shadow. If this is meant, raise that key, or use weir swap --force";

/// What came of offering a module to an interceptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub interceptor: String,
    pub module: String,
    pub digest: String,
    /// Whether the module is now the one that runs.
    pub live: bool,
    /// Why it is not fit to, with the way out.
    pub refusal: Option<String>,
    pub trial: Option<Report>,
}

impl Chain {
    /// `module` is a built-in guest's name, an absolute path or a URL. With no `trial`, the swap is forced.
    pub fn swap(&self, interceptor: &str, module: &str, trial: Option<Destinations>) -> Result<Outcome> {
        let stage = self.stage(interceptor)?;
        Ok(self.offer(&stage, read_argument(&stage, module)?, Cause::Command, trial))
    }

    /// It has no trial: the guest has run before, and the operator may be in a hurry.
    pub fn rollback(&self, interceptor: &str) -> Result<Outcome> {
        let stage = self.stage(interceptor)?;
        let earlier = stage.journal.lock().earlier.clone();
        let earlier = earlier.with_context(|| {
            format!("{interceptor} has no earlier guest to go back to\n  help: name a module with weir swap")
        })?;
        let version = Version::of_kept(&stage, &earlier).map_err(|unfit| anyhow!(unfit.explain()))?;
        self.install(&version, Cause::Rollback, "")?;
        Ok(Outcome { live: true, ..Outcome::of(&stage, &earlier.module, &earlier.digest) })
    }

    fn offer(&self, stage: &Arc<Stage>, file: ModuleFile, by: Cause, trial: Option<Destinations>) -> Outcome {
        let mut outcome = Outcome::of(stage, &file.name, &file.digest);
        let digest = file.digest.clone();
        let swapped = self.load_try_and_install(stage, file, by, trial, &mut outcome);
        // Only now, or a crash during the trial would pass for a refusal.
        self.amend(stage, |journal| {
            if by == Cause::File {
                journal.offered.clone_from(&digest);
            }
        });
        if let Err(reason) = &swapped {
            let (name, module) = (&stage.name, &outcome.module);
            tracing::warn!("{name}: refused {module} ({digest:.12}), and the live guest goes on: {reason}");
        }
        Outcome { live: swapped.is_ok(), refusal: swapped.err(), ..outcome }
    }

    /// The error is the reason for the refusal, which the journal in memory then has too.
    fn load_try_and_install(
        &self,
        stage: &Arc<Stage>,
        file: ModuleFile,
        by: Cause,
        trial: Option<Destinations>,
        outcome: &mut Outcome,
    ) -> Result<(), String> {
        let complain = |reason: String| {
            stage.journal.lock().complain(&outcome.module, &outcome.digest, reason.clone());
            reason
        };
        let (past, settings) = (stage.journal.lock().clone(), stage.settings_for(&file));
        let is_it = |kept: &Kept| kept.is(&outcome.digest, &settings);
        if let Some(live) = past.live.clone().filter(is_it) {
            let mut journal = stage.journal.lock();
            journal.go_live(Kept { module: file.name, ..live }, by);
            journal.complaint = None;
            return Ok(());
        }
        let is_allowed = if by == Cause::File { past.check_not_refused(&file.digest) } else { Ok(()) };
        let version = is_allowed.and_then(|()| Version::of_file(stage, file)).map_err(|it| complain(it.explain()))?;
        let Some(destinations) = trial else {
            return self.install(&version, by, ", with no trial").map_err(|error| complain(format!("{error:#}")));
        };
        let tried = self.try_out(&self.lineup_with(&version), destinations);
        let (report, breach) = tried.map_err(|error| complain(format!("{error:#}")))?;
        let summary = report.summary();
        outcome.trial = Some(report);
        // Putting the earlier file back is how a fleet rolls back, which the guest that it flees must not prevent.
        let came_by_file = past.history.last().is_some_and(|swap| swap.by == Cause::File);
        let is_rollback = by == Cause::File && came_by_file && past.earlier.as_ref().is_some_and(is_it);
        if let Some(breach) = breach.filter(|_| !is_rollback) {
            stage.journal.lock().refuse(&version.kept(), breach.clone());
            return Err(format!("{breach} ({summary})\n  help: {TRIAL_HELP}"));
        }
        self.install(&version, by, &format!(": {summary}")).map_err(|error| complain(format!("{error:#}")))
    }

    /// Tries a lineup on the recent batches. Returns the report, and the limit that it breaks.
    fn try_out(&self, candidate: &[Arc<Version>], destinations: Destinations) -> Result<(Report, Option<String>)> {
        let (samples, mut trial) = (self.0.samples.recent(), Trial::new(&self.lineup(), candidate, destinations));
        let (started, limits, all) = (Instant::now(), trial.limits, samples.iter().map(|it| it.len() as u64).sum());
        // Failures are slow, and once there are too many for all the events, more of them say nothing.
        let is_lost = |report: &Report| report.failed > 0 && limits.breach(report, all).is_some();
        for batch in samples {
            trial.take(&batch, |report| !is_lost(report) && (report.events == 0 || started.elapsed() < limits.time))?;
        }
        let breach = limits.breach(&trial.report, trial.report.events);
        Ok((trial.report, breach))
    }

    /// `remark` ends the line in the log.
    fn install(&self, version: &Arc<Version>, by: Cause, remark: &str) -> Result<()> {
        let stage = &version.stage;
        version.warm_up(stage.record.most_workers.load(Ordering::Relaxed));
        let _installing = self.0.installing.lock();
        let mut journal = stage.journal.lock().clone();
        journal.go_live(version.kept(), by);
        if by == Cause::File {
            journal.offered = version.guest.module.digest().to_owned();
        }
        version.save(&journal).context("the swap would not outlast a restart")?;
        *stage.journal.lock() = journal;
        self.set_lineup(self.lineup_with(version));
        tracing::info!("{}: swapped to {} by {by}{remark}", stage.name, version.kept());
        Ok(())
    }

    fn stage(&self, interceptor: &str) -> Result<Arc<Stage>> {
        let found = self.lineup().iter().find(|it| it.stage.name == interceptor).map(|it| it.stage.clone());
        found.with_context(|| format!("the agent no longer has the interceptor {interceptor}"))
    }

    fn has(&self, stage: &Arc<Stage>) -> bool {
        self.lineup().iter().any(|version| Arc::ptr_eq(&version.stage, stage))
    }

    fn lineup_with(&self, version: &Arc<Version>) -> Lineup {
        let pick = |live: &Arc<Version>| if Arc::ptr_eq(&live.stage, &version.stage) { version } else { live }.clone();
        self.lineup().iter().map(pick).collect()
    }

    fn set_lineup(&self, lineup: Lineup) {
        let old = std::mem::replace(&mut *self.0.lineup.lock(), lineup);
        // Outside the lock, since it may close instances.
        drop(old);
    }
}

impl Outcome {
    fn of(stage: &Stage, module: &str, digest: &str) -> Self {
        let [interceptor, module, digest] = [&stage.name, module, digest].map(str::to_owned);
        Self { interceptor, module, digest, live: false, refusal: None, trial: None }
    }
}

fn read_argument(stage: &Stage, module: &str) -> Result<ModuleFile> {
    Ok(stage.read(&ModuleOrigin::of_argument(module, &stage.loader)?)?)
}

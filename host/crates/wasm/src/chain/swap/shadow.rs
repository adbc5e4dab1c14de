//! Runs `weir shadow`: a trial on copies of live batches, which lasts as long as the operator likes.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::conclusion::record_attempt;
use super::outcome::SwapOutcome;
use super::swapper::{Swapper, read_argument};
use crate::chain::state::SwapCause;
use crate::chain::trial::{Destinations, ENOUGH_EVENTS, Trial};
use crate::chain::version::{ChainVersion, GuestVersion};

const TICK: Duration = Duration::from_millis(100);

/// A shadow run sleeps this many times as long as it works, which leaves the cores to the flow.
const IDLE_FACTOR: u32 = 4;

/// A shadow run may work this long without sleeping, so that it sees the whole of a burst of small batches.
const BURST: Duration = Duration::from_millis(100);

/// A shadow run that has ended.
pub struct ShadowRun {
    pub outcome: SwapOutcome,
    candidate: Arc<GuestVersion>,
    /// The chain version that the candidate was compared with.
    versions: ChainVersion,
}

impl Swapper<'_> {
    /// `goes_on` is called several times a second. Its first call comes once batches are being copied.
    pub fn shadow(
        &self,
        interceptor: &str,
        module: &str,
        destinations: Destinations,
        mut goes_on: impl FnMut(&SwapOutcome) -> bool,
    ) -> Result<ShadowRun> {
        let stage = self.chain.stage(interceptor)?;
        let file = read_argument(&stage, module)?;
        let mut outcome = SwapOutcome::of(&stage, &file.name, &file.digest);
        let candidate = GuestVersion::from_file(&stage, file).map_err(|load_error| anyhow!(load_error.explain()))?;
        let versions = self.chain.versions();
        let mut trial = Trial::new(&versions, &self.chain.versions_with(&candidate));
        let limits = trial.limits;
        let (feed, mut left, mut idle_until) = (self.samples.recent_and_feed().1, 0, Instant::now());
        loop {
            trial.report.skipped = feed.skipped() + left;
            outcome.refusal = limits.violation(&trial.report);
            outcome.trial = Some(trial.report.clone());
            if !goes_on(&outcome) {
                return Ok(ShadowRun { outcome, candidate, versions });
            }
            let debt = idle_until.saturating_duration_since(Instant::now() + BURST * IDLE_FACTOR);
            if !debt.is_zero() {
                thread::sleep(debt.min(TICK));
            } else if let Some(batch) = feed.next(TICK) {
                let started = Instant::now();
                left += trial.take(&batch, destinations, |_| started.elapsed() < limits.time)? as u64;
                idle_until = idle_until.max(started) + started.elapsed() * (IDLE_FACTOR + 1);
            }
        }
    }

    /// Swaps in the exact module that was shadowed, if the module passed. With `trial`, a shadow run that saw too few
    /// events is followed by an ordinary trial.
    pub fn promote(
        &self,
        ShadowRun { outcome, candidate, versions }: ShadowRun,
        trial: Option<Destinations>,
    ) -> Result<SwapOutcome> {
        let report = outcome.trial.clone().unwrap_or_default();
        if let Some(violation) = &outcome.refusal {
            return Ok(self.refuse_promotion(&candidate, violation.clone(), outcome));
        }
        ensure!(
            report.events > 0,
            "no event came by, so nothing is known of the module\n  help: shadow it for longer, or use weir swap"
        );
        ensure!(
            Arc::ptr_eq(&versions, &self.chain.versions()),
            "the interceptors changed during the shadow run, so its result no longer holds\n  help: run it again"
        );
        self.candidates.withdraw_module(&candidate.stage);
        if let Some(destinations) = trial.filter(|_| report.events < ENOUGH_EVENTS) {
            let mut outcome = outcome;
            outcome.refusal = self.try_and_install(&candidate, SwapCause::Command, destinations, &mut outcome).err();
            record_attempt(
                self.chain,
                &candidate.stage,
                &candidate.to_saved(),
                SwapCause::Command,
                outcome.refusal.as_ref(),
            );
            return Ok(outcome);
        }
        self.chain.install(&candidate, SwapCause::Command, &format!(", after a shadow run: {}", report.summary()))?;
        Ok(SwapOutcome { live: true, ..outcome })
    }

    fn refuse_promotion(&self, candidate: &GuestVersion, violation: String, outcome: SwapOutcome) -> SwapOutcome {
        let stage = &candidate.stage;
        tracing::warn!("{}: refused {} after a shadow run: {violation}", stage.name, candidate.to_saved());
        if self.chain.has(stage) {
            self.chain.amend(stage, |journal| journal.refuse(&candidate.to_saved(), violation));
        }
        outcome
    }
}

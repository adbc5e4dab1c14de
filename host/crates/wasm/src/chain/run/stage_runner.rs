//! Runs one guest version in a flow, and decides what its failures mean: a few bad events, a reason to stop or pause
//! the flow, or a swap to revert.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_core::event::Batch;
use weir_core::metrics::Volume;
use weir_core::sequencer::{SequenceNumber, Sequencer};

use super::failure_score::FailureScore;
use crate::chain::config::{OnFailure, Policy};
use crate::chain::live::LiveChain;
use crate::chain::pool::{FailedEvent, Passed, Work, WorkerPool};
use crate::chain::version::GuestVersion;
use crate::sandbox::{Failure, FailureKind};

/// Finding an event that a guest loops on takes two whole timeouts, so one timeout counts as this many failures.
const FAILURES_PER_TIMEOUT: u64 = 50;

/// What every stage needs to know about the batch that is passing.
#[derive(Clone, Copy)]
pub struct BatchContext<'a> {
    pub chain: &'a LiveChain,
    pub stop: Option<&'a AtomicBool>,
    pub sequence_number: SequenceNumber,
    /// Whether the source has just read the batch. Only such events can pause the flow or revert a guest.
    pub is_live: bool,
}

pub struct StageRunner {
    pool: WorkerPool,
    /// The first sequence number that this runner gets.
    first: SequenceNumber,
    /// Failures are counted in the stream's order, so that the result does not depend on how threads interleave. A
    /// guest with state does all its work inside the sequencer.
    sequencer: Sequencer,
    scores: Mutex<FailureScores>,
    /// The guest from before the last swap, and a pool of its shadow instances. Both are loaded at the first failure.
    earlier: OnceLock<Option<(Arc<GuestVersion>, WorkerPool)>>,
    /// After a revert, runs the earlier guest on the batches that were already admitted to this runner.
    fallback: OnceLock<Box<StageRunner>>,
}

#[derive(Default)]
struct FailureScores {
    failures: FailureScore,
    timeouts: FailureScore,
    /// Counts the failures on events that the earlier guest handles.
    regressions: FailureScore,
}

struct EventFailure {
    successes_before: usize,
    /// The event's stream and offset.
    position: (String, u64),
    failure: Failure,
    is_regression: bool,
}

enum FailureAction {
    Continue,
    Revert,
    Stop,
    Pause,
}

impl StageRunner {
    pub fn new(version: Arc<GuestVersion>, first: SequenceNumber) -> Self {
        let (earlier, fallback) = (OnceLock::new(), OnceLock::new());
        Self {
            pool: WorkerPool::new(version),
            first,
            sequencer: Sequencer::default(),
            scores: Mutex::default(),
            earlier,
            fallback,
        }
    }

    pub fn version(&self) -> &Arc<GuestVersion> {
        &self.pool.version
    }

    /// Replaces the batches in `passed` with what the guest makes of them.
    pub fn pass(&self, context: BatchContext, passed: &mut Passed) -> Result<()> {
        let done = self.version().is_stateless.then(|| self.work(context, &passed.batches)).transpose()?;
        let turn = SequenceNumber(context.sequence_number.0 - self.first.0);
        let (pool, work) = self.sequencer.pass(turn, || self.resolve(context, &passed.batches, done))??;
        let traffic = &self.version().stats.metrics.traffic;
        let (dropped, rejected) = (passed.dropped, passed.dead_letters.len());
        passed.batches.iter().for_each(|batch| traffic.came_in(Volume::of(batch)));
        pool.apply(work, passed);
        passed.batches.iter().for_each(|batch| traffic.went_out(Volume::of(batch)));
        traffic.dropped.add(passed.dropped - dropped);
        traffic.rejected.add((passed.dead_letters.len() - rejected) as u64);
        Ok(())
    }

    pub fn cancel(&self) {
        self.pool.cancel();
        self.sequencer.cancel();
        self.fallback.get().inspect(|fallback| fallback.cancel());
    }

    /// Acts on the batch's failures, in stream order. Returns the work to apply, and the pool that did the work. `done`
    /// is the work of a stateless guest, which ran before its turn.
    fn resolve(
        &self,
        context: BatchContext,
        batches: &[Batch],
        done: Option<(Work, Vec<EventFailure>)>,
    ) -> Result<(&WorkerPool, Work)> {
        if let Some(fallback) = self.fallback.get() {
            return fallback.resolve(context, batches, None);
        }
        let (work, event_failures) = done.map_or_else(|| self.work(context, batches), Ok)?;
        let mut scores = self.scores.lock();
        for event_failure in &event_failures {
            let action = scores.add(event_failure, self.policy(), context);
            if let (FailureAction::Revert, Some((earlier, _))) = (&action, self.earlier.get().and_then(Option::as_ref))
            {
                context.chain.revert(self.version(), earlier, &event_failure.failure);
                let fallback =
                    self.fallback.get_or_init(|| Box::new(Self::new(earlier.clone(), context.sequence_number)));
                return fallback.resolve(context, batches, None);
            }
            if context.is_live || matches!(action, FailureAction::Stop) {
                self.enforce(&action, event_failure)?;
            }
        }
        scores.succeed(work.successes);
        event_failures.first().inspect(|event_failure| self.warn(event_failure));
        Ok((&self.pool, work))
    }

    fn work(&self, context: BatchContext, batches: &[Batch]) -> Result<(Work, Vec<EventFailure>)> {
        if !batches.is_empty() {
            self.version().first_event_at.get_or_init(Instant::now);
        }
        let (mut event_failures, mut scores) = (Vec::new(), FailureScores::default());
        let (mut timeouts, mut is_given_up) = (0, false);
        let work =
            self.pool.work(context.sequence_number, batches, |FailedEvent { event, failure, successes_before }| {
                timeouts += u32::from(failure.cause == FailureKind::Timeout);
                is_given_up = timeouts > 1 && self.is_unwanted(context);
                let letter = event.refuse(0, "", String::new());
                let is_regression = context.is_live && self.earlier_guest_handles(event);
                let position = (letter.stream, letter.offset);
                let event_failure =
                    EventFailure { successes_before, position, failure: failure.clone(), is_regression };
                let goes_on = matches!(scores.add(&event_failure, self.policy(), context), FailureAction::Continue)
                    && !is_given_up;
                event_failures.push(event_failure);
                // Earlier batches can only raise the scores, so once this batch alone breaks a limit, the rest is
                // skipped.
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        // After a revert, the fallback runner takes the batch.
        if is_given_up && self.fallback.get().is_none() {
            bail!("{}: gave up a batch on which the guest keeps running out of time", self.version().stage.name);
        }
        Ok((work, event_failures))
    }

    /// Whether a swap or a stop is waiting for this batch.
    fn is_unwanted(&self, BatchContext { chain, stop, .. }: BatchContext) -> bool {
        !chain.runs(self.version()) || stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// Tries the event on the earlier guest. An event that breaks both guests is no reason to revert.
    fn earlier_guest_handles(&self, event: &Batch) -> bool {
        let Some(saved_guest) = self.version().revert_target() else { return false };
        let load = || GuestVersion::from_saved(&self.version().stage, &saved_guest).ok();
        let earlier = self.earlier.get_or_init(|| load().map(|it| (it.clone(), WorkerPool::new(it.shadow_copy()))));
        earlier.as_ref().is_some_and(|(_, shadow_copy)| {
            let work =
                shadow_copy.work(SequenceNumber::default(), std::slice::from_ref(event), |_| ControlFlow::Break(()));
            work.is_ok_and(|work| work.successes == 1)
        })
    }

    fn enforce(&self, action: &FailureAction, EventFailure { position, failure, .. }: &EventFailure) -> Result<()> {
        let (name, (stream, offset)) = (&self.version().stage.name, position);
        let (stream, failure) = (stream.escape_debug(), failure.with_backtrace());
        if matches!(action, FailureAction::Stop) {
            bail!(
                "{name}: stopped at the event at offset {offset} of {stream}: {failure}\n  \
                 help: swap in a fixed guest, or set wasm.onFailure = reject to send such events to the dead letters"
            );
        }
        // A rewind resets the scores, because events that are read again would otherwise count twice. The pause
        // therefore holds for as long as the same event fails, or each retry would let as many failures through again.
        let mut paused_at = self.version().paused_at.lock();
        if matches!(action, FailureAction::Pause) || paused_at.as_ref() == Some(position) {
            *paused_at = Some(position.clone());
            bail!(
                "{name}: paused at offset {offset} of {stream}, because the guest fails on nearly every event: \
                 {failure}\n  \
                 help: swap in a fixed guest, or correct its settings; or raise wasm.maxFailures from {} to send more \
                 such events to the dead letters",
                self.policy().max_failures
            );
        }
        Ok(())
    }

    fn warn(&self, EventFailure { position: (stream, offset), failure, .. }: &EventFailure) {
        let (name, stream) = (&self.version().stage.name, stream.escape_debug());
        let is_passed = self.policy().on_failure == OnFailure::Pass;
        let consequence = if is_passed { "passes unchanged" } else { "goes to the dead letters" };
        if self.version().stats.warning.is_due() {
            tracing::warn!("{name}: the event at offset {offset} of {stream} {consequence}: {failure}");
        }
    }

    fn policy(&self) -> Policy {
        self.version().stage.keys.policy
    }
}

impl FailureScores {
    fn succeed(&mut self, events: usize) {
        self.failures.succeed(events);
        self.timeouts.succeed(events);
        self.regressions.succeed(events);
    }

    fn add(&mut self, event_failure: &EventFailure, policy: Policy, context: BatchContext) -> FailureAction {
        self.succeed(event_failure.successes_before);
        let action = match policy.on_failure {
            OnFailure::Stop => FailureAction::Stop,
            OnFailure::Reject if context.is_live && self.is_too_many(&event_failure.failure, policy) => {
                FailureAction::Pause
            }
            OnFailure::Reject | OnFailure::Pass => FailureAction::Continue,
        };
        let would_halt = !matches!(action, FailureAction::Continue);
        let is_reverted = event_failure.is_regression && (self.regressions.fail() >= policy.revert_after || would_halt);
        if is_reverted { FailureAction::Revert } else { action }
    }

    fn is_too_many(&mut self, failure: &Failure, Policy { max_failures, .. }: Policy) -> bool {
        let timeouts = if failure.cause == FailureKind::Timeout { self.timeouts.fail() } else { 0 };
        self.failures.fail() > max_failures || timeouts > max_failures.div_ceil(FAILURES_PER_TIMEOUT)
    }
}

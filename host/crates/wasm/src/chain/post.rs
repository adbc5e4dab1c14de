//! A version at work. It decides what the events that its guest fails on mean: a few bad events, a reason to stop,
//! or a swap to undo.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_core::event::Batch;
use weir_core::metrics::Volume;
use weir_core::sequencer::{SequenceNumber, Sequencer};

use super::crew::{Crew, Poison, Work};
use super::keys::{OnFailure, Policy};
use super::streak::Streak;
use super::version::Version;
use super::{Chain, Passed};
use crate::sandbox::{Cause, Failure};

/// Finding an event that a guest loops on takes two whole timeouts, so far fewer of those are borne.
const FAILURES_PER_TIMEOUT: u64 = 50;

/// One batch's way through the chain.
#[derive(Clone, Copy)]
pub struct Passage<'a> {
    pub chain: &'a Chain,
    pub stop: Option<&'a AtomicBool>,
    pub sequence_number: SequenceNumber,
    /// Only live events say whether a guest fails on nearly everything.
    pub is_live: bool,
}

pub struct Post {
    crew: Crew,
    /// The first ticket that comes here.
    first: SequenceNumber,
    /// Failures are judged in the stream's order, so that the verdict does not depend on how the lanes interleave.
    /// A guest with state does all its work in here.
    sequencer: Sequencer,
    streaks: Mutex<Streaks>,
    /// The guest before the last swap, and its understudy. They are loaded at the first failure.
    earlier: OnceLock<Option<(Arc<Version>, Crew)>>,
    /// After a revert, it takes the batches that were already on their way here.
    relief: OnceLock<Box<Post>>,
}

#[derive(Default)]
struct Streaks {
    failures: Streak,
    timeouts: Streak,
    /// Failures on events that the earlier guest handles.
    regressions: Streak,
}

struct Culprit {
    successes_before: usize,
    /// The event's stream and offset.
    position: (String, u64),
    failure: Failure,
    is_regression: bool,
}

enum Verdict {
    GoOn,
    Revert,
    Stop,
    Pause,
}

impl Post {
    pub fn new(version: Arc<Version>, first: SequenceNumber) -> Self {
        let (earlier, relief) = (OnceLock::new(), OnceLock::new());
        Self {
            crew: Crew::new(version),
            first,
            sequencer: Sequencer::default(),
            streaks: Mutex::default(),
            earlier,
            relief,
        }
    }

    pub fn version(&self) -> &Arc<Version> {
        &self.crew.version
    }

    /// Replaces the batches in `passed` with what the guest makes of them.
    pub fn pass(&self, passage: Passage, passed: &mut Passed) -> Result<()> {
        let done = self.version().is_stateless.then(|| self.work(passage, &passed.batches)).transpose()?;
        let turn = SequenceNumber(passage.sequence_number.0 - self.first.0);
        let (crew, work) = self.sequencer.pass(turn, || self.settle(passage, &passed.batches, done))??;
        let traffic = &self.version().record.meter.traffic;
        let (dropped, rejected) = (passed.dropped, passed.dead_letters.len());
        passed.batches.iter().for_each(|batch| traffic.came_in(Volume::of(batch)));
        crew.apply(work, passed);
        passed.batches.iter().for_each(|batch| traffic.went_out(Volume::of(batch)));
        traffic.dropped.add(passed.dropped - dropped);
        traffic.rejected.add((passed.dead_letters.len() - rejected) as u64);
        Ok(())
    }

    pub fn cancel(&self) {
        self.crew.cancel();
        self.sequencer.cancel();
        self.relief.get().inspect(|relief| relief.cancel());
    }

    /// Returns the work that counts, and who did it.
    fn settle(&self, passage: Passage, batches: &[Batch], done: Option<(Work, Vec<Culprit>)>) -> Result<(&Crew, Work)> {
        if let Some(relief) = self.relief.get() {
            return relief.settle(passage, batches, None);
        }
        let (work, culprits) = done.map_or_else(|| self.work(passage, batches), Ok)?;
        let mut streaks = self.streaks.lock();
        for culprit in &culprits {
            let verdict = streaks.add(culprit, self.policy(), passage);
            if let (Verdict::Revert, Some((earlier, _))) = (&verdict, self.earlier.get().and_then(Option::as_ref)) {
                passage.chain.revert(self.version(), earlier, &culprit.failure);
                let relief = self.relief.get_or_init(|| Box::new(Self::new(earlier.clone(), passage.sequence_number)));
                return relief.settle(passage, batches, None);
            }
            if passage.is_live || matches!(verdict, Verdict::Stop) {
                self.enforce(&verdict, culprit)?;
            }
        }
        streaks.succeed(work.successes);
        culprits.first().inspect(|culprit| self.warn(culprit));
        Ok((&self.crew, work))
    }

    fn work(&self, passage: Passage, batches: &[Batch]) -> Result<(Work, Vec<Culprit>)> {
        if !batches.is_empty() {
            self.version().debut.get_or_init(Instant::now);
        }
        let (mut culprits, mut streaks) = (Vec::new(), Streaks::default());
        let (mut timeouts, mut is_given_up) = (0, false);
        let work =
            self.crew.work(passage.sequence_number, batches, |Poison { event, failure, successes_before }| {
                timeouts += u32::from(failure.cause == Cause::Timeout);
                is_given_up = timeouts > 1 && self.is_unwanted(passage);
                let letter = event.refuse(0, "", String::new());
                let is_regression = passage.is_live && self.earlier_guest_handles(event);
                let position = (letter.stream, letter.offset);
                let culprit = Culprit { successes_before, position, failure: failure.clone(), is_regression };
                let goes_on = matches!(streaks.add(&culprit, self.policy(), passage), Verdict::GoOn) && !is_given_up;
                culprits.push(culprit);
                // Earlier batches can only lengthen a streak, so the rest of this one need not be tried.
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        // After a revert, the relief takes the batch.
        if is_given_up && self.relief.get().is_none() {
            bail!("{}: gave up a batch on which the guest keeps running out of time", self.version().stage.name);
        }
        Ok((work, culprits))
    }

    /// Whether a swap or a stop is waiting for this batch.
    fn is_unwanted(&self, Passage { chain, stop, .. }: Passage) -> bool {
        !chain.runs(self.version()) || stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// Events that break both guests are no reason to go back.
    fn earlier_guest_handles(&self, event: &Batch) -> bool {
        let Some(kept) = self.version().fallback() else { return false };
        let load = || Version::of_kept(&self.version().stage, &kept).ok();
        let earlier = self.earlier.get_or_init(|| load().map(|it| (it.clone(), Crew::new(it.understudy()))));
        earlier.as_ref().is_some_and(|(_, understudy)| {
            let work =
                understudy.work(SequenceNumber::default(), std::slice::from_ref(event), |_| ControlFlow::Break(()));
            work.is_ok_and(|work| work.successes == 1)
        })
    }

    fn enforce(&self, verdict: &Verdict, Culprit { position, failure, .. }: &Culprit) -> Result<()> {
        let (name, (stream, offset)) = (&self.version().stage.name, position);
        let (stream, failure) = (stream.escape_debug(), failure.with_backtrace());
        if matches!(verdict, Verdict::Stop) {
            bail!(
                "{name}: stopped at the event at offset {offset} of {stream}: {failure}\n  \
                 help: swap in a fixed guest, or set wasm.onFailure = reject to send such events to the dead letters"
            );
        }
        // A rewind starts the streak afresh, or events that are read again would count twice. So that each
        // retry does not let as many through again, the pause holds for as long as the same event fails.
        let mut paused_at = self.version().paused_at.lock();
        if matches!(verdict, Verdict::Pause) || paused_at.as_ref() == Some(position) {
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

    fn warn(&self, Culprit { position: (stream, offset), failure, .. }: &Culprit) {
        let (name, stream) = (&self.version().stage.name, stream.escape_debug());
        let is_passed = self.policy().on_failure == OnFailure::Pass;
        let fate = if is_passed { "passes unchanged" } else { "goes to the dead letters" };
        if self.version().record.warning.is_due() {
            tracing::warn!("{name}: the event at offset {offset} of {stream} {fate}: {failure}");
        }
    }

    fn policy(&self) -> Policy {
        self.version().stage.keys.policy
    }
}

impl Streaks {
    fn succeed(&mut self, events: usize) {
        self.failures.succeed(events);
        self.timeouts.succeed(events);
        self.regressions.succeed(events);
    }

    fn add(&mut self, culprit: &Culprit, policy: Policy, passage: Passage) -> Verdict {
        self.succeed(culprit.successes_before);
        let verdict = match policy.on_failure {
            OnFailure::Stop => Verdict::Stop,
            OnFailure::Reject if passage.is_live && self.is_too_many(&culprit.failure, policy) => Verdict::Pause,
            OnFailure::Reject | OnFailure::Pass => Verdict::GoOn,
        };
        let would_halt = !matches!(verdict, Verdict::GoOn);
        let is_reverted = culprit.is_regression && (self.regressions.fail() >= policy.revert_after || would_halt);
        if is_reverted { Verdict::Revert } else { verdict }
    }

    fn is_too_many(&mut self, failure: &Failure, Policy { max_failures, .. }: Policy) -> bool {
        let timeouts = if failure.cause == Cause::Timeout { self.timeouts.fail() } else { 0 };
        self.failures.fail() > max_failures || timeouts > max_failures.div_ceil(FAILURES_PER_TIMEOUT)
    }
}

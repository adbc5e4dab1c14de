//! Runs batches through the workers of one guest version.
//!
//! The input is not changed until the [`Work`] is applied, so after a revert the earlier guest can be given the same
//! input without a copy.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_core::event::Batch;
use weir_core::sequencer::{Cancelled, SequenceNumber};

use super::passed::Passed;
use super::worker::{Attempt, Worker};
use crate::chain::config::OnFailure;
use crate::chain::version::GuestVersion;
use crate::sandbox::{Changes, Failure, estimated_size};

/// Even when earlier events have used up a batch's `wasm.maxOutput`, an event may double and gain this many bytes.
const SPARE_PER_EVENT: usize = 256;

pub struct WorkerPool {
    pub version: Arc<GuestVersion>,
    workers: Vec<Mutex<Worker>>,
    is_cancelled: AtomicBool,
}

/// A guest's answers for some batches, not yet applied to them.
#[derive(Default)]
pub struct Work {
    steps: Vec<Step>,
    /// How many events the guest handled after its last failure.
    pub successes: usize,
}

struct Step {
    batch: usize,
    /// The events of this call, or `None` if the call had the whole batch.
    part: Option<Batch>,
    answer: Result<Changes, Failure>,
}

/// An event that the guest fails on.
pub struct FailedEvent<'a> {
    /// A batch that holds only the event.
    pub event: &'a Batch,
    pub failure: &'a Failure,
    /// How many events the guest handled between its previous failure and this one.
    pub successes_before: usize,
}

impl WorkerPool {
    pub fn new(version: Arc<GuestVersion>) -> Self {
        let workers = (0..version.workers).map(|_| Mutex::new(Worker::new(version.clone()))).collect();
        Self { version, workers, is_cancelled: false.into() }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Calls `found` for each event that the guest fails on. If `found` breaks, the later events are left out.
    pub fn work(
        &self,
        sequence_number: SequenceNumber,
        batches: &[Batch],
        mut found: impl FnMut(FailedEvent) -> ControlFlow<()>,
    ) -> Result<Work> {
        // The first free worker is taken, so that a quiet flow keeps only one instance.
        let free = self.workers.iter().enumerate().find_map(|(index, worker)| Some((index, worker.try_lock()?)));
        let (index, mut worker) =
            free.unwrap_or_else(|| (0, self.workers[sequence_number.0 as usize % self.workers.len()].lock()));
        self.version.stats.most_workers.fetch_max(index + 1, Ordering::Relaxed);
        let (mut work, mut max_bytes) = (Work::default(), self.version.stage.keys.policy.max_output);
        for (number, batch) in batches.iter().enumerate() {
            let (mut next, end) = (0, batch.len());
            while next < end {
                if self.is_cancelled.load(Ordering::Relaxed) {
                    bail!(Cancelled);
                }
                let count = worker.batch_size().min(end - next);
                let part = (count < end).then(|| batch.select(&Vec::from_iter(next as u32..(next + count) as u32)));
                let offered = part.as_ref().unwrap_or(batch);
                let spare = 2 * estimated_size(offered) + count * SPARE_PER_EVENT;
                let (answer, control_flow) = match worker.attempt(offered, max_bytes.max(spare))? {
                    Attempt::Again => continue,
                    Attempt::Done(changes) => {
                        max_bytes = max_bytes.saturating_sub(changes.estimated_size);
                        work.successes += count;
                        (Ok(changes), ControlFlow::Continue(()))
                    }
                    Attempt::FailedEvent(failure) => {
                        let successes_before = std::mem::take(&mut work.successes);
                        let control_flow = found(FailedEvent { event: offered, failure: &failure, successes_before });
                        (Err(failure), control_flow)
                    }
                };
                work.steps.push(Step { batch: number, part, answer });
                if control_flow.is_break() {
                    return Ok(work);
                }
                next += count;
            }
        }
        Ok(work)
    }

    /// Replaces the batches in `passed` with the guest's outputs. `work` must have been done on those batches.
    pub fn apply(&self, work: Work, passed: &mut Passed) {
        let (stage, mut batches) = (&self.version.stage, std::mem::take(&mut passed.batches));
        passed.guests.push(self.version.identity.clone());
        for Step { batch, part, answer } in work.steps {
            let events = part.unwrap_or_else(|| std::mem::take(&mut batches[batch]));
            match answer {
                Ok(changes) => {
                    passed.dropped += changes.dropped;
                    if let Some(discards) = passed.discards.as_mut().filter(|_| changes.dropped > 0) {
                        discards.push(changes.discards(&events));
                    }
                    passed.split += changes.split;
                    let outputs = changes.apply(events, &stage.name, &mut passed.dead_letters);
                    passed.push(outputs);
                }
                Err(_) if stage.keys.policy.on_failure == OnFailure::Pass => passed.push(events),
                Err(failure) => passed.dead_letters.push(events.refuse(0, &stage.name, failure.with_backtrace())),
            }
        }
    }
}

//! Keeps batches in order while several threads work on them.

use parking_lot::{Condvar, Mutex};

/// A batch's number among those that its source has read since the flow last started, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SequenceNumber(pub u64);

/// The flow is rewinding, so the batch is no longer wanted.
#[derive(Debug, thiserror::Error)]
#[error("the flow is rewinding")]
pub struct Cancelled;

/// Admits batches one at a time, in order of sequence number. Every number must be passed, or later batches wait for
/// ever.
#[derive(Debug, Default)]
pub struct Sequencer {
    state: Mutex<State>,
    moved: Condvar,
}

#[derive(Debug, Default)]
struct State {
    next: SequenceNumber,
    barrier: Option<SequenceNumber>,
    cancelled: bool,
}

impl Sequencer {
    /// Runs `work` once every earlier sequence number has passed.
    pub fn pass<T>(&self, sequence_number: SequenceNumber, work: impl FnOnce() -> T) -> Result<T, Cancelled> {
        self.wait_until(|state| state.next == sequence_number && state.barrier != Some(sequence_number))?;
        let result = work();
        self.change(|state| state.next.0 += 1);
        Ok(result)
    }

    /// Holds back this sequence number until [`Self::lift_barrier`]. The number must not have been assigned to a batch
    /// yet.
    pub fn set_barrier(&self, sequence_number: SequenceNumber) {
        self.change(|state| state.barrier = Some(sequence_number));
    }

    /// Waits until every batch before the barrier has passed.
    pub fn wait_for_barrier(&self) -> Result<(), Cancelled> {
        self.wait_until(|state| state.barrier == Some(state.next))
    }

    pub fn lift_barrier(&self) {
        self.change(|state| state.barrier = None);
    }

    /// Makes every current and future wait return [`Cancelled`].
    pub fn cancel(&self) {
        self.change(|state| state.cancelled = true);
    }

    fn wait_until(&self, is_ready: impl Fn(&State) -> bool) -> Result<(), Cancelled> {
        let mut state = self.state.lock();
        self.moved.wait_while(&mut state, |state| !state.cancelled && !is_ready(state));
        if state.cancelled { Err(Cancelled) } else { Ok(()) }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.moved.notify_all();
    }
}

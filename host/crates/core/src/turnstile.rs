//! Keeps batches in order while several threads work on them.

use parking_lot::{Condvar, Mutex};

/// A batch's number among those that its source has read since the flow last started, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// The flow is rewinding, and the batch is not wanted any more.
#[derive(Debug, thiserror::Error)]
#[error("the flow is rewinding")]
pub struct Cancelled;

/// Lets tickets through one at a time, in order. Every ticket must come by.
#[derive(Debug, Default)]
pub struct Turnstile {
    state: Mutex<State>,
    moved: Condvar,
}

#[derive(Debug, Default)]
struct State {
    next: Ticket,
    barred: Option<Ticket>,
    cancelled: bool,
}

impl Turnstile {
    /// Runs `work` once every earlier ticket has been through.
    pub fn pass<T>(&self, ticket: Ticket, work: impl FnOnce() -> T) -> Result<T, Cancelled> {
        self.wait_until(|state| state.next == ticket && state.barred != Some(ticket))?;
        let result = work();
        self.change(|state| state.next.0 += 1);
        Ok(result)
    }

    /// Holds this ticket back until [`Self::unbar`]. It must not have been handed out yet.
    pub fn bar(&self, ticket: Ticket) {
        self.change(|state| state.barred = Some(ticket));
    }

    /// Waits until every ticket before the barred one has been through.
    pub fn wait_for_bar(&self) -> Result<(), Cancelled> {
        self.wait_until(|state| state.barred == Some(state.next))
    }

    pub fn unbar(&self) {
        self.change(|state| state.barred = None);
    }

    /// Turns away those who wait, and all who come later.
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

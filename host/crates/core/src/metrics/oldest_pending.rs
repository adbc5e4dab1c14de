//! Tracks the oldest event that waits for a repeated step, such as a checkpoint or a pass of the publisher.

use std::time::Instant;

use parking_lot::Mutex;

#[derive(Default)]
pub struct OldestPending(Mutex<Steps>);

#[derive(Default)]
struct Steps {
    /// The time of the oldest event that the running step covers, and of the oldest event that waits for the next step.
    current: Option<Instant>,
    next: Option<Instant>,
}

impl OldestPending {
    /// Notes that events have been waiting since this time. The next step will cover them.
    pub fn note(&self, since: Option<Instant>) {
        let mut steps = self.0.lock();
        steps.next = earlier(steps.next, since);
    }

    /// The new step covers every waiting event, including those of an earlier step that never finished.
    pub fn begin_step(&self) {
        let mut steps = self.0.lock();
        steps.current = earlier(steps.current, steps.next.take());
    }

    /// Returns the time of the oldest event that the step has covered.
    pub fn finish_step(&self) -> Option<Instant> {
        self.0.lock().current.take()
    }

    /// The time of the oldest event that no finished step has covered.
    pub fn since(&self) -> Option<Instant> {
        let steps = self.0.lock();
        earlier(steps.current, steps.next)
    }
}

fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

//! The age of the oldest event that waits for a step which is taken in rounds, such as a checkpoint.

use std::time::Instant;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Oldest(Mutex<Rounds>);

#[derive(Default)]
struct Rounds {
    current: Option<Instant>,
    next: Option<Instant>,
}

impl Oldest {
    /// Events of this age wait for the next round.
    pub fn note(&self, since: Option<Instant>) {
        let mut rounds = self.0.lock();
        rounds.next = earlier(rounds.next, since);
    }

    /// It also takes on the events of a round that never finished.
    pub fn begin_round(&self) {
        let mut rounds = self.0.lock();
        rounds.current = earlier(rounds.current, rounds.next.take());
    }

    /// Returns the age of what the round has dealt with.
    pub fn finish_round(&self) -> Option<Instant> {
        self.0.lock().current.take()
    }

    pub fn since(&self) -> Option<Instant> {
        let rounds = self.0.lock();
        earlier(rounds.current, rounds.next)
    }
}

fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

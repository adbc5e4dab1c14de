//! When the next checkpoint is due.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::ledger::Urgency;

/// The longest that a sink can put a checkpoint off.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub struct Schedule {
    usual: Duration,
    /// In a shared ledger, an idle writer commits this often to show that it lives.
    heartbeat: Option<Duration>,
    state: Mutex<State>,
    hastened: Condvar,
}

struct State {
    urgency: Urgency,
    last: Instant,
    /// The sinks that are putting it off.
    delayers: BTreeSet<usize>,
}

impl Schedule {
    pub fn new(usual: Duration, heartbeat: Option<Duration>) -> Self {
        Self {
            usual,
            heartbeat,
            state: Mutex::new(State { urgency: Urgency::Never, last: Instant::now(), delayers: BTreeSet::new() }),
            hastened: Condvar::new(),
        }
    }

    pub fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat
    }

    pub fn ask(&self, urgency: Urgency) {
        let mut state = self.state.lock();
        if urgency > state.urgency {
            state.urgency = urgency;
            self.hastened.notify_all();
        }
    }

    /// Whether the sink wants every checkpoint put off, but for a heartbeat and what is needed now.
    pub fn put_off(&self, sink: usize, is_wanted: bool) {
        let delayers = &mut self.state.lock().delayers;
        _ = if is_wanted { delayers.insert(sink) } else { delayers.remove(&sink) };
    }

    pub fn is_put_off(&self) -> bool {
        !self.state.lock().delayers.is_empty()
    }

    /// Waits for a checkpoint to be due, for at most this long.
    pub fn wait(&self, longest: Duration) -> bool {
        let mut state = self.state.lock();
        let due = |state: &State| {
            let is_put_off = !state.delayers.is_empty() && state.urgency < Urgency::Now;
            let shortest = if is_put_off { LONGEST_DELAY } else { Duration::ZERO };
            let intervals =
                state.urgency.interval(self.usual).map(|it| it.max(shortest)).into_iter().chain(self.heartbeat);
            intervals.min().map(|interval| state.last + interval)
        };
        let latest = Instant::now() + longest;
        let until = due(&state).map_or(latest, |due| due.min(latest));
        self.hastened.wait_until(&mut state, until);
        due(&state).is_some_and(|due| due <= Instant::now())
    }

    /// Forgets what has been asked: a checkpoint has just served it.
    pub fn restart(&self) {
        let mut state = self.state.lock();
        (state.urgency, state.last) = (Urgency::Never, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sink_puts_off_all_but_a_heartbeat_and_what_is_needed_now() {
        for (urgency, heartbeat, is_due) in [
            (Urgency::Usual, None, false),
            (Urgency::Soon, None, false),
            (Urgency::Now, None, true),
            (Urgency::Usual, Some(Duration::ZERO), true),
        ] {
            let schedule = Schedule::new(Duration::ZERO, heartbeat);
            schedule.ask(urgency);
            schedule.put_off(0, true);
            schedule.put_off(1, false);
            assert_eq!(schedule.wait(Duration::ZERO), is_due);
            schedule.put_off(0, false);
            assert!(schedule.wait(Duration::ZERO));
        }
    }
}

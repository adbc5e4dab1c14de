//! Decides when the next checkpoint is due, from how urgently the tasks ask for one.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_storage::ledger::Urgency;

/// The longest that a sink can put a checkpoint off.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// Sinks take no events while they sync. So a checkpoint that is only wanted soon waits this many times as long as the
/// last checkpoint stalled the sinks, or for the usual interval if that is shorter.
const WORK_PER_STALL: u32 = 20;

pub struct Schedule {
    usual: Duration,
    /// In a shared ledger, an idle writer commits this often to show that it is alive.
    heartbeat: Option<Duration>,
    state: Mutex<State>,
    urgency_raised: Condvar,
}

struct State {
    urgency: Urgency,
    last: Instant,
    /// How long the last checkpoint stalled the sinks.
    stall: Duration,
    /// The sinks that are putting the checkpoint off.
    putting_off: BTreeSet<usize>,
}

impl Schedule {
    pub fn new(usual: Duration, heartbeat: Option<Duration>) -> Self {
        Self {
            usual,
            heartbeat,
            state: Mutex::new(State {
                urgency: Urgency::Never,
                last: Instant::now(),
                stall: Duration::ZERO,
                putting_off: BTreeSet::new(),
            }),
            urgency_raised: Condvar::new(),
        }
    }

    pub fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat
    }

    /// Asks for a checkpoint. The most urgent request since the last checkpoint counts.
    pub fn ask(&self, urgency: Urgency) {
        let mut state = self.state.lock();
        if urgency > state.urgency {
            state.urgency = urgency;
            self.urgency_raised.notify_all();
        }
    }

    /// Sets whether the sink wants checkpoints put off. A heartbeat and a checkpoint that is needed now are still
    /// taken.
    pub fn put_off(&self, sink: usize, is_wanted: bool) {
        let putting_off = &mut self.state.lock().putting_off;
        _ = if is_wanted { putting_off.insert(sink) } else { putting_off.remove(&sink) };
    }

    pub fn is_put_off(&self) -> bool {
        !self.state.lock().putting_off.is_empty()
    }

    /// Waits for at most `longest`, and returns whether a checkpoint is due.
    pub fn wait(&self, longest: Duration) -> bool {
        let mut state = self.state.lock();
        let due = |state: &State| {
            let shortest = match state.urgency {
                Urgency::Now => Duration::ZERO,
                _ if !state.putting_off.is_empty() => LONGEST_DELAY,
                _ => self.usual.min(state.stall * WORK_PER_STALL),
            };
            let intervals =
                state.urgency.interval(self.usual).map(|it| it.max(shortest)).into_iter().chain(self.heartbeat);
            intervals.min().map(|interval| state.last + interval)
        };
        let latest = Instant::now() + longest;
        let until = due(&state).map_or(latest, |due| due.min(latest));
        self.urgency_raised.wait_until(&mut state, until);
        due(&state).is_some_and(|due| due <= Instant::now())
    }

    /// Starts the next interval, and forgets the requests that the last checkpoint has served.
    pub fn restart(&self, stall: Duration) {
        let mut state = self.state.lock();
        (state.urgency, state.last, state.stall) = (Urgency::Never, Instant::now(), stall);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_slow_sync_only_what_is_needed_now_comes_before_the_usual_interval() {
        let (hour, a_while_ago) = (Duration::from_secs(3600), Instant::now() - Duration::from_secs(1));
        for (usual, stall, urgency, is_due) in [
            (hour, Duration::ZERO, Urgency::Soon, true),
            (hour, hour, Urgency::Soon, false),
            (hour, hour, Urgency::Now, true),
            (Duration::from_secs(1), hour, Urgency::Soon, true),
        ] {
            let schedule = Schedule::new(usual, None);
            schedule.restart(stall);
            schedule.state.lock().last = a_while_ago;
            schedule.ask(urgency);
            assert_eq!(schedule.wait(Duration::ZERO), is_due);
        }
    }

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

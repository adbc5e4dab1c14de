//! Lets one agent's thread run at a time, so that a seed decides every interleaving.

use parking_lot::{Condvar, Mutex};

pub struct Scheduler {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    running: usize,
    unfinished: Vec<usize>,
    random: fastrand::Rng,
}

/// Lets another agent run when this one is done.
pub struct Scheduled<'a>(&'a Scheduler, usize);

impl Scheduler {
    pub fn new(seed: u64, agents: usize) -> Self {
        let state = State { running: 0, unfinished: (0..agents).collect(), random: fastrand::Rng::with_seed(seed) };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn enter(&self, agent: usize) -> Scheduled<'_> {
        self.changed.wait_while(&mut self.state.lock(), |state| state.running != agent);
        Scheduled(self, agent)
    }

    /// The agent may be frozen here while others run.
    pub fn perhaps_freeze(&self, agent: usize) {
        let mut state = self.state.lock();
        if state.random.u8(..20) == 0 {
            self.switch_agent(&mut state);
            self.changed.wait_while(&mut state, |state| state.running != agent);
        }
    }

    fn switch_agent(&self, State { running, unfinished, random }: &mut State) {
        *running = random.choice(unfinished.iter().copied()).unwrap_or(0);
        self.changed.notify_all();
    }
}

impl Drop for Scheduled<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.unfinished.retain(|&agent| agent != self.1);
        self.0.switch_agent(&mut state);
    }
}

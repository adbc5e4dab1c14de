//! Makes a guest's output repeatable, for tests of it: a clock that stands, and random numbers that recur.

use std::time::Duration;

use chrono::{DateTime, Utc};
use wasmtime_wasi::{Deterministic, HostWallClock, WasiCtxBuilder};

/// WASI's random bytes start again after this many.
const RANDOM_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct DeterministicMode {
    pub now: DateTime<Utc>,
}

impl DeterministicMode {
    pub fn random(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(0)
    }

    /// A language's own clock and random numbers come from WASI.
    pub fn apply_to(self, wasi: &mut WasiCtxBuilder) {
        let mut bytes = vec![0; RANDOM_BYTES];
        self.random().fork().fill(&mut bytes);
        wasi.wall_clock(self).insecure_random_seed(0);
        wasi.secure_random(Deterministic::new(bytes.clone())).insecure_random(Deterministic::new(bytes));
    }
}

impl HostWallClock for DeterministicMode {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        (self.now - DateTime::UNIX_EPOCH).to_std().unwrap_or_default()
    }
}

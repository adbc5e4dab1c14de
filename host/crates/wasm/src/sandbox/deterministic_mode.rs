//! Makes a guest's output repeatable for `weir guest test`, with a fixed clock and seeded random numbers.

use std::time::Duration;

use chrono::{DateTime, Utc};
use wasmtime_wasi::{Deterministic, HostWallClock, WasiCtxBuilder};

/// WASI's random bytes repeat after this many.
const RANDOM_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct DeterministicMode {
    pub now: DateTime<Utc>,
}

impl DeterministicMode {
    pub fn random(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(0)
    }

    /// Fixes WASI's clock and random numbers too, because a language's standard library takes them from WASI.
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

//! Keeps glibc's heap close to the size of the memory in use.
//!
//! By default glibc has up to eight arenas for each core, and each arena stays at its peak size. Compilations and
//! restarted flows use one arena after another, so an agent would grow for days without leaking anything.

use std::time::{Duration, Instant};

const TRIM_EVERY: Duration = Duration::from_secs(5);

/// Limits the number of arenas, unless the operator has set `MALLOC_ARENA_MAX`. Call this before any thread starts.
pub fn limit_arenas() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let arenas = crate::os::machine::cores().min(8);
        // SAFETY: mallopt takes no pointer, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int) };
    }
}

/// Returns free pages to the system at intervals.
pub struct Trimmer(Instant);

impl Trimmer {
    pub fn from_now() -> Self {
        Self(Instant::now())
    }

    pub fn tick(&mut self) {
        if self.0.elapsed() >= TRIM_EVERY {
            self.0 = Instant::now();
            #[cfg(target_env = "gnu")]
            // SAFETY: malloc_trim takes no pointer, and locks each arena while it works on that arena.
            unsafe {
                libc::malloc_trim(0)
            };
        }
    }
}

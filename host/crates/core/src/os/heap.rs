//! Keeps glibc's heap near the size of what is in use.
//!
//! By default it has up to eight arenas for each core, and each keeps the most that it ever held. Compilations and
//! restarted flows land in one after another, so an agent would grow for days without leaking anything.

use std::time::{Duration, Instant};

const TRIM_EVERY: Duration = Duration::from_secs(5);

/// Before any thread starts. An operator's own `MALLOC_ARENA_MAX` stands.
pub fn limit_arenas() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let arenas = crate::os::machine::cores().min(8);
        // SAFETY: it takes no pointer, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int) };
    }
}

/// Gives free pages back to the system now and then.
pub struct Trimmer(Instant);

impl Trimmer {
    pub fn from_now() -> Self {
        Self(Instant::now())
    }

    pub fn tick(&mut self) {
        if self.0.elapsed() >= TRIM_EVERY {
            self.0 = Instant::now();
            #[cfg(target_env = "gnu")]
            // SAFETY: it takes no pointer, and locks each arena while it works on it.
            unsafe {
                libc::malloc_trim(0)
            };
        }
    }
}

//! Random names that are unique across hosts and runs.

use std::cell::Cell;

thread_local! {
    static IS_SEEDED: Cell<bool> = const { Cell::new(false) };
}

/// Returns 64 random bits as sixteen hex digits.
pub fn random_name() -> String {
    let strong = getrandom::u64().ok().filter(|_| !IS_SEEDED.get());
    format!("{:016x}", strong.unwrap_or_else(|| fastrand::u64(..)))
}

/// Makes this thread's names repeatable, for deterministic tests.
#[cfg(feature = "testing")]
pub fn seed(seed: u64) {
    fastrand::seed(seed);
    IS_SEEDED.set(true);
}

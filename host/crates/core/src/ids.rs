//! Names for things that must never be taken for one another, on any host.

use std::cell::Cell;

thread_local! {
    static IS_SEEDED: Cell<bool> = const { Cell::new(false) };
}

/// Sixteen hex digits that never recur.
pub fn random_name() -> String {
    let strong = getrandom::u64().ok().filter(|_| !IS_SEEDED.get());
    format!("{:016x}", strong.unwrap_or_else(|| fastrand::u64(..)))
}

/// Makes this thread's names repeatable, for a test in which a seed decides everything.
#[cfg(feature = "testing")]
pub fn seed(seed: u64) {
    fastrand::seed(seed);
    IS_SEEDED.set(true);
}

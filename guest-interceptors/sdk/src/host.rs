//! What a guest can ask of the agent. For time zones, see [`Zone`](crate::Zone).
//!
//! [`count`] and [`now`] are cheap enough for every event. The others cross the sandbox's boundary.

use std::cell::{Cell, RefCell};

use crate::dictionary::bytes_equal;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::imports;
#[cfg(target_arch = "wasm32")]
pub(crate) use crate::wasm::imports;

thread_local! {
    static NOW: Cell<Option<i64>> = const { Cell::new(None) };
    static COUNTS: RefCell<Vec<(String, u64)>> = const { RefCell::new(Vec::new()) };
}

/// How much a log message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Detail for the guest's author. Hidden by default.
    Debug,
    /// A normal occurrence worth a line.
    Info,
    /// Something that the operator should look into.
    Warn,
    /// The guest cannot do its job.
    Error,
}

/// Writes to the agent's log, under the interceptor's name.
pub fn log(level: Level, message: &str) {
    imports::log(level, message);
}

/// Adds to one of a small, fixed set of counters. The agent gets the sums when the batch ends.
pub fn count(name: &str, amount: u64) {
    COUNTS.with_borrow_mut(|counts| {
        match counts.iter_mut().find(|(known, _)| bytes_equal(known.as_bytes(), name.as_bytes())) {
            Some((_, sum)) => *sum = sum.saturating_add(amount),
            None => counts.push((name.to_owned(), amount)),
        }
    });
}

/// Milliseconds since the epoch. The clock is read once a batch, so its events share one time.
#[inline]
pub fn now() -> i64 {
    NOW.get().unwrap_or_else(|| {
        let now = imports::now();
        NOW.set(Some(now));
        now
    })
}

/// 64 random bits.
pub fn random() -> u64 {
    imports::random()
}

/// A fact about the agent: `name`, `hostname`, `fqdn` or `ip`.
pub fn agent_info(key: &str) -> Option<String> {
    imports::agent_info(key)
}

/// The contents of the file that the configuration grants with `wasm.data.<name>`.
pub fn read_data(name: &str) -> Option<Vec<u8>> {
    imports::read_data(name)
}

/// Hands over the counts, and lets the clock move on.
pub(crate) fn end_call() {
    NOW.set(None);
    COUNTS.with_borrow_mut(|counts| {
        for (name, sum) in counts.iter_mut().filter(|(_, sum)| *sum > 0) {
            imports::count(name, std::mem::take(sum));
        }
    });
}

//! The services that the agent offers a guest: a log, counters, a clock, random numbers and files that the
//! configuration grants. For time zones, see [`Zone`](crate::Zone).
//!
//! [`count`] and [`now`] are cheap enough to call for every event. Every call of another function leaves the sandbox,
//! which is slower.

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

/// The severity of a log message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Detail for the guest's author. Hidden by default.
    Debug,
    /// A normal occurrence that is worth recording.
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

/// Adds `amount` to a counter, which the agent reports among its metrics. A counter starts at 0 on first use. Keep to a
/// small, fixed set of names. The SDK sends the sums to the agent when the batch ends.
pub fn count(name: &str, amount: u64) {
    COUNTS.with_borrow_mut(|counts| {
        match counts.iter_mut().find(|(known, _)| bytes_equal(known.as_bytes(), name.as_bytes())) {
            Some((_, sum)) => *sum = sum.saturating_add(amount),
            None => counts.push((name.to_owned(), amount)),
        }
    });
}

/// Returns the time in milliseconds since 1970-01-01T00:00:00Z. The SDK reads the clock once for each batch, so all
/// events of a batch see the same time.
#[inline]
pub fn now() -> i64 {
    NOW.get().unwrap_or_else(|| {
        let now = imports::now();
        NOW.set(Some(now));
        now
    })
}

/// Returns 64 random bits. Each instance of a guest gets a different sequence.
pub fn random() -> u64 {
    imports::random()
}

/// Returns a fact about the agent. The keys are `name`, `hostname`, `fqdn` and `ip`. Returns `None` if the agent does
/// not know the fact.
pub fn agent_info(key: &str) -> Option<String> {
    imports::agent_info(key)
}

/// Returns the contents of the file that the interceptor's key `wasm.data.<name>` names, or `None` if there is no such
/// key. A guest can read no other files.
pub fn read_data(name: &str) -> Option<Vec<u8>> {
    imports::read_data(name)
}

/// Ends a call from the agent: sends the counters' sums, and forgets the cached time.
pub(crate) fn end_call() {
    NOW.set(None);
    COUNTS.with_borrow_mut(|counts| {
        for (name, sum) in counts.iter_mut().filter(|(_, sum)| *sum > 0) {
            imports::count(name, std::mem::take(sum));
        }
    });
}

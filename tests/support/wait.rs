//! Waits for a condition by polling. Only a failing test reaches the deadline, so it is set for the slowest machine.

use std::thread;
use std::time::{Duration, Instant};

/// How long a wait may take: three minutes, or `WEIR_TEST_DEADLINE` seconds. Shorten it while you debug a failure.
pub fn deadline() -> Duration {
    Duration::from_secs(std::env::var("WEIR_TEST_DEADLINE").map_or(180, |seconds| seconds.parse().unwrap()))
}

/// Calls `attempt` until it returns a value. `what` names the awaited thing in the failure message.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < deadline(), "waited {:?} for {what}", deadline());
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

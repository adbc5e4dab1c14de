//! Detects calls that hang. A hung call reports no error, so it would otherwise look like a component with nothing to
//! do.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than a healthy server takes to answer, and shorter than the deadlines after which calls fail.
pub const HUNG_AFTER: Duration = Duration::from_secs(15);

/// The calls that are under way, each with a number and the time at which it began or last made progress.
#[derive(Default)]
pub struct Calls(Mutex<Vec<(u64, Instant)>>);

/// A guard for one call. The call ends when the guard is dropped.
pub struct Call<'a>(&'a Calls, u64);

impl Calls {
    pub fn begin(&self) -> Call<'_> {
        let mut calls = self.0.lock();
        let number = calls.last().map_or(0, |(last, _)| last + 1);
        calls.push((number, Instant::now()));
        Call(self, number)
    }

    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        let _call = self.begin();
        call()
    }

    /// Restarts the clock of every call, because a long call that makes progress does not hang.
    pub fn note_progress(&self) {
        self.0.lock().iter_mut().for_each(|(_, since)| *since = Instant::now());
    }

    /// How long the oldest call has hung, if it hangs.
    pub fn hang(&self) -> Option<Duration> {
        self.0.lock().first().map(|(_, since)| since.elapsed()).filter(|lasted| *lasted >= HUNG_AFTER)
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|(number, _)| *number != self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_hangs_until_it_gets_further_or_ends_whatever_others_do() {
        let calls = Calls::default();
        let grow_old = || calls.0.lock()[0].1 -= HUNG_AFTER;
        let call = calls.begin();
        assert!(calls.hang().is_none());
        grow_old();
        calls.during(|| assert!(calls.hang().is_some()));
        assert!(calls.hang().is_some());
        calls.note_progress();
        assert!(calls.hang().is_none());
        grow_old();
        drop(call);
        assert!(calls.hang().is_none());
    }
}

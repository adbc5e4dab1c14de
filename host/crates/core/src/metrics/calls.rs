//! Tells a call that hangs, and so reports no error, from a part that has nothing to do.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Longer than a healthy server takes, and shorter than the deadlines after which calls fail.
pub const HUNG_AFTER: Duration = Duration::from_secs(15);

/// When each call that is under way began, or last got further.
#[derive(Default)]
pub struct Calls(Mutex<Vec<(u64, Instant)>>);

/// The call ends when this is dropped.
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

    /// A call that is long because it has much to do does not hang.
    pub fn note_progress(&self) {
        self.0.lock().iter_mut().for_each(|(_, since)| *since = Instant::now());
    }

    /// For how long one has hung, if any does.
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

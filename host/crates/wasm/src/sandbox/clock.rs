//! Lets a redo show guests the time at which their events first arrived. A guest runs on its caller's thread.

use std::cell::Cell;

thread_local! {
    static SHOWN: Cell<Option<i64>> = const { Cell::new(None) };
}

/// The guests that `work` calls get `time` from the host's `now`, in milliseconds since the epoch.
pub fn with_clock_at<T>(time: i64, work: impl FnOnce() -> T) -> T {
    let before = SHOWN.replace(Some(time));
    let result = work();
    SHOWN.set(before);
    result
}

pub(super) fn shown() -> Option<i64> {
    SHOWN.get()
}

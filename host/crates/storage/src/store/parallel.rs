//! Runs many calls to a store at once, on a bounded number of threads.

use std::cell::Cell;

use parking_lot::Mutex;

thread_local! {
    /// Calls to a store mostly wait, so the number of threads does not depend on the cores.
    static THREADS: Cell<usize> = const { Cell::new(16) };
}

/// Makes this thread run its calls one at a time, for deterministic tests.
#[cfg(test)]
pub fn work_serially() {
    THREADS.set(1);
}

/// Applies `work` to the items in parallel. The results are in no particular order.
pub fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    in_parallel_on(THREADS.get(), items, work)
}

/// Like [`in_parallel`], for work that needs a core, or much memory.
pub fn in_parallel_on<T: Send, R: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    let helpers = items.len().min(threads).saturating_sub(1);
    let queue = Mutex::new(items.into_iter());
    let work_off_queue = || std::iter::from_fn(|| queue.lock().next()).map(&work).collect::<Vec<R>>();
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(work_off_queue)).collect();
        let mut results = work_off_queue();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}

use std::cell::Cell;

use parking_lot::Mutex;

thread_local! {
    /// Calls to a store mostly wait, so this is not the number of cores.
    static THREADS: Cell<usize> = const { Cell::new(16) };
}

/// For a test whose seed must decide the order of all calls.
#[cfg(test)]
pub fn work_serially() {
    THREADS.set(1);
}

/// Does slow work on many files at once. The results are in no order.
pub fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    let helpers = items.len().min(THREADS.get()).saturating_sub(1);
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

//! One budget of file descriptors, shared by everything that can need any number of them: client connections, tailed
//! files and open output files.
//!
//! The budget is the process's limit, less the descriptors that other code holds and some headroom, so that a commit
//! can always open its ledger. Half of the budget is reserved in equal parts for the shares. The rest is first come,
//! first served.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub static TAILED_FILES: LazyLock<Share> = LazyLock::new(Share::unlisted);
pub static OUTPUT_FILES: LazyLock<Share> = LazyLock::new(Share::unlisted);

/// Each share may have this many descriptors whatever the limit, so that it can always make progress.
const LEAST: usize = 2;
const MEASURE_EVERY: Duration = Duration::from_millis(250);

static BUDGET: LazyLock<Mutex<Budget>> = LazyLock::new(|| {
    let shares = [&*TAILED_FILES, &*OUTPUT_FILES].map(|share| Arc::downgrade(&share.0)).into();
    Mutex::new(Budget { shares, size: 0, measured: None })
});

struct Budget {
    shares: Vec<Weak<AtomicUsize>>,
    size: usize,
    measured: Option<Instant>,
}

/// Counts the descriptors of one user of the budget.
#[derive(Clone)]
pub struct Share(Arc<AtomicUsize>);

/// One descriptor, which counts against its share until this value is dropped.
pub struct Descriptor(Share);

/// Raises the soft limit on open files to the hard limit. A failure only leaves the budget smaller.
pub fn raise_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
}

impl Share {
    pub fn join() -> Self {
        let share = Self::unlisted();
        let shares = &mut BUDGET.lock().shares;
        shares.retain(|other| other.strong_count() > 0);
        shares.push(Arc::downgrade(&share.0));
        share
    }

    fn unlisted() -> Self {
        Self(Arc::default())
    }

    pub fn in_use(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn has_room(&self) -> bool {
        let mut budget = BUDGET.lock();
        let used: Vec<_> = budget.shares.iter().filter_map(Weak::upgrade).map(|used| used.load(Relaxed)).collect();
        if budget.measured.is_none_or(|at| at.elapsed() >= MEASURE_EVERY) {
            (budget.size, budget.measured) = (measure(used.iter().sum()), Some(Instant::now()));
        }
        has_room(budget.size, &used, self.in_use())
    }

    /// Counts one more descriptor, even beyond the budget. A caller that can do without should ask [`Self::has_room`]
    /// first.
    pub fn take(&self) -> Descriptor {
        self.0.fetch_add(1, Relaxed);
        Descriptor(self.clone())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

/// `used` holds the count of every share, including the asking share's count, `own`.
fn has_room(budget: usize, used: &[usize], own: usize) -> bool {
    let promised = (budget / 2 / used.len()).max(LEAST);
    own < promised || used.iter().map(|&used| used.max(promised)).sum::<usize>() < budget
}

/// Computes the size of the budget. `shared` is how many of the open descriptors belong to shares.
fn measure(shared: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX / 2);
    // Listing thousands of descriptors is slow, and under a high limit an estimate is enough.
    let others = match (limit <= 8192).then(|| std::fs::read_dir("/proc/self/fd")) {
        Some(Ok(open)) => open.count().saturating_sub(shared),
        _ => (limit / 2).min(2048),
    };
    limit.saturating_sub(others + (limit / 8).max(32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_share_leaves_the_others_their_part_and_all_keep_to_the_budget() {
        let mut used = [0; 3];
        for share in 0..3 {
            while has_room(600, &used, used[share]) {
                used[share] += 1;
            }
        }
        assert_eq!(used, [400, 100, 100]);
    }
}

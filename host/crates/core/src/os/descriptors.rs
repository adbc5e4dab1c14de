//! One budget of file descriptors, for all that can want any number of them: clients' connections, tailed files and
//! open output files.
//!
//! The budget is what the process's limit leaves once everything else has what it holds, and some headroom. So a
//! commit can always open its ledger. Half of the budget is promised in equal parts to those who share it, and the
//! rest goes to whoever comes first.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub static TAILED_FILES: LazyLock<Share> = LazyLock::new(Share::unlisted);
pub static OUTPUT_FILES: LazyLock<Share> = LazyLock::new(Share::unlisted);

/// Each share may have this many whatever the limit, so that it gets anywhere at all.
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

/// Counts as one of its share's until it is dropped.
pub struct Descriptor(Share);

/// Takes all that the system allows. If that fails, the budget is smaller.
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

    /// It counts even beyond the budget: ask [`Self::has_room`] first, where there is a choice.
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

/// `used` has the count of every share, and `own` is one of them.
fn has_room(budget: usize, used: &[usize], own: usize) -> bool {
    let promised = (budget / 2 / used.len()).max(LEAST);
    own < promised || used.iter().map(|&used| used.max(promised)).sum::<usize>() < budget
}

/// The size of the budget, given how many of the open descriptors belong to it.
fn measure(shared: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX / 2);
    // Listing thousands of descriptors takes a while, and under a high limit a guess will do.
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

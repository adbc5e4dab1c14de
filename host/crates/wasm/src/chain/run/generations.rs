//! Decides which chain version each batch passes through.
//!
//! A new chain version starts at one sequence number. Every earlier batch passes through the old version and every
//! later batch through the new one, in whatever order the threads arrive. Unchanged interceptors keep their instances.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use weir_core::sequencer::{Cancelled, SequenceNumber};

use super::stage_runner::StageRunner;
use crate::chain::live::LiveChain;
use crate::chain::version::ChainVersion;

pub struct Generations {
    current: Generation,
    /// Earlier generations that still expect batches, each with the number of those batches.
    ending: Vec<(Generation, u64)>,
    /// One above the highest sequence number that has entered.
    next_unseen: SequenceNumber,
    /// Every runner at which a thread may still be waiting, so that `cancel` can reach it.
    active_runners: Vec<Weak<StageRunner>>,
    is_cancelled: bool,
    /// The chain's count of purges when the last batch entered.
    purges: Option<u64>,
}

/// The range of sequence numbers that pass through one chain version.
struct Generation {
    first: SequenceNumber,
    versions: ChainVersion,
    runners: Runners,
    arrivals: u64,
}

pub type Runners = Arc<[Arc<StageRunner>]>;

/// The chain version and the runners that one batch passes through.
pub struct Admission {
    pub versions: ChainVersion,
    pub runners: Runners,
    /// Set for the first batch that finds a new chain version: when the switch began, and how long it took.
    pub swap: Option<(Instant, Duration)>,
}

impl Generations {
    pub fn new(versions: ChainVersion) -> Self {
        let first = SequenceNumber::default();
        let runners: Runners =
            versions.iter().map(|version| Arc::new(StageRunner::new(version.clone(), first))).collect();
        let active_runners = runners.iter().map(Arc::downgrade).collect();
        let current = Generation { first, versions, runners, arrivals: 0 };
        Self { current, ending: Vec::new(), next_unseen: first, active_runners, is_cancelled: false, purges: None }
    }

    pub fn cancel(&mut self) {
        self.is_cancelled = true;
        self.active_runners.iter().filter_map(Weak::upgrade).for_each(|runner| runner.cancel());
    }

    pub fn enter(&mut self, chain: &LiveChain, sequence_number: SequenceNumber) -> Result<Admission, Cancelled> {
        if self.is_cancelled {
            return Err(Cancelled);
        }
        let (versions, purges) = (chain.versions(), chain.purges.load(Ordering::Relaxed));
        if self.purges.replace(purges).is_some_and(|earlier| earlier != purges) {
            self.begin(self.current.versions.clone(), false);
        }
        let swap = (!Arc::ptr_eq(&versions, &self.current.versions)).then(|| {
            let started = Instant::now();
            self.begin(versions, true);
            (started, started.elapsed())
        });
        let (versions, runners) = self.admit(sequence_number);
        Ok(Admission { versions, runners, swap })
    }

    fn begin(&mut self, versions: ChainVersion, keeps_instances: bool) {
        let first = self.next_unseen;
        let runner_of = |version| match self
            .current
            .runners
            .iter()
            .find(|runner| keeps_instances && Arc::ptr_eq(runner.version(), version))
        {
            Some(runner) => runner.clone(),
            None => Arc::new(StageRunner::new(version.clone(), first)),
        };
        let runners: Runners = versions.iter().map(runner_of).collect();
        let old = std::mem::replace(&mut self.current, Generation { first, versions, runners, arrivals: 0 });

        let is_among =
            |runner: &Arc<StageRunner>, runners: &Runners| runners.iter().any(|other| Arc::ptr_eq(runner, other));
        self.active_runners.retain(|runner| runner.strong_count() > 0);
        self.active_runners
            .extend(self.current.runners.iter().filter(|runner| !is_among(runner, &old.runners)).map(Arc::downgrade));
        retire(old.runners.iter().filter(|runner| !is_among(runner, &self.current.runners)).cloned().collect());
        let due = first.0 - old.first.0 - old.arrivals;
        self.ending.extend((due > 0).then_some((old, due)));
    }

    fn admit(&mut self, sequence_number: SequenceNumber) -> (ChainVersion, Runners) {
        self.next_unseen = self.next_unseen.max(SequenceNumber(sequence_number.0 + 1));
        let is_late = sequence_number < self.current.first;
        let Some((generation, due)) =
            self.ending.iter_mut().rfind(|(generation, _)| is_late && generation.first <= sequence_number)
        else {
            self.current.arrivals += 1;
            return (self.current.versions.clone(), self.current.runners.clone());
        };
        *due -= 1;
        let admitted = (generation.versions.clone(), generation.runners.clone());
        self.ending.retain(|(_, due)| *due > 0);
        admitted
    }
}

/// Drops replaced runners on a thread of their own. Closing a guest runs its code and frees its memory, which must not
/// delay the flow.
fn retire(runners: Vec<Arc<StageRunner>>) {
    let wait_then_drop = move || {
        while runners.iter().any(|runner| Arc::strong_count(runner) > 1) {
            thread::sleep(Duration::from_millis(20));
        }
    };
    // If no thread can be started, one of the flow's threads closes the guests after all.
    thread::Builder::new().name("retire".into()).spawn(wait_then_drop).ok();
}

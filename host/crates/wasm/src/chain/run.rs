//! Takes batches through a chain whose lineup may change at any moment.
//!
//! A new lineup starts at one ticket: every earlier batch passes through the old one and every later batch through
//! the new, in whatever order the lanes arrive. Interceptors that did not change keep their instances.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::event::Batch;
use weir_core::sequencer::{Cancelled, SequenceNumber};

use super::runner::{BatchContext, StageRunner};
use super::start_check::StartCheck;
use super::tap::ActiveTaps;
use super::{Chain, ChainVersion, Destinations, Passed};

/// The guests' instances, from one start of the flow until it stops or rewinds. Dropping it closes them.
pub struct Run<'a> {
    chain: &'a Chain,
    stop: Option<&'a AtomicBool>,
    generations: Mutex<Generations>,
    start_check: Mutex<StartCheck>,
}

/// What a swap cost the flow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwapPause {
    /// How long no batch could enter the chain.
    pub pause_micros: u64,
    /// From the start of that pause until the first batch had left the chain.
    pub first_batch_micros: u64,
}

struct Generations {
    current: Generation,
    /// Those with tickets yet to come, each with the number of them.
    ending: Vec<(Generation, u64)>,
    /// No ticket from this one on has come.
    next_unseen: SequenceNumber,
    /// Every post at which a lane may still be waiting.
    active_runners: Vec<Weak<StageRunner>>,
    is_cancelled: bool,
}

/// The tickets that pass through one lineup.
struct Generation {
    first: SequenceNumber,
    versions: ChainVersion,
    runners: Runners,
    arrivals: u64,
}

type Runners = Arc<[Arc<StageRunner>]>;

/// What one ticket passes through.
struct Admission {
    versions: ChainVersion,
    runners: Runners,
    /// If the ticket is the one to find a new lineup: when that was, and how long the change took.
    swap: Option<(Instant, Duration)>,
}

impl<'a> Run<'a> {
    pub(super) fn new(chain: &'a Chain) -> Self {
        let (versions, first) = (chain.versions(), SequenceNumber::default());
        let runners: Runners =
            versions.iter().map(|version| Arc::new(StageRunner::new(version.clone(), first))).collect();
        let active_runners = runners.iter().map(Arc::downgrade).collect();
        let current = Generation { first, versions, runners, arrivals: 0 };
        let generations =
            Generations { current, ending: Vec::new(), next_unseen: first, active_runners, is_cancelled: false };
        Self { chain, stop: None, generations: Mutex::new(generations), start_check: Mutex::default() }
    }

    /// Once this is set, a guest that keeps running out of time is not waited for.
    pub fn until(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Every ticket must come by once, even with an empty batch. After an error, later tickets may wait until
    /// [`Self::cancel`].
    pub fn pass(&self, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        self.chain.0.samples.record(&batch);
        self.take_through(0, BatchContext { chain: self.chain, stop: self.stop, sequence_number, is_live: true }, batch)
    }

    /// For events that an operator has picked, and that have been through the interceptors before `first_stage`.
    /// However many of them fail, that neither pauses the flow nor reverts a guest.
    pub fn pass_from(&self, first_stage: usize, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        if let Some(reason) = self.chain.missing_protection() {
            bail!(reason);
        }
        self.take_through(
            first_stage,
            BatchContext { chain: self.chain, stop: self.stop, sequence_number, is_live: false },
            batch,
        )
    }

    /// Call it before each checkpoint, once every batch that the checkpoint covers has passed. After an error, which may
    /// be a `StartRefusal`, the checkpoint must not be taken.
    pub fn check_start(&self, destinations: Destinations, is_drained: bool) -> Result<()> {
        self.start_check.lock().check(self.chain, destinations, is_drained)
    }

    fn take_through(&self, first_stage: usize, context: BatchContext, batch: Batch) -> Result<Passed> {
        let Admission { versions, runners, swap } = self.enter(context.sequence_number)?;
        if context.is_live && self.chain.0.baseline.lock().is_some() {
            self.start_check.lock().copy(context.sequence_number, &versions, &batch);
        }
        let (earlier, rest) = runners.split_at(first_stage.min(runners.len()));
        earlier.iter().try_for_each(|runner| runner.pass(context, &mut Passed::default()))?;
        let mut passed = Passed::of(batch);
        let taps = if context.is_live { self.chain.0.taps.active() } else { ActiveTaps::default() };
        taps.sample_input(&passed);
        for (index, runner) in rest.iter().enumerate() {
            let refused_before = passed.dead_letters.len();
            taps.watch(&runner.version().stage.name, &mut passed, |passed| runner.pass(context, passed))?;
            for letter in &mut passed.dead_letters[refused_before..] {
                letter.passed =
                    runners[..earlier.len() + index].iter().map(|it| it.version().stage.name.clone()).collect();
            }
        }
        if let Some((started, pause)) = swap {
            let [pause_micros, first_batch_micros] = [pause, started.elapsed()].map(|time| time.as_micros() as u64);
            for runner in runners.iter().filter(|runner| {
                runner.version().first_event_at.get().is_none_or(|first_event_at| *first_event_at >= started)
            }) {
                runner.version().handover.get_or_init(|| SwapPause { pause_micros, first_batch_micros });
            }
        }
        Ok(passed)
    }

    /// Makes every [`Self::pass`] return, with `Cancelled`, once the call to a guest that it is in has ended.
    pub fn cancel(&self) {
        let mut generations = self.generations.lock();
        generations.is_cancelled = true;
        generations.active_runners.iter().filter_map(Weak::upgrade).for_each(|runner| runner.cancel());
    }

    fn enter(&self, sequence_number: SequenceNumber) -> Result<Admission, Cancelled> {
        let mut generations = self.generations.lock();
        if generations.is_cancelled {
            return Err(Cancelled);
        }
        let versions = self.chain.versions();
        let swap = (!Arc::ptr_eq(&versions, &generations.current.versions)).then(|| {
            let started = Instant::now();
            generations.begin(versions);
            (started, started.elapsed())
        });
        let (versions, runners) = generations.admit(sequence_number);
        Ok(Admission { versions, runners, swap })
    }
}

impl Generations {
    fn begin(&mut self, versions: ChainVersion) {
        let first = self.next_unseen;
        let runner_of =
            |version| match self.current.runners.iter().find(|runner| Arc::ptr_eq(runner.version(), version)) {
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

/// Closing a guest runs its code and frees its memory, so no lane may be the last to let go of it.
fn retire(runners: Vec<Arc<StageRunner>>) {
    let wait_then_drop = move || {
        while runners.iter().any(|runner| Arc::strong_count(runner) > 1) {
            thread::sleep(Duration::from_millis(20));
        }
    };
    // With no thread to be had, a lane does it after all.
    thread::Builder::new().name("retire".into()).spawn(wait_then_drop).ok();
}

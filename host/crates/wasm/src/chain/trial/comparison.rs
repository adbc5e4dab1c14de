//! Runs two chain versions on copies of the same events, and reports how they differ.
//!
//! Both sides start with fresh instances, so that guests with state are compared fairly. The interceptors before the
//! first difference run once for both sides, so that they cannot cause a difference by chance.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::event::Batch;
use weir_core::sequencer::SequenceNumber;

use super::bad_times::BadTimes;
use super::destinations::Destinations;
use super::event_result::{EventResult, note_arrivals, note_ends, note_outputs, numbers};
use super::report::TrialReport;
use crate::chain::config::TrialLimits;
use crate::chain::pool::{Passed, WorkerPool};
use crate::chain::version::GuestVersion;

/// A batch is compared in slices, which grow while they take less than this. A slow or looping guest is therefore found
/// on few events.
const FAST_SLICE: Duration = Duration::from_millis(250);
const GROWTH: usize = 8;

/// A comparison of two chain versions, to which batches are added one at a time.
pub struct Trial {
    before: Vec<WorkerPool>,
    old: Side,
    new: Side,
    bad_times: BadTimes,
    /// How many events the next slice has.
    slice: usize,
    pub limits: TrialLimits,
    pub report: TrialReport,
}

struct Side {
    /// The interceptors that differ from those of the other side.
    own: Vec<WorkerPool>,
    after: Vec<WorkerPool>,
    /// The time that `own` has taken, and the number of events that it took it for.
    cost: (Duration, u64),
}

/// The comparison of one slice. Each event's offset is set to its index in the slice.
struct Round {
    started: Instant,
    /// Events from this index on were given up, because failures took too long.
    cutoff: usize,
}

impl Trial {
    pub fn new(old: &[Arc<GuestVersion>], new: &[Arc<GuestVersion>]) -> Self {
        let is_same = |(one, other): &(&Arc<GuestVersion>, &Arc<GuestVersion>)| Arc::ptr_eq(one, other);
        let head = old.iter().zip(new).take_while(is_same).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
        let pools =
            |versions: &[Arc<GuestVersion>]| versions.iter().map(|it| WorkerPool::new(it.shadow_copy())).collect();
        let side = |versions: &[Arc<GuestVersion>]| {
            let (own, after) = versions[head..].split_at(versions.len() - head - tail);
            Side { own: pools(own), after: pools(after), cost: Default::default() }
        };
        let (limits, bad_times) = (limits_for_change(old, new), BadTimes::of(old.iter().chain(new)));
        let (before, old, new) = (pools(&old[..head]), side(old), side(new));
        Self { before, old, new, bad_times, slice: 1, limits, report: TrialReport::default() }
    }

    /// Compares a batch slice by slice, for as long as `goes_on` returns true. Returns how many events were left out.
    /// An error means that a guest does not start.
    pub fn take(
        &mut self,
        batch: &Batch,
        destinations: Destinations,
        mut goes_on: impl FnMut(&TrialReport) -> bool,
    ) -> Result<usize> {
        let mut next = 0;
        while next < batch.len() && goes_on(&self.report) {
            let started = Instant::now();
            let taken = self.compare(batch, next..batch.len().min(next + self.slice), destinations)?;
            let is_fast = started.elapsed() < FAST_SLICE;
            let slice = if is_fast { self.slice.max(taken * GROWTH) } else { taken / 2 };
            self.slice = slice.clamp(1, Batch::MAX_EVENTS);
            next += taken;
        }
        Ok(batch.len() - next)
    }

    /// Compares one slice. Returns how many of its events were compared, which is at least one.
    fn compare(&mut self, batch: &Batch, events: Range<usize>, destinations: Destinations) -> Result<usize> {
        let mut round = Round { started: Instant::now(), cutoff: events.len() };
        let mut common = Passed::of(renumbered(batch, events.clone()));
        for pool in &self.before {
            round.run(pool, &mut common, |_, _| {})?;
        }
        let mut reached: Vec<_> = common.batches.iter().flat_map(numbers).collect();
        reached.dedup();

        let new = self.new.results(&common.batches, &mut round, destinations, &self.bad_times)?;
        let old = self.old.results(&common.batches, &mut round, destinations, &self.bad_times)?;
        for number in reached.into_iter().filter(|&number| number < round.cutoff) {
            self.report.add(&old[number], &new[number], || batch.refuse(events.start + number, "", String::new()));
        }
        let nanos = |(time, events): (Duration, u64)| time.as_nanos() as u64 / events.max(1);
        (self.report.live_nanos_per_event, self.report.nanos_per_event) = (nanos(self.old.cost), nanos(self.new.cost));
        let live_counters: BTreeMap<_, _> = self.old.counters().collect();
        let rise = |(name, count): (String, u64)| {
            let rise = count.saturating_sub(live_counters.get(&name).copied().unwrap_or(0));
            (name, rise)
        };
        self.report.top_counter = self.new.counters().map(rise).max_by_key(|(_, rise)| *rise);
        Ok(round.cutoff)
    }
}

impl Side {
    fn results(
        &mut self,
        input: &[Batch],
        round: &mut Round,
        destinations: Destinations,
        bad_times: &BadTimes,
    ) -> Result<Vec<EventResult>> {
        let size = input.iter().flat_map(numbers).max().map_or(0, |last| last + 1);
        let (mut results, mut passed) =
            (vec![EventResult::default(); size], Passed { batches: input.to_vec(), ..Passed::default() });
        let started = Instant::now();
        for pool in &self.own {
            note_arrivals(&mut results, &passed, &pool.version.stage.name);
            round.run(pool, &mut passed, |number, failure| results[number].failure = Some(failure))?;
        }
        self.cost.0 += started.elapsed();
        self.cost.1 += input.iter().map(Batch::len).sum::<usize>() as u64;

        note_outputs(&mut results, &passed);
        for pool in &self.after {
            note_arrivals(&mut results, &passed, &pool.version.stage.name);
            round.run(pool, &mut passed, |_, _| {})?;
        }
        note_ends(&mut results, passed, destinations, bad_times);
        Ok(results)
    }

    /// The counters that the guests raised, under names such as `r1.i1.time_missing`.
    fn counters(&self) -> impl Iterator<Item = (String, u64)> {
        self.own.iter().chain(&self.after).flat_map(|pool| {
            let name = &pool.version.stage.name;
            pool.version.guest.counters().into_iter().map(move |(counter, count)| (format!("{name}.{counter}"), count))
        })
    }
}

impl Round {
    fn run(&mut self, pool: &WorkerPool, passed: &mut Passed, mut failed: impl FnMut(usize, String)) -> Result<()> {
        let work = pool.work(SequenceNumber::default(), &passed.batches, |failed_event| {
            let number = numbers(failed_event.event).next().unwrap_or_default();
            failed(number, failed_event.failure.to_string());
            if self.started.elapsed() < FAST_SLICE {
                return ControlFlow::Continue(());
            }
            self.cutoff = self.cutoff.min(number + 1);
            ControlFlow::Break(())
        })?;
        pool.apply(work, passed);
        Ok(())
    }
}

/// The strictest limits among the new or changed interceptors. If there are none, the removed interceptors count, and
/// failing those, all the interceptors.
fn limits_for_change(old: &[Arc<GuestVersion>], new: &[Arc<GuestVersion>]) -> TrialLimits {
    let strictest = |versions: &[Arc<GuestVersion>], except: &[Arc<GuestVersion>]| {
        let limited = versions.iter().filter(|version| !except.iter().any(|it| Arc::ptr_eq(it, version)));
        limited.map(|version| version.stage.keys.trial).reduce(TrialLimits::stricter)
    };
    strictest(new, old).or_else(|| strictest(old, new)).or_else(|| strictest(new, &[])).unwrap_or(TrialLimits::NONE)
}

/// Copies a slice, with each event's index as its offset. Offsets from a source may repeat across streams.
fn renumbered(batch: &Batch, events: Range<usize>) -> Batch {
    let slice = batch.select(&Vec::from_iter(events.start as u32..events.end as u32));
    let offsets = Vec::from_iter(0..slice.len() as u64);
    let mut renumbered = Batch::from_stream(String::new(), slice.bodies().clone(), &offsets);
    slice.headers().iter().for_each(|column| renumbered.set_header(column.clone()));
    renumbered
}

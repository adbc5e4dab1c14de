//! Runs two lineups on copies of the same events, and tells how they differ. Nothing from here is delivered.
//!
//! Both start afresh, so a guest with state is compared with its like. Interceptors before the first that differs
//! run once, for both, so that they cannot make a difference by chance.

mod bad_times;
mod causes;
mod fate;
mod limits;
mod live;
mod report;
mod samples;

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bad_times::BadTimes;
use fate::Fate;
use weir_core::event::Batch;
use weir_core::sequencer::SequenceNumber;

use super::Passed;
use super::crew::Crew;
use super::version::Version;
pub use limits::Limits;
pub use live::{ENOUGH_EVENTS, Finding, LiveTrial, have_same_guests};
pub use report::Report;
pub use samples::Samples;

/// For each event of a batch, the partitions that it would go to, or why a sink would refuse it.
pub type Destinations<'a> = &'a dyn Fn(&Batch) -> Vec<Result<Vec<String>, String>>;

/// Slices of a batch grow while they take less than this, so that a slow or looping guest is found out on few events.
const BRISK: Duration = Duration::from_millis(250);
const GROWTH: usize = 8;

pub struct Trial {
    before: Vec<Crew>,
    old: Side,
    new: Side,
    bad_times: BadTimes,
    /// How many events to take next.
    slice: usize,
    pub limits: Limits,
    pub report: Report,
}

struct Side {
    /// The interceptors that differ.
    own: Vec<Crew>,
    after: Vec<Crew>,
    /// What `own` has taken, and for how many events.
    cost: (Duration, u64),
}

/// One slice on its way. An event is known by its offset, which is its place in the slice.
struct Round {
    started: Instant,
    /// Events from here on were given up, because failures took too long.
    horizon: usize,
}

impl Trial {
    pub fn new(old: &[Arc<Version>], new: &[Arc<Version>]) -> Self {
        let is_same = |(one, other): &(&Arc<Version>, &Arc<Version>)| Arc::ptr_eq(one, other);
        let head = old.iter().zip(new).take_while(is_same).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
        let crews = |versions: &[Arc<Version>]| versions.iter().map(|it| Crew::new(it.understudy())).collect();
        let side = |lineup: &[Arc<Version>]| {
            let (own, after) = lineup[head..].split_at(lineup.len() - head - tail);
            Side { own: crews(own), after: crews(after), cost: Default::default() }
        };
        let (limits, bad_times) = (limits_of_change(old, new), BadTimes::of(old.iter().chain(new)));
        let (before, old, new) = (crews(&old[..head]), side(old), side(new));
        Self { before, old, new, bad_times, slice: 1, limits, report: Report::default() }
    }

    /// Adds a batch to the report, for as long as `goes_on` says. Returns how many of its events were left.
    /// An error means that a guest does not start.
    pub fn take(
        &mut self,
        batch: &Batch,
        destinations: Destinations,
        mut goes_on: impl FnMut(&Report) -> bool,
    ) -> Result<usize> {
        let mut next = 0;
        while next < batch.len() && goes_on(&self.report) {
            let started = Instant::now();
            let taken = self.compare(batch, next..batch.len().min(next + self.slice), destinations)?;
            let is_brisk = started.elapsed() < BRISK;
            let slice = if is_brisk { self.slice.max(taken * GROWTH) } else { taken / 2 };
            self.slice = slice.clamp(1, Batch::MAX_EVENTS);
            next += taken;
        }
        Ok(batch.len() - next)
    }

    /// Returns how many of the events it got through: at least one.
    fn compare(&mut self, batch: &Batch, events: Range<usize>, destinations: Destinations) -> Result<usize> {
        let mut round = Round { started: Instant::now(), horizon: events.len() };
        let mut common = Passed::of(renumbered(batch, events.clone()));
        for crew in &self.before {
            round.run(crew, &mut common, |_, _| {})?;
        }
        let mut reached: Vec<_> = common.batches.iter().flat_map(fate::numbers).collect();
        reached.dedup();

        let new = self.new.fates(&common.batches, &mut round, destinations, &self.bad_times)?;
        let old = self.old.fates(&common.batches, &mut round, destinations, &self.bad_times)?;
        for number in reached.into_iter().filter(|&number| number < round.horizon) {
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
        Ok(round.horizon)
    }
}

impl Side {
    fn fates(
        &mut self,
        input: &[Batch],
        round: &mut Round,
        destinations: Destinations,
        bad_times: &BadTimes,
    ) -> Result<Vec<Fate>> {
        let size = input.iter().flat_map(fate::numbers).max().map_or(0, |last| last + 1);
        let (mut fates, mut passed) =
            (vec![Fate::default(); size], Passed { batches: input.to_vec(), ..Passed::default() });
        let started = Instant::now();
        for crew in &self.own {
            fate::note_arrivals(&mut fates, &passed, &crew.version.stage.name);
            round.run(crew, &mut passed, |number, failure| fates[number].failure = Some(failure))?;
        }
        self.cost.0 += started.elapsed();
        self.cost.1 += input.iter().map(Batch::len).sum::<usize>() as u64;

        fate::note_outputs(&mut fates, &passed);
        for crew in &self.after {
            fate::note_arrivals(&mut fates, &passed, &crew.version.stage.name);
            round.run(crew, &mut passed, |_, _| {})?;
        }
        fate::note_ends(&mut fates, passed, destinations, bad_times);
        Ok(fates)
    }

    /// The guests' own, under names such as `r1.i1.time_missing`.
    fn counters(&self) -> impl Iterator<Item = (String, u64)> {
        self.own.iter().chain(&self.after).flat_map(|crew| {
            let name = &crew.version.stage.name;
            crew.version.guest.counters().into_iter().map(move |(counter, count)| (format!("{name}.{counter}"), count))
        })
    }
}

impl Round {
    fn run(&mut self, crew: &Crew, passed: &mut Passed, mut failed: impl FnMut(usize, String)) -> Result<()> {
        let work = crew.work(SequenceNumber::default(), &passed.batches, |poison| {
            let number = fate::numbers(poison.event).next().unwrap_or_default();
            failed(number, poison.failure.to_string());
            if self.started.elapsed() < BRISK {
                return ControlFlow::Continue(());
            }
            self.horizon = self.horizon.min(number + 1);
            ControlFlow::Break(())
        })?;
        crew.apply(work, passed);
        Ok(())
    }
}

/// The strictest limits of the interceptors that are new or changed, or else of those that are gone, or else of all.
fn limits_of_change(old: &[Arc<Version>], new: &[Arc<Version>]) -> Limits {
    let strictest = |lineup: &[Arc<Version>], except: &[Arc<Version>]| {
        let judged = lineup.iter().filter(|version| !except.iter().any(|it| Arc::ptr_eq(it, version)));
        judged.map(|version| version.stage.keys.trial).reduce(Limits::stricter)
    };
    strictest(new, old).or_else(|| strictest(old, new)).or_else(|| strictest(new, &[])).unwrap_or(Limits::NONE)
}

/// A source's own offsets need not differ: two streams may share one.
fn renumbered(batch: &Batch, events: Range<usize>) -> Batch {
    let slice = batch.select(&Vec::from_iter(events.start as u32..events.end as u32));
    let offsets = Vec::from_iter(0..slice.len() as u64);
    let mut renumbered = Batch::from_stream(String::new(), slice.bodies().clone(), &offsets);
    slice.headers().iter().for_each(|column| renumbered.set_header(column.clone()));
    renumbered
}

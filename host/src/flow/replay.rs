//! Brings dead letters back into a flow, each at the part that refused it.
//!
//! It runs on the thread that takes checkpoints, so the one that first covers a replayed event
//! also records that its letter has been replayed.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, Origin};
use weir_core::sequencer::Cancelled;
use weir_storage::dead_letters::{DeadLetterStore, LEDGER_KEY, Letter, Replayed, Selection};
use weir_storage::ledger::{Checkpoint, Update};

use super::Flow;
use super::attempt::Attempt;
use super::outlet::Message;
use crate::topology::FlowPlan;

/// How long a flow that is starting or rewinding has to take an order.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub selection: Selection,
    /// The part at which letters enter, in place of the one that refused each.
    pub at: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub replayed: u64,
    /// The letters that have no place to enter, by the part that refused them.
    pub left: BTreeMap<String, u64>,
}

pub struct Order {
    replay: Replay,
    report: Sender<Result<Report>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Entrance {
    /// A source, and how many of its interceptors are passed over.
    Chain(usize, usize),
    Sink(usize),
}

impl Flow {
    /// Returns once the replayed events are committed.
    pub fn replay(&self, replay: &Replay) -> Result<Report> {
        let failed = || {
            let fault = self.fault.ongoing().map_or("it is not running".to_owned(), |(message, _)| message);
            anyhow!(
                "{}: the replay did not finish: {fault}\n  help: run it again: no letter is replayed twice",
                self.plan.name
            )
        };
        let (report, reported) = crossbeam_channel::bounded(1);
        self.orders.0.send_timeout(Order { replay: replay.clone(), report }, PATIENCE).map_err(|_| failed())?;
        reported.recv().map_err(|_| failed())?
    }

    /// Runs the flow for a replay alone: its sources are not read.
    pub fn replay_alone(&mut self, replay: &Replay) -> Result<Report> {
        self.reads_sources = false;
        std::thread::scope(|scope| {
            let replaying = scope.spawn(|| {
                let report = self.replay(replay);
                self.stop.store(true, Ordering::Relaxed);
                report
            });
            let outcome = self.run();
            // An order that still waits would wait in vain.
            while !replaying.is_finished() {
                self.orders.1.recv_timeout(super::TICK).ok();
            }
            let report = replaying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            report.and_then(|report| outcome.map(|()| report))
        })
    }

    pub fn dead_letters(&self) -> Result<DeadLetterStore> {
        let home = self.home.get().cloned().map_or_else(|| self.plan.find_home(&self.stores), Ok)?;
        self.plan.dead_letters_at(&home, &self.stores)
    }
}

/// The interceptors and sinks by name. `with_sources` adds what only an operator can name: the sources, and
/// a single source's interceptors by their short names.
fn entrances(plan: &FlowPlan, guests: &[Vec<String>], with_sources: bool) -> BTreeMap<String, Entrance> {
    let mut entrances = BTreeMap::new();
    for (index, source) in plan.sources.iter().enumerate() {
        entrances.extend(with_sources.then(|| (source.name.clone(), Entrance::Chain(index, 0))));
        let stages = guests[index].iter().enumerate();
        entrances.extend(stages.map(|(stage, name)| (name.clone(), Entrance::Chain(index, stage))));
    }
    if let ([source], true) = (&plan.sources[..], with_sources) {
        let short = |(name, entrance): (&String, &Entrance)| {
            Some((name.strip_prefix(&source.name)?.strip_prefix('.')?.to_owned(), *entrance))
        };
        entrances = entrances.iter().filter_map(short).chain(entrances.clone()).collect();
    }
    entrances.extend(plan.sinks.iter().enumerate().map(|(index, sink)| (sink.name.clone(), Entrance::Sink(index))));
    entrances
}

/// Keeps a replay from taking an event round a protective guest, wherever the operator says it should enter.
struct Protection<'a> {
    plan: &'a FlowPlan,
    /// The interceptors of each source.
    guests: &'a [Vec<String>],
    /// The protective ones among them.
    all: Vec<String>,
}

impl Protection<'_> {
    /// Whether the letter has passed each protective guest of its source, or will from this entrance.
    fn covers(&self, letter: &Letter, entrance: Entrance, is_named: bool) -> bool {
        let is_of =
            |part: &str, source: &str| part.strip_prefix(source).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        let parts = || letter.passed.iter().chain([&letter.refused_by]);
        let own = self.plan.sources.iter().position(|source| parts().any(|part| is_of(part, &source.name)));
        let (source, ahead) = match entrance {
            Entrance::Chain(source, stage) => (own.or(Some(source)), &self.guests[source][stage..]),
            Entrance::Sink(_) => (own, &[][..]),
        };
        // Such a letter does not say which guests it has passed, so only the operator can know.
        let is_of_sink = letter.passed.is_empty() && self.plan.sinks.iter().any(|sink| sink.name == letter.refused_by);
        let mut needed = self.all.iter().filter(|guest| source.is_none_or(|it| self.guests[it].contains(guest)));
        (is_named && is_of_sink) || needed.all(|guest| letter.passed.contains(guest) || ahead.contains(guest))
    }
}

/// Letters that enter at one place, and are not in the flow yet.
struct Gathering<'a> {
    attempt: &'a Attempt<'a>,
    entrance: Entrance,
    batch: Batch,
}

impl Gathering<'_> {
    fn add(&mut self, entrance: Entrance, letter: &Letter) -> Result<()> {
        if entrance != self.entrance || self.batch.is_full() {
            self.send()?;
        }
        self.entrance = entrance;
        let origin = Origin { stream: self.batch.add_stream(letter.stream.clone()), offset: letter.offset };
        let event = self.batch.push(&letter.body()?, origin);
        letter.headers.iter().for_each(|(name, value)| self.batch.header_mut(name).set(event, value));
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        match (self.entrance, mem::take(&mut self.batch)) {
            (_, batch) if batch.is_empty() => Ok(()),
            (Entrance::Chain(source, stage), batch) => self.attempt.intakes[source].inject(batch, stage),
            (Entrance::Sink(sink), batch) => {
                Ok(self.attempt.links[sink].queue.send(Message::Replayed(batch)).map_err(|_| Cancelled)?)
            }
        }
    }
}

impl Attempt<'_> {
    /// After an error the flow must rewind, since events may be in it that no checkpoint will mark as replayed.
    pub(super) fn take_replay_order(&self) -> Result<()> {
        let Ok(Order { replay, report }) = self.flow.orders.1.try_recv() else { return Ok(()) };
        let outcome = self.replay(&replay);
        let failure = outcome.as_ref().err().map(|error| anyhow!("a replay failed: {error:#}"));
        report.send(outcome).ok();
        failure.map_or(Ok(()), Err)
    }

    fn replay(&self, Replay { selection, at }: &Replay) -> Result<Report> {
        // Letters that this replay makes are past the lengths that the shelf knows.
        let (shelf, mut report) = (self.flow.dead_letters()?, Report::default());
        let guests: Vec<_> = self.flow.plan.sources.iter().map(|source| source.chain.interceptors()).collect();
        let entrances = entrances(&self.flow.plan, &guests, at.is_some());
        let protection = Protection { plan: &self.flow.plan, guests: &guests, all: self.flow.plan.protective_guests() };
        let for_each_file = |update: Update| shelf.stems.iter().map(move |stem| (stem.clone(), update.clone()));
        // A claim evicts another agent that is replaying the same file.
        self.commit_to_letters(for_each_file(Update::Claim(Replayed::default().to_record())).collect())?;

        let mut gathering = Gathering { attempt: self, entrance: Entrance::Sink(0), batch: Batch::default() };
        let (mut marks, mut finished) = (Vec::new(), Vec::new());
        for stem in shelf.stems.iter().take_while(|_| !self.flow.is_stopping()) {
            let mut replayed = Replayed::recorded(&self.writer.snapshot(), stem)?;
            let lines = shelf.read(stem, |number, letter| {
                if replayed.0.contains(&number) || !selection.has(&letter) {
                    return Ok(());
                }
                // Or it would get round an interceptor, such as a mask, that has been put in front since.
                let skips_none = |entrance: &&Entrance| match **entrance {
                    Entrance::Chain(source, stage) => {
                        guests[source][..stage].iter().all(|it| letter.passed.contains(it))
                    }
                    Entrance::Sink(_) => true,
                };
                let is_safe = |entrance: &&Entrance| protection.covers(&letter, **entrance, at.is_some());
                let own = || entrances.get(&letter.refused_by).filter(skips_none);
                let Some(&entrance) = at.as_ref().map_or_else(own, |at| entrances.get(at)).filter(is_safe) else {
                    *report.left.entry(letter.refused_by).or_default() += 1;
                    return Ok(());
                };
                replayed.0.insert(number);
                report.replayed += 1;
                gathering.add(entrance, &letter)
            })?;
            marks.push((stem.clone(), Update::Advance(replayed.to_record())));
            finished.extend((lines == Some(replayed.0.len() as u64)).then_some(stem));
            if self.schedule.wait(Duration::ZERO) {
                gathering.send()?;
                self.checkpoint(false, mem::take(&mut marks))?;
            }
        }
        gathering.send()?;
        self.checkpoint(false, marks)?;

        finished.iter().try_for_each(|stem| shelf.remove(stem))?;
        let forgotten = finished.into_iter().map(|stem| (stem.clone(), Update::Forget));
        self.commit_to_letters(forgotten.chain(for_each_file(Update::Release)).collect())?;
        Ok(report)
    }

    fn commit_to_letters(&self, updates: Vec<(String, Update)>) -> Result<()> {
        let mut checkpoint = Checkpoint::default();
        checkpoint.add_progress(LEDGER_KEY, updates);
        Ok(self.writer.commit(&checkpoint).map(drop)?)
    }
}

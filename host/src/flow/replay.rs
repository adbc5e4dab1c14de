//! Brings dead letters back into a flow, each at the component that refused it.
//!
//! A replay runs on the thread that takes checkpoints. So the first checkpoint that covers a replayed event also
//! records that the event's letter has been replayed, and no letter is replayed twice.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, Guest, Lineage, Origin};
use weir_storage::dead_letters::{DeadLetterStore, LEDGER_KEY, Letter, Replayed, Selection};
use weir_storage::ledger::{Checkpoint, Update, Writer};

use super::checkpointer::Checkpointer;
use super::context::FlowContext;
use super::sink_task::{Message, SinkHandle};
use super::source_task::SourceTask;
use crate::topology::FlowPlan;

/// How long a request waits for a flow that is starting or rewinding.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Which dead letters to replay, and where they enter the flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    pub selection: Selection,
    /// The component at which all the letters enter, in place of the component that refused each letter.
    pub at: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ReplayReport {
    pub replayed: u64,
    /// The number of letters that had no place to enter, by the component that refused them.
    pub left: BTreeMap<String, u64>,
}

/// A replay, and where to send its outcome.
type Request = (Replay, Sender<Result<ReplayReport>>);

/// Hands replays from the agent's threads to the coordinator of the running attempt.
pub struct ReplayRequests(Sender<Request>, Receiver<Request>);

impl ReplayRequests {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        Self(sender, receiver)
    }

    /// Waits for the outcome of the replay. Returns `None` if no attempt takes the request, or answers it.
    pub fn submit(&self, replay: &Replay) -> Option<Result<ReplayReport>> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.0.send_timeout((replay.clone(), reply), REQUEST_TIMEOUT).ok()?;
        outcome.recv().ok()
    }

    /// Drops the next request unanswered, if one comes within the timeout.
    pub fn refuse(&self, timeout: Duration) {
        self.1.recv_timeout(timeout).ok();
    }

    /// Runs the replay that is waiting, if there is one. After an error the flow must rewind, because it may hold
    /// events whose letters no checkpoint will mark as replayed.
    pub fn serve(&self, checkpointer: &mut Checkpointer) -> Result<()> {
        let Ok((replay, reply)) = self.1.try_recv() else { return Ok(()) };
        let outcome = run(&replay, checkpointer);
        let failure = outcome.as_ref().err().map(|error| anyhow!("a replay failed: {error:#}"));
        reply.send(outcome).ok();
        failure.map_or(Ok(()), Err)
    }
}

/// The flow's dead letters, as far as they are committed now.
pub fn dead_letter_store(FlowContext { plan, stores, home, .. }: &FlowContext) -> Result<DeadLetterStore> {
    let home = home.get().cloned().map_or_else(|| plan.find_home(stores), Ok)?;
    plan.dead_letters_at(&home, stores)
}

fn run(Replay { selection, at }: &Replay, checkpointer: &mut Checkpointer) -> Result<ReplayReport> {
    let Checkpointer { context, writer, schedule, sources, sinks, .. } = *checkpointer;
    // The store knows the files' present lengths, so the replay does not read the new letters that it makes itself.
    let (store, mut report) = (dead_letter_store(context)?, ReplayReport::default());
    let entry_points = EntryPoints::new(&context.plan, at.as_deref());
    let for_each_file = |update: Update| store.stems.iter().map(move |stem| (stem.clone(), update.clone()));
    // A claim fences any other agent that is replaying the same file.
    commit_to_letters(writer, for_each_file(Update::Claim(Replayed::default().to_record())).collect())?;

    let mut batcher = Batcher { sources, sinks, first: None, batch: Batch::default() };
    let (mut progress, mut finished) = (Vec::new(), Vec::new());
    for stem in store.stems.iter().take_while(|_| !context.is_stopping()) {
        let mut replayed = Replayed::recorded(&writer.snapshot(), stem)?;
        let lines = store.read(stem, |number, letter| {
            if replayed.0.contains(&number) || !selection.has(&letter) {
                return Ok(());
            }
            let Some(entry_point) = entry_points.choose(&letter) else {
                *report.left.entry(letter.refused_by).or_default() += 1;
                return Ok(());
            };
            replayed.0.insert(number);
            report.replayed += 1;
            batcher.add(entry_point, &letter)
        })?;
        progress.push((stem.clone(), Update::Advance(replayed.to_record())));
        finished.extend(lines.is_some_and(|lines| lines.is_subset(&replayed.0)).then_some(stem));
        if schedule.wait(Duration::ZERO) {
            batcher.send()?;
            checkpointer.checkpoint(false, mem::take(&mut progress))?;
        }
    }
    batcher.send()?;
    checkpointer.checkpoint(false, progress)?;

    finished.iter().try_for_each(|stem| store.remove(stem))?;
    let forgotten = finished.into_iter().map(|stem| (stem.clone(), Update::Forget));
    commit_to_letters(writer, forgotten.chain(for_each_file(Update::Release)).collect())?;
    Ok(report)
}

fn commit_to_letters(writer: &Writer, updates: Vec<(String, Update)>) -> Result<()> {
    let mut checkpoint = Checkpoint::default();
    checkpoint.add_progress(LEDGER_KEY, updates);
    Ok(writer.commit(&checkpoint).map(drop)?)
}

#[derive(Clone, Copy, PartialEq)]
enum EntryPoint {
    /// A source's index, and the number of the source's interceptors that are skipped.
    Chain(usize, usize),
    Sink(usize),
}

/// Chooses where each letter enters the flow. No letter gets around a protective guest, whatever the operator asks.
struct EntryPoints<'a> {
    plan: &'a FlowPlan,
    /// The component that the operator has named with `--at`.
    at: Option<&'a str>,
    by_name: BTreeMap<String, EntryPoint>,
    /// The names of each source's interceptors.
    interceptors: Vec<Vec<String>>,
    protective: Vec<String>,
}

impl<'a> EntryPoints<'a> {
    /// Interceptors and sinks are always entry points. An operator can also name a source, and if the flow has only one
    /// source, an interceptor by its short name.
    fn new(plan: &'a FlowPlan, at: Option<&'a str>) -> Self {
        let interceptors = Vec::from_iter(plan.sources.iter().map(|source| source.chain.interceptors()));
        let mut by_name = BTreeMap::new();
        for (index, source) in plan.sources.iter().enumerate() {
            by_name.extend(at.map(|_| (source.name.clone(), EntryPoint::Chain(index, 0))));
            let stages = interceptors[index].iter().enumerate();
            by_name.extend(stages.map(|(stage, name)| (name.clone(), EntryPoint::Chain(index, stage))));
        }
        if let ([source], Some(_)) = (&plan.sources[..], at) {
            let short = |(name, entry_point): (&String, &EntryPoint)| {
                Some((name.strip_prefix(&source.name)?.strip_prefix('.')?.to_owned(), *entry_point))
            };
            by_name = by_name.iter().filter_map(short).chain(by_name.clone()).collect();
        }
        by_name.extend(plan.sinks.iter().enumerate().map(|(index, sink)| (sink.name.clone(), EntryPoint::Sink(index))));
        Self { plan, at, by_name, interceptors, protective: plan.protective_guests() }
    }

    fn choose(&self, letter: &Letter) -> Option<EntryPoint> {
        // A letter must not get around an interceptor that has since been put in front of the one that refused it.
        let skips_none = |entry_point: &&EntryPoint| match **entry_point {
            EntryPoint::Chain(source, stage) => {
                self.interceptors[source][..stage].iter().all(|name| letter.passed.contains(name))
            }
            EntryPoint::Sink(_) => true,
        };
        let entry_point = match self.at {
            Some(at) => self.by_name.get(at),
            None => self.by_name.get(&letter.refused_by).filter(skips_none),
        };
        entry_point.copied().filter(|&entry_point| self.is_protected(letter, entry_point))
    }

    /// Whether the letter has passed each protective guest of its source, or will pass the guest from this entry point.
    fn is_protected(&self, letter: &Letter, entry_point: EntryPoint) -> bool {
        let is_of =
            |name: &str, source: &str| name.strip_prefix(source).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        let names = || letter.passed.iter().chain([&letter.refused_by]);
        let own = self.plan.sources.iter().position(|source| names().any(|name| is_of(name, &source.name)));
        let (source, ahead) = match entry_point {
            EntryPoint::Chain(source, stage) => (own.or(Some(source)), &self.interceptors[source][stage..]),
            EntryPoint::Sink(_) => (own, &[][..]),
        };
        // If a sink's letter does not list the guests that it has passed, only the operator can know where it is safe.
        let is_of_sink = letter.passed.is_empty() && self.plan.sinks.iter().any(|sink| sink.name == letter.refused_by);
        let mut needed = self.protective.iter().filter(|it| source.is_none_or(|of| self.interceptors[of].contains(it)));
        (self.at.is_some() && is_of_sink)
            || needed.all(|guest| letter.passed.iter().chain(&letter.rewritten).chain(ahead).any(|it| it == guest))
    }
}

/// Collects consecutive letters with one entry point and one past into a batch, and sends the batch into the flow.
struct Batcher<'a> {
    sources: &'a [SourceTask<'a>],
    sinks: &'a [SinkHandle],
    /// The batch's entry point and its first letter.
    first: Option<(EntryPoint, Letter)>,
    batch: Batch,
}

impl Batcher<'_> {
    fn add(&mut self, entry_point: EntryPoint, letter: &Letter) -> Result<()> {
        let is_alike = |(at, first): &(EntryPoint, Letter)| {
            (*at, first.epoch, &first.passed, &first.rewritten)
                == (entry_point, letter.epoch, &letter.passed, &letter.rewritten)
        };
        if !self.first.as_ref().is_some_and(is_alike) || self.batch.is_full() {
            self.send()?;
            self.first = Some((entry_point, letter.clone()));
        }
        let origin = Origin { stream: self.batch.add_stream(letter.stream.clone()), offset: letter.offset };
        let event = self.batch.push(&letter.body()?, origin);
        letter.headers.iter().for_each(|(name, value)| self.batch.header_mut(name).set(event, value));
        Ok(())
    }

    /// The events keep their epoch, so that a redo of that epoch replaces them too.
    fn send(&mut self) -> Result<()> {
        let (Some((entry_point, first)), mut batch) = (self.first.take(), mem::take(&mut self.batch)) else {
            return Ok(());
        };
        let also_passed = first.passed.iter().chain(&first.rewritten).map(|name| Guest::named(name)).collect();
        batch.set_lineage(Arc::new(Lineage { is_replay: true, also_passed, ..Lineage::default() }));
        batch.epoch = first.epoch;
        match entry_point {
            EntryPoint::Chain(source, stage) => self.sources[source].inject(batch, stage, &first.rewritten),
            EntryPoint::Sink(sink) => Ok(self.sinks[sink].send(Message::Replayed(batch))?),
        }
    }
}

//! What a flow's threads note for its vitals. Counts are kept by name, so they go on when a reload restarts the flow.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_core::metrics::{Calls, Count, FileStats, Lag, LatenessStats, Oldest, OwnCounters, Pace, TrafficStats};
use weir_storage::manifest::ManifestQueue;

use super::Tally;
use super::outlet::Message;
use crate::connector::source::Source;
use crate::topology::{FlowPlan, Role};

/// A source may have to go through all its files or partitions to answer.
const ASK_SOURCES_EVERY: Duration = Duration::from_millis(500);

/// What an agent's flows add to, through all its reloads.
#[derive(Default)]
pub struct Totals {
    /// Of its flows and parts, by kind and name.
    counts: Mutex<HashMap<(&'static str, String), Arc<Total>>>,
    pub(super) outbox: Arc<ManifestQueue>,
}

/// Each kind uses some of them.
#[derive(Default)]
pub struct Total {
    pub traffic: TrafficStats,
    /// The events that checkpoints cover.
    pub committed: Count,
    pub counters: OwnCounters,
    pub lateness: LatenessStats,
    pub files: Arc<FileStats>,
    pub rewinds: Count,
    pub checkpoints: Count,
    pub checkpoint_micros: Count,
}

/// In the order of the plan's parts.
pub struct Instruments {
    pub total: Arc<Total>,
    pub sources: Vec<SourceInstruments>,
    pub channels: Vec<Arc<Total>>,
    pub sinks: Vec<SinkInstruments>,
    pub last_checkpoint: Mutex<Instant>,
    /// Of closed files that are committed.
    pub unmoved: Oldest,
    pub starting: Calls,
    pub committing: Calls,
    pub moving: Calls,
}

pub struct SourceInstruments {
    pub total: Arc<Total>,
    pub uncommitted: Oldest,
    pub last_read: Mutex<Option<Instant>>,
    pub reading: Calls,
    pub intercepting: Calls,
    /// What the source last said, since it cannot be asked while it waits for a server.
    pub answer: Mutex<Option<Answer>>,
    pace: Mutex<Pace>,
}

#[derive(Clone)]
pub struct Answer {
    pub at: Instant,
    pub lag: Lag,
    pub fill: Option<f64>,
    pub fault: Option<(String, Duration)>,
    pub lesser_fault: Option<(String, Duration)>,
}

pub struct SinkInstruments {
    pub total: Arc<Total>,
    pub writing: Arc<Calls>,
    /// Its queue, while an attempt runs.
    pub feed: Mutex<Option<Sender<Message>>>,
}

impl Totals {
    /// Of the parts that a reload has removed.
    pub fn forget_unused(&self) {
        self.counts.lock().retain(|_, total| Arc::strong_count(total) > 1);
    }

    fn of(&self, kind: &'static str, name: &str) -> Arc<Total> {
        self.counts.lock().entry((kind, name.to_owned())).or_default().clone()
    }
}

impl Instruments {
    pub fn new(plan: &FlowPlan, sources: &[Mutex<Box<dyn Source>>], totals: &Totals) -> Self {
        let is_exit = plan.exit().is_some();
        let sources = plan.sources.iter().zip(sources).map(|(planned, source)| {
            let total = totals.of(if is_exit { "exit" } else { "source" }, &planned.name);
            total.counters.start_at(&source.lock().counters());
            SourceInstruments::new(total)
        });
        let sinks = plan.sinks.iter().enumerate().map(|(index, sink)| {
            let is_entrance = plan.channel_of(index).role == Role::Entrance;
            let total = totals.of(if is_entrance { "entrance" } else { "sink" }, &sink.name);
            total.counters.start_at(&sink.plan.counters());
            SinkInstruments { writing: total.files.calls.clone(), total, feed: Mutex::default() }
        });
        let channel_kind = if is_exit { "channel after its exit" } else { "channel" };
        Self {
            total: totals.of("flow", &plan.name),
            sources: sources.collect(),
            channels: plan.channels.iter().map(|channel| totals.of(channel_kind, &channel.name)).collect(),
            sinks: sinks.collect(),
            last_checkpoint: Mutex::new(Instant::now()),
            unmoved: Oldest::default(),
            starting: Calls::default(),
            committing: Calls::default(),
            moving: Calls::default(),
        }
    }

    /// `tallies` are those of the sources, and then of the sinks.
    pub fn note_checkpoint(&self, began: Instant, tallies: &[Tally]) {
        let (of_sources, of_sinks) = tallies.split_at(self.sources.len());
        self.sources.iter().zip(of_sources).for_each(|(source, tally)| source.total.committed.add(tally.read));
        self.sinks.iter().zip(of_sinks).for_each(|(sink, tally)| sink.total.committed.add(tally.written));
        self.total.checkpoints.add(1);
        self.total.checkpoint_micros.add(began.elapsed().as_micros() as u64);
        *self.last_checkpoint.lock() = Instant::now();
        self.finish_round();
    }

    /// The attempt has found nothing to read, so what the one before it left waits for no checkpoint.
    pub fn note_idleness(&self) {
        self.finish_round();
    }

    pub fn note_end_of_attempt(&self) {
        self.sources.iter().for_each(|source| source.uncommitted.begin_round());
        for sink in &self.sinks {
            *sink.feed.lock() = None;
            sink.total.files.note_abandoned();
            sink.total.files.closed.begin_round();
        }
    }

    pub fn unpublished_since(&self) -> Option<Instant> {
        let of_sources = self.sources.iter().filter_map(|source| source.uncommitted.since());
        let of_sinks = self.sinks.iter().filter_map(|sink| sink.total.files.unpublished_since());
        of_sources.chain(of_sinks).chain(self.unmoved.since()).min()
    }

    fn finish_round(&self) {
        self.sources.iter().for_each(|source| _ = source.uncommitted.finish_round());
        self.sinks.iter().for_each(|sink| self.unmoved.note(sink.total.files.closed.finish_round()));
    }
}

impl SourceInstruments {
    fn new(total: Arc<Total>) -> Self {
        Self {
            total,
            uncommitted: Oldest::default(),
            last_read: Mutex::default(),
            reading: Calls::default(),
            intercepting: Calls::default(),
            answer: Mutex::default(),
            pace: Mutex::default(),
        }
    }

    pub fn note_read(&self) {
        let now = Some(Instant::now());
        self.uncommitted.note(now);
        *self.last_read.lock() = now;
    }

    /// For whoever holds the source anyway. It is asked only now and then.
    pub fn ask(&self, source: &dyn Source) {
        let at = Instant::now();
        if self.answer.lock().as_ref().is_some_and(|answer| at - answer.at < ASK_SOURCES_EVERY) {
            return;
        }
        let mut lag = source.lag();
        lag.catch_up_seconds = self.pace.lock().note(at, lag.amount);
        self.total.counters.follow(&source.counters());
        let answer =
            Answer { at, lag, fill: source.fill(), fault: source.fault(), lesser_fault: source.lesser_fault() };
        let is_failing = answer.fault.is_some();
        let was_failing = self.answer.lock().replace(answer).is_some_and(|earlier| earlier.fault.is_some());
        self.total.traffic.errors.add((is_failing && !was_failing).into());
    }
}

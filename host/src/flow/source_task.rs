//! The source task: it takes batches from one source, through the source's interceptors, to its channels.
//!
//! Several workers run at once, and each worker carries one batch the whole way. Sequence numbers make the batches
//! reach the channels in the order in which they were read. No batch behind a checkpoint barrier reaches a channel
//! until the barrier is lifted.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use weir_core::event::{Batch, DeadLetter, Epoch, Lineage};
use weir_core::fault::Fatal;
use weir_core::sequencer::{Cancelled, SequenceNumber, Sequencer};
use weir_storage::ledger::{Update, Urgency, Writer};
use weir_storage::manifest::{Reads, Stretches, VersionCounts};
use weir_wasm::chain::{ChainRun, Passed, StartRefusal};

use super::context::{FlowContext, Mode, TICK};
use super::counts::EventCounts;
use super::epochs::{Entries, EpochTracker};
use super::metrics::SourceStats;
use super::queue::Queue;
use super::schedule::Schedule;
use super::sources::OpenSource;
use crate::connector::source::{Reading, Unsynced};
use crate::topology::PlannedSource;

/// Backpressure that is shorter than this is normal, and is not reported as a fault.
const TOLERATED_BACKPRESSURE: Duration = Duration::from_secs(5);

pub struct SourceTask<'a> {
    context: &'a FlowContext,
    planned: &'a PlannedSource,
    stats: &'a SourceStats,
    source: &'a OpenSource,
    waker: Option<Receiver<()>>,
    interceptors: ChainRun<'a>,
    channels: Vec<&'a Queue<'a>>,
    schedule: &'a Schedule,
    /// Locked by the one worker that waits for the source.
    /// The value is when a full channel first made the source wait, if the source is waiting.
    reader: Mutex<Option<Instant>>,
    /// Locked during each read, so that a barrier falls between two reads.
    state: Mutex<ReadState>,
    /// Lets the batches into the channels in their order, and holds the barrier.
    delivery: Sequencer,
    /// The counts of the batches that have been delivered since the last barrier.
    counts: Mutex<EventCounts>,
    epochs: Mutex<EpochTracker>,
}

type NextBatch = (SequenceNumber, BatchInput, Batch, Vec<DeadLetter>);

/// Describes a batch as it was before the interceptors.
struct BatchInput {
    /// The batch's events, and those that the source itself refused.
    events: u64,
    /// The lineage and the epoch of a batch that comes out of a file channel, or out of the dead letters.
    brought: Option<(Arc<Lineage>, Option<Epoch>)>,
    is_replay: bool,
    stretches: Stretches,
}

impl BatchInput {
    fn new(batch: &Batch, refused: &[DeadLetter], stretches: Stretches) -> Self {
        let brought = batch.lineage().map(|lineage| (lineage.clone(), batch.epoch));
        Self { events: (batch.len() + refused.len()) as u64, brought, is_replay: false, stretches }
    }
}

#[derive(Default)]
struct ReadState {
    next: SequenceNumber,
    /// Set by the last barrier or a cancellation. The workers then read no more.
    is_closed: bool,
    /// `Some` once the source has ended. The inner value is the source's failure, if it failed.
    ending: Option<Option<String>>,
}

impl ReadState {
    fn take_sequence_number(&mut self) -> SequenceNumber {
        let next = SequenceNumber(self.next.0 + 1);
        mem::replace(&mut self.next, next)
    }
}

impl<'a> SourceTask<'a> {
    /// `index` is the source's place in the plan, and `queues` are all the channels of the flow.
    pub fn new(
        index: usize,
        context: &'a FlowContext,
        source: &'a OpenSource,
        queues: &'a [Queue<'a>],
        schedule: &'a Schedule,
    ) -> Self {
        let planned = &context.plan.sources[index];
        Self {
            context,
            planned,
            stats: &context.metrics.sources[index],
            source,
            waker: source.lock().waker(),
            interceptors: planned.chain.start().until(&context.stop),
            channels: planned.channels.iter().map(|&channel| &queues[channel]).collect(),
            schedule,
            reader: Mutex::default(),
            state: Mutex::default(),
            delivery: Sequencer::default(),
            counts: Mutex::default(),
            epochs: Mutex::new(EpochTracker::new(&context.plan, planned)),
        }
    }

    /// Reads, intercepts and delivers one batch after another, until the source ends or the task is closed.
    pub fn run_worker(&self) -> Result<()> {
        while let Some((sequence_number, input, batch, refused)) = self.next_batch()? {
            let events = input.events;
            self.stats.note_received(&batch, &refused);
            let mut passed = self.stats.intercepting.during(|| self.interceptors.pass(sequence_number, batch))?;
            passed.dead_letters.extend(refused);
            self.delivery.pass(sequence_number, || self.deliver(input, passed))??;
            self.stats.note_accepted(events);
        }
        Ok(())
    }

    /// Sends replayed events through the interceptors from `first_stage` on, except those that a purge has `rewritten`
    /// them with, and then to the channels.
    pub fn inject(&self, mut batch: Batch, first_stage: usize, rewritten: &[String]) -> Result<()> {
        let sequence_number = self.state.lock().take_sequence_number();
        let also_passed = batch.lineage().map(|lineage| lineage.also_passed.clone()).unwrap_or_default();
        batch.set_lineage(Arc::new(Lineage { is_replay: true, also_passed, ..self.planned.lineage() }));
        let input = BatchInput { is_replay: true, ..BatchInput::new(&batch, &[], Stretches::default()) };
        let is_due = |stage, name: &str| stage >= first_stage && rewritten.iter().all(|it| it != name);
        let mut passed = self.interceptors.pass_chosen(&is_due, sequence_number, batch)?;
        passed.dead_letters.iter_mut().for_each(|letter| letter.rewritten = rewritten.to_vec());
        Ok(self.delivery.pass(sequence_number, || self.deliver(input, passed))??)
    }

    /// Waits for a batch. The dead letters are the events that the source itself has refused.
    fn next_batch(&self) -> Result<Option<NextBatch>> {
        let mut blocked_since = self.reader.lock();
        loop {
            let mut state = self.state.lock();
            if state.is_closed || state.ending.is_some() {
                return Ok(None);
            }
            let (batch, refused) = match self.read(&mut blocked_since)? {
                Reading::Events(batch, refused) => (batch, refused),
                Reading::Idle(pause) => {
                    parking_lot::MutexGuard::unlock_fair(state);
                    self.waker.as_ref().unwrap_or(&crossbeam_channel::never()).recv_timeout(pause.min(TICK)).ok();
                    continue;
                }
                Reading::End { failure } => {
                    state.ending = Some(failure);
                    self.schedule.ask(Urgency::Soon);
                    continue;
                }
            };
            self.stats.note_read();
            let input = BatchInput::new(&batch, &refused, self.source.lock().take_stretches());
            return Ok(Some((state.take_sequence_number(), input, batch, refused)));
        }
    }

    /// Reads from the source once, unless a channel is full or the interceptors cannot run.
    fn read(&self, blocked_since: &mut Option<Instant>) -> Result<Reading> {
        let (mut source, blocked) = (self.source.lock(), &self.stats.blocked);
        let _call = self.stats.reading.begin();
        if self.context.plan.reads_only_logs && self.planned.plan.log().is_none() {
            return Ok(Reading::End { failure: None });
        }
        let reading = match self.channels.iter().find_map(|channel| channel.backpressure()) {
            _ if let Some(reason_to_wait) = self.planned.chain.reason_to_wait() => {
                source.hold_back();
                blocked.raise(reason_to_wait);
                Reading::Idle(TICK)
            }
            Some(pressure) => {
                source.hold_back();
                if blocked_since.get_or_insert_with(Instant::now).elapsed() >= TOLERATED_BACKPRESSURE {
                    blocked.raise(format!("it waits, since {pressure}"));
                }
                Reading::Idle(TICK / 10)
            }
            None => {
                *blocked_since = None;
                // The fault is cleared on every read, because an earlier attempt may have raised it.
                blocked.clear();
                source.read().inspect_err(|_| self.stats.note_failure())?
            }
        };
        self.stats.poll(&**source);
        self.schedule.ask(source.urgency());
        if let (Reading::Idle(_), Mode::Drain { give_up_after }) = (&reading, self.context.mode)
            && let Some((fault, _)) = source.fault().or(blocked.ongoing()).filter(|it| it.1 >= give_up_after)
        {
            return Ok(Reading::End { failure: Some(format!("gave up (--give-up-after): {fault}")) });
        }
        Ok(reading)
    }

    /// Routes what the interceptors have made of one batch to the channels. Waits while a sink's queue is full.
    fn deliver(&self, input: BatchInput, passed: Passed) -> Result<(), Cancelled> {
        let Passed { batches, mut dead_letters, dropped, split, guests, .. } = passed;
        let replayed = if input.is_replay { input.events } else { 0 };
        let mut counts = EventCounts { read: input.events, replayed, dropped, split, ..EventCounts::default() };
        let (mut tracker, mut sent) = (self.epochs.lock(), Vec::new());
        let lineage = tracker.lineage(input.brought.as_ref().map(|(lineage, _)| lineage), &guests);
        let epoch = input.brought.as_ref().map_or_else(|| tracker.begin_batch(&lineage, input.stretches), |it| it.1);
        for mut batch in batches {
            batch.set_lineage(lineage.clone());
            batch.epoch = epoch;
            let routed = self.planned.selector.share(batch);
            counts.copied += routed.copies;
            for (channel, batch) in routed.batches {
                let events = batch.len() as u64;
                let missed = self.channels[channel].put(batch)?;
                counts.dropped += missed;
                sent.push((self.planned.channels[channel], events - missed));
            }
            if let Some((events, value)) = routed.unrouted {
                self.note_unrouted(events, value);
                counts.dropped += events;
            }
        }
        if input.brought.is_none() {
            let (read, dropped, rejected) = (counts.read, counts.dropped, dead_letters.len() as u64);
            tracker.finish_batch(VersionCounts { read, dropped, rejected, ..VersionCounts::default() }, &sent);
        }
        if !dead_letters.is_empty() {
            dead_letters.iter_mut().for_each(|letter| letter.epoch = epoch);
            self.channels[0].put_dead_letters(dead_letters)?;
        }
        *self.counts.lock() += counts;
        self.schedule.ask(Urgency::Usual);
        Ok(())
    }

    fn note_unrouted(&self, events: u64, value: Option<String>) {
        self.stats.note_unrouted(events);
        let (name, header) = (&self.planned.name, self.planned.selector.header().unwrap_or_default());
        if self.context.is_warning_due(&format!("{name}.selector")) {
            let which = value.map_or(format!("with no {header}"), |value| format!("whose {header} is {value:?}"));
            tracing::warn!("{name}: events {which} have no channel, and are dropped (help: set selector.default)");
        }
    }

    /// Asks the source to wind down, and returns whether a last checkpoint would now leave nothing behind in it.
    pub fn wind_down(&self) -> bool {
        self.source.lock().wind_down()
    }

    /// `Some` once the source has ended. The inner value is the source's failure, if it failed.
    pub fn ending(&self) -> Option<Option<String>> {
        self.state.lock().ending.clone()
    }

    /// Places a checkpoint barrier behind the batches that have been read. Returns the source's positions at the
    /// barrier, the ranges that it has read, and the input files to sync.
    ///
    /// The workers go on reading, unless this barrier is the last. They deliver no later batch until [`Self::resume`].
    pub fn place_barrier(&self, is_last: bool) -> (Vec<(String, Update)>, Reads, Unsynced) {
        let mut state = self.state.lock();
        state.is_closed |= is_last;
        self.delivery.set_barrier(state.next);
        self.stats.uncommitted.begin_step();
        self.stats.reading.during(|| {
            let mut source = self.source.lock();
            (source.progress(), source.take_reads(), source.take_unsynced())
        })
    }

    /// Waits until every batch before the barrier is in the channels, and returns the counts since the last barrier.
    pub fn wait_for_barrier(&self) -> Result<EventCounts, Cancelled> {
        self.delivery.wait_for_barrier()?;
        Ok(mem::take(&mut self.counts.lock()))
    }

    /// Fails if interceptors that changed while the agent was down have lost too many events before the barrier.
    pub fn check_start(&self, is_last: bool) -> Result<()> {
        let is_drain = self.context.is_drain();
        let destinations = |batch: &Batch| self.context.plan.trial_destinations(self.planned, batch);
        let checked = self.interceptors.check_start(&destinations, is_drain && is_last && !self.context.is_stopping());
        checked.map_err(|error| match error.downcast_ref() {
            // A retry would be refused again, because nothing can change the interceptors of a drain.
            Some(StartRefusal { is_final: true, .. }) if is_drain => Fatal(error.to_string()).into(),
            _ => error,
        })
    }

    /// Returns the epochs' entries that have changed since the last barrier. Call it while a barrier holds.
    pub fn take_entries(&self, writer: &Writer, ends_epoch: bool) -> Entries {
        self.epochs.lock().take_entries(writer, ends_epoch)
    }

    /// Lifts the barrier.
    pub fn resume(&self) {
        self.delivery.lift_barrier();
    }

    /// Whether the task has read nothing at all in this attempt.
    pub fn is_idle(&self) -> bool {
        self.state.lock().next == SequenceNumber::default()
    }

    /// How soon the task needs another checkpoint, for the batches that came behind the last barrier.
    pub fn urgency(&self) -> Urgency {
        let usual = if self.counts.lock().read > 0 { Urgency::Usual } else { Urgency::Never };
        // Only a source with a waker is asked. Such a source has clients that wait, and is never locked for long.
        usual.max(self.waker.as_ref().map(|_| self.source.lock().urgency()).unwrap_or_default())
    }

    pub fn cancel(&self) {
        self.delivery.cancel();
        self.interceptors.cancel();
        self.state.lock().is_closed = true;
    }
}

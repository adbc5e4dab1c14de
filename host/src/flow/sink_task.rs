//! The sink task: one thread that owns a sink, and works through the sink's queue.
//!
//! Batches, dead letters and checkpoint barriers share the queue. So when the task answers a barrier, its files hold
//! exactly the events that came before the barrier.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use weir_core::event::{Batch, DeadLetter};
use weir_core::fault::InComponent;
use weir_core::metrics::Volume;
use weir_core::sequencer::Cancelled;
use weir_storage::dead_letters::DeadLetters;
use weir_storage::ledger::{FileId, FileRecord, Writer};
use weir_storage::manifest::VersionCounts;
use weir_storage::store::Location;

use super::context::{FlowContext, TICK};
use super::counts::EventCounts;
use super::dead_letters::DeadLetterFolders;
use super::epochs::{Entries, SinkTallies};
use super::errors::{self, SinkExcluded};
use super::failover::{Failover, SinkRetryPolicy};
use super::metrics::{ChannelStats, SinkStats};
use super::schedule::Schedule;
use crate::connector::sink::Sink;

/// The number of batches in a file sink's queue: enough to ride out a write, and few enough to bound the memory.
const QUEUE_LENGTH: usize = 4;
/// A sink that has had no batch for this long no longer puts checkpoints off to collect events for a backfill.
const IDLE_AFTER: Duration = Duration::from_secs(1);

pub enum Message {
    Events(Arc<Batch>),
    /// Replayed dead letters that enter the flow at this sink. No source has counted them as read.
    Replayed(Batch),
    /// Events that a source or an interceptor has refused. They share the queue, so one checkpoint covers them too.
    DeadLetters(Vec<DeadLetter>),
    /// Asks the task to close the files with these final names, because markers or a repair wait for them.
    Close(Arc<BTreeSet<Location>>),
    /// Asks the sink to sync its files, and to answer with [`Prepared`].
    Barrier {
        is_last: bool,
    },
}

/// A sink's answer to a checkpoint barrier.
pub struct Prepared {
    pub files: Vec<(FileId, FileRecord)>,
    /// The counts since the last barrier.
    pub counts: EventCounts,
    pub entries: Entries,
}

/// How the other tasks reach a sink task. Both channels disconnect when the sink task ends.
pub struct SinkHandle {
    pub queue: Sender<Message>,
    pub prepared: Receiver<Prepared>,
}

impl SinkHandle {
    /// Waits for room in the queue. Fails if the sink task has ended.
    pub fn send(&self, message: Message) -> Result<(), Cancelled> {
        self.queue.send(message).map_err(|_| Cancelled)
    }
}

pub struct SinkTask<'a> {
    /// The sink's place in the plan.
    index: usize,
    context: &'a FlowContext,
    failover: &'a Failover,
    letter_folders: &'a DeadLetterFolders,
    writer: &'a Writer,
    is_over: &'a AtomicBool,
    stats: &'a SinkStats,
    channel_stats: &'a ChannelStats,
    sink: Box<dyn Sink + 'a>,
    dead_letters: DeadLetters,
    queue: Receiver<Message>,
    prepared: Sender<Prepared>,
    /// The counts since the last barrier.
    counts: EventCounts,
    tallies: SinkTallies,
}

impl<'a> SinkTask<'a> {
    pub fn new(
        index: usize,
        context: &'a FlowContext,
        failover: &'a Failover,
        letter_folders: &'a DeadLetterFolders,
        writer: &'a Arc<Writer>,
        is_over: &'a AtomicBool,
    ) -> (Self, SinkHandle) {
        let (planned, stats) = (&context.plan.sinks[index], &context.metrics.sinks[index]);
        // A checkpoint waits for the whole queue, and a network sink can take long over one batch.
        let length = if planned.root.is_some() { QUEUE_LENGTH } else { 1 };
        let (queue_sender, queue) = crossbeam_channel::bounded(length);
        let (prepared, prepared_receiver) = crossbeam_channel::bounded(1);
        let mut sink = planned.plan.start(writer, Box::new(SinkRetryPolicy::new(index, context, failover, is_over)));
        sink.report_to(&stats.totals.files);
        *stats.queue.lock() = Some(queue_sender.clone());
        let task = Self {
            index,
            context,
            failover,
            letter_folders,
            writer,
            is_over,
            stats,
            channel_stats: &context.metrics.channels[context.plan.channel_index_of(index)],
            sink,
            dead_letters: DeadLetters::new(writer),
            queue,
            prepared,
            counts: EventCounts::default(),
            tallies: SinkTallies::default(),
        };
        (task, SinkHandle { queue: queue_sender, prepared: prepared_receiver })
    }

    pub fn name(&self) -> &'a str {
        &self.context.plan.sinks[self.index].name
    }

    fn table(&self) -> Option<&'a Location> {
        self.context.plan.sinks[self.index].table()
    }

    /// Works through the queue until the last barrier, or until the attempt is over.
    pub fn run(&mut self, schedule: &Schedule) -> Result<()> {
        let (mut next_tick, mut last_batch) = (Instant::now() + TICK, Instant::now());
        while !self.is_over.load(Ordering::Relaxed) {
            let message = self.queue.recv_deadline(next_tick);
            let _call = self.stats.writing().begin();
            match message {
                Ok(Message::Events(batch)) => {
                    self.channel_stats.totals.traffic.went_out(Volume::of(&batch));
                    self.stats.offered.add(batch.len() as u64);
                    self.write(&batch)?;
                    self.stats.note_taken(batch.len() as u64);
                    last_batch = Instant::now();
                }
                Ok(Message::Replayed(batch)) => {
                    self.counts.read += batch.len() as u64;
                    self.counts.replayed += batch.len() as u64;
                    self.write(&batch)?;
                }
                Ok(Message::Close(files)) => {
                    self.call(|sink| sink.close(&files))?;
                    self.dead_letters.close(&files)?;
                }
                Ok(Message::DeadLetters(letters)) => self.write_dead_letters(&letters)?,
                Ok(Message::Barrier { is_last }) => {
                    self.prepare(is_last)?;
                    if is_last {
                        break;
                    }
                }
                Err(_) => {}
            }
            if Instant::now() >= next_tick {
                self.call(|sink| sink.tick())?;
                if self.dead_letters.has_open_file() {
                    self.dead_letters.move_to(&*self.letter_folders.current(self.context, self.writer)?)?;
                }
                next_tick = Instant::now() + TICK;
            }
            let is_busy = last_batch.elapsed() < IDLE_AFTER || !self.queue.is_empty();
            schedule.put_off(self.index, is_busy && self.sink.is_gathering());
            schedule.ask(self.sink.urgency().max(self.dead_letters.urgency()));
        }
        Ok(())
    }

    /// Calls the sink. If the call fails and the flow can do without the sink, the sink is excluded.
    fn call<T>(&mut self, call: impl FnOnce(&mut dyn Sink) -> Result<T>) -> Result<T> {
        call(&mut *self.sink).or_else(|error| {
            // A fenced writer is not the sink's fault.
            if errors::is_fenced(&error) {
                return Err(error);
            }
            self.stats.note_failure();
            // A sink that gave up only because the attempt was over is not excluded.
            if !self.is_over.load(Ordering::Relaxed) && self.failover.exclude(&self.context.plan, self.index, &error) {
                return Err(SinkExcluded.into());
            }
            Err(error).context(InComponent(self.name().to_owned()))
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.stats.note_arrival(batch);
        let refused = self.call(|sink| sink.write(batch))?;
        let (taken, dropped, rejected) = (batch.len() as u64, self.sink.take_dropped(), refused.len() as u64);
        let written = taken - dropped - rejected;
        self.stats.note_written(batch, &refused, dropped);
        (self.counts.written, self.counts.dropped) = (self.counts.written + written, self.counts.dropped + dropped);
        if let Some(epoch) =
            batch.epoch.filter(|_| self.table().is_some() && batch.lineage().is_some_and(|it| !it.is_replay))
        {
            self.tallies.count(epoch, VersionCounts { written, dropped, rejected, taken, ..VersionCounts::default() });
        }
        self.write_dead_letters(&refused)
    }

    /// Syncs the sink's files and the dead letters, and answers the barrier.
    fn prepare(&mut self, is_last: bool) -> Result<()> {
        let mut files = self.call(|sink| sink.prepare(is_last))?;
        self.stats.totals.files.closed.begin_step();
        self.counts.files = files.iter().filter(|(_, file)| !file.is_open()).count() as u64;
        files.extend(self.dead_letters.prepare(is_last)?);
        let entries = self.table().map(|table| self.tallies.take_entries(table)).unwrap_or_default();
        Ok(self
            .prepared
            .send(Prepared { files, counts: mem::take(&mut self.counts), entries })
            .map_err(|_| Cancelled)?)
    }

    fn write_dead_letters(&mut self, letters: &[DeadLetter]) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let folders = self.letter_folders.current(self.context, self.writer)?;
        for DeadLetter { refused_by, reason, stream, offset, .. } in
            letters.chunk_by(|one, other| one.refused_by == other.refused_by).map(|run| &run[0])
        {
            if self.context.is_warning_due(refused_by) {
                let reason: String =
                    reason.lines().next().unwrap_or_default().chars().filter(|it| !it.is_control()).collect();
                let folder = &folders.current;
                tracing::warn!(
                    "{refused_by}: the event at offset {offset} of {stream:?} goes to the dead letters in {folder}: \
                     {reason}"
                );
            }
        }
        self.counts.rejected += letters.len() as u64;
        Ok(self.dead_letters.write(letters, &folders)?)
    }
}

//! A sink's thread, and the queue that feeds it.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use weir_core::event::{Batch, DeadLetter, Lineage};
use weir_core::metrics::{TrafficStats, Volume};
use weir_core::sequencer::Cancelled;
use weir_storage::dead_letters::DeadLetters;
use weir_storage::ledger::{FileId, FileRecord, LedgerError, Writer};
use weir_storage::store::Location;

use super::instruments::SinkInstruments;
use super::meters::SinkMeter;
use super::roster::Persistence;
use super::schedule::Schedule;
use super::{Flow, TICK, Tally};
use crate::connector::sink::Sink;

/// In batches. Enough to ride out a write, and it bounds memory when a sink stalls.
const QUEUE_LENGTH: usize = 4;
/// With no batch for this long, a sink has nothing more to gather.
const LULL: Duration = Duration::from_secs(1);

pub enum Message {
    Events(Arc<Batch>),
    /// Dead letters of this sink. No source has counted them as read.
    Replayed(Batch),
    /// They travel with the batches, so that one checkpoint covers both.
    DeadLetters(Vec<DeadLetter>),
    /// The final names of files that hold up their partitions' markers.
    Close(Arc<BTreeSet<Location>>),
    Checkpoint {
        is_last: bool,
    },
}

/// A sink's answer to a checkpoint.
pub struct Prepared {
    pub files: Vec<(FileId, FileRecord)>,
    pub tally: Tally,
}

/// The flow's end of an outlet. Both ends disconnect when the outlet stops.
pub struct Link {
    pub queue: Sender<Message>,
    pub answers: Receiver<Prepared>,
}

/// The sink has failed and is left out, so the flow can start again at once.
#[derive(Debug, thiserror::Error)]
#[error("a sink is left out")]
pub struct LeftOut;

pub struct Outlet<'a> {
    flow: &'a Flow,
    writer: Arc<Writer>,
    /// Of the sink, in the flow's plan.
    index: usize,
    meter: &'a SinkMeter,
    instruments: &'a SinkInstruments,
    /// Of the channel that it takes from.
    channel: &'a TrafficStats,
    sink: Box<dyn Sink + 'a>,
    dead_letters: DeadLetters,
    queue: Receiver<Message>,
    answers: Sender<Prepared>,
    tally: Tally,
    is_over: &'a AtomicBool,
}

impl<'a> Outlet<'a> {
    pub fn new(flow: &'a Flow, index: usize, writer: &Arc<Writer>, is_over: &'a AtomicBool) -> (Self, Link) {
        // A checkpoint waits for the whole queue, and one batch can take a network sink long.
        let length = if flow.plan.sinks[index].root.is_some() { QUEUE_LENGTH } else { 1 };
        let (feed, queue) = crossbeam_channel::bounded(length);
        let (answers, answered) = crossbeam_channel::bounded(1);
        let retry_policy = Persistence { flow, sink: index, is_over, stopping_since: Default::default() };
        let mut sink = flow.plan.sinks[index].plan.start(writer, Box::new(retry_policy));
        let instruments = &flow.instruments.sinks[index];
        let channel = &flow.instruments.channels[flow.plan.channel_index_of(index)].traffic;
        sink.report_to(&instruments.total.files);
        *instruments.feed.lock() = Some(feed.clone());
        let (meter, dead_letters) = (&flow.meters.sinks[index], DeadLetters::new(writer));
        (
            Self {
                flow,
                writer: writer.clone(),
                index,
                meter,
                instruments,
                channel,
                sink,
                dead_letters,
                queue,
                answers,
                tally: Tally::default(),
                is_over,
            },
            Link { queue: feed, answers: answered },
        )
    }

    pub fn name(&self) -> &'a str {
        &self.flow.plan.sinks[self.index].name
    }

    pub fn run(&mut self, schedule: &Schedule) -> Result<()> {
        let (mut next_tick, mut last_batch) = (Instant::now() + TICK, Instant::now());
        while !self.is_over.load(Ordering::Relaxed) {
            let message = self.queue.recv_deadline(next_tick);
            let _call = self.instruments.writing.begin();
            match message {
                Ok(Message::Events(batch)) => {
                    self.channel.went_out(Volume::of(&batch));
                    self.meter.offered.add(batch.len() as u64);
                    self.write(&batch)?;
                    self.meter.taken.add(batch.len() as u64);
                    self.meter.batches.add(1);
                    last_batch = Instant::now();
                }
                Ok(Message::Replayed(mut batch)) => {
                    batch.set_lineage(Arc::new(Lineage { is_replay: true, ..Lineage::default() }));
                    self.tally.read += batch.len() as u64;
                    self.write(&batch)?;
                }
                Ok(Message::Close(files)) => self.call(|sink| sink.close(&files))?,
                Ok(Message::DeadLetters(letters)) => self.bury(&letters)?,
                Ok(Message::Checkpoint { is_last }) => {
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
                    self.dead_letters.move_to(&*self.flow.letter_folders(&self.writer)?)?;
                }
                next_tick = Instant::now() + TICK;
            }
            let is_busy = last_batch.elapsed() < LULL || !self.queue.is_empty();
            schedule.put_off(self.index, is_busy && self.sink.is_gathering());
            schedule.ask(self.sink.urgency().max(self.dead_letters.urgency()));
        }
        Ok(())
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut dyn Sink) -> Result<T>) -> Result<T> {
        call(&mut *self.sink).or_else(|error| {
            // That is not the sink's fault.
            if matches!(error.downcast_ref(), Some(LedgerError::Fenced)) {
                return Err(error);
            }
            self.meter.failures.add(1);
            self.instruments.total.traffic.errors.add(1);
            // One that gave up because the attempt was over has not failed for good.
            let is_left_out = !self.is_over.load(Ordering::Relaxed) && self.flow.leave_out(self.index, &error);
            if is_left_out { Err(LeftOut.into()) } else { Err(error).context(self.name().to_owned()) }
        })
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let (total, volume) = (&self.instruments.total, Volume::of(batch));
        total.traffic.came_in(volume);
        total.lateness.note(batch);
        let mut refused = self.call(|sink| sink.write(batch))?;
        let guests = || batch.lineage().into_iter().flat_map(|lineage| &lineage.guests);
        refused.iter_mut().for_each(|letter| letter.passed = guests().map(|guest| guest.name.clone()).collect());
        total.traffic.went_out(volume.without(Volume::of_letters(&refused)));
        total.traffic.rejected.add(refused.len() as u64);
        self.tally.written += (batch.len() - refused.len()) as u64;
        self.bury(&refused)
    }

    fn prepare(&mut self, is_last: bool) -> Result<()> {
        let mut files = self.call(|sink| sink.prepare(is_last))?;
        self.instruments.total.files.closed.begin_round();
        self.tally.files = files.iter().filter(|(_, file)| file.is_closed()).count() as u64;
        files.extend(self.dead_letters.prepare(is_last)?);
        Ok(self.answers.send(Prepared { files, tally: mem::take(&mut self.tally) }).map_err(|_| Cancelled)?)
    }

    fn bury(&mut self, letters: &[DeadLetter]) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let folders = self.flow.letter_folders(&self.writer)?;
        for DeadLetter { refused_by, reason, stream, offset, .. } in
            letters.chunk_by(|one, other| one.refused_by == other.refused_by).map(|run| &run[0])
        {
            if self.flow.is_warning_due(refused_by) {
                let reason: String =
                    reason.lines().next().unwrap_or_default().chars().filter(|it| !it.is_control()).collect();
                let folder = &folders.current;
                tracing::warn!(
                    "{refused_by}: the event at offset {offset} of {stream:?} goes to the dead letters in {folder}: {reason}"
                );
            }
        }
        self.tally.rejected += letters.len() as u64;
        Ok(self.dead_letters.write(letters, &folders)?)
    }
}

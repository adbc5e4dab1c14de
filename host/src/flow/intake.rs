//! Takes batches from a source, through its chain, to its channels.
//!
//! Several lanes do so at once, each carrying one batch the whole way. Tickets keep the batches in order.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use weir_core::event::{Batch, DeadLetter, Lineage};
use weir_core::fault::Fatal;
use weir_core::metrics::Volume;
use weir_core::sequencer::{Cancelled, SequenceNumber, Sequencer};
use weir_storage::ledger::{Update, Urgency};
use weir_storage::manifest::{Counts, Dropped, Reads};
use weir_wasm::chain::{Passed, Run, StartRefusal};

use super::instruments::SourceInstruments;
use super::meters::SourceMeter;
use super::queue::Queue;
use super::register::{Arrival, Register};
use super::schedule::Schedule;
use super::{Flow, Mode, TICK, Tally};
use crate::connector::source::{Reading, Source, Unsynced};
use crate::topology::PlannedSource;

/// A channel that is full for less than this is only doing its job.
const TOLERATED_PRESSURE: Duration = Duration::from_secs(5);

pub struct Intake<'a> {
    flow: &'a Flow,
    /// Of the source, in the flow's plan.
    index: usize,
    planned: &'a PlannedSource,
    meter: &'a SourceMeter,
    instruments: &'a SourceInstruments,
    source: &'a Mutex<Box<dyn Source>>,
    waker: Option<Receiver<()>>,
    guests: Run<'a>,
    channels: Vec<&'a Queue<'a>>,
    schedule: &'a Schedule,
    /// Held by the one lane that is waiting for the source. It has since when a full channel has held that back.
    reader: Mutex<Option<Instant>>,
    gate: Mutex<Gate>,
    delivery: Sequencer,
    /// Of what has been delivered since the last checkpoint.
    tally: Mutex<Tally>,
    /// Where the lineage of its events starts.
    start: Arc<Lineage>,
    register: Mutex<Register>,
}

#[derive(Default)]
struct Gate {
    next: SequenceNumber,
    is_closed: bool,
    /// The source has ended, with or without a failure.
    ending: Option<Option<String>>,
}

impl Gate {
    fn take_ticket(&mut self) -> SequenceNumber {
        let next = SequenceNumber(self.next.0 + 1);
        mem::replace(&mut self.next, next)
    }
}

impl<'a> Intake<'a> {
    pub fn new(flow: &'a Flow, index: usize, channels: &'a [Queue<'a>], schedule: &'a Schedule) -> Self {
        let (planned, source) = (&flow.plan.sources[index], &flow.sources[index]);
        Self {
            flow,
            index,
            planned,
            meter: &flow.meters.sources[index],
            instruments: &flow.instruments.sources[index],
            source,
            waker: source.lock().waker(),
            guests: planned.chain.start().until(&flow.stop),
            channels: planned.channels.iter().map(|&channel| &channels[channel]).collect(),
            schedule,
            reader: Mutex::default(),
            gate: Mutex::default(),
            delivery: Sequencer::default(),
            tally: Mutex::default(),
            start: Arc::new(Lineage {
                source: planned.name.clone(),
                is_transient: !planned.plan.replays(),
                ..Lineage::default()
            }),
            register: Mutex::default(),
        }
    }

    pub fn run_lane(&self) -> Result<()> {
        while let Some((sequence_number, batch, refused)) = self.read()? {
            let arrival = Arrival::new(&self.start, &batch, &refused, false);
            let read = arrival.events;
            self.meter.received.add(read);
            self.count(&batch, &refused);
            let mut passed = self.instruments.intercepting.during(|| self.guests.pass(sequence_number, batch))?;
            passed.dead_letters.extend(refused);
            self.delivery.pass(sequence_number, || self.deliver(arrival, passed))??;
            self.meter.accepted.add(read);
            self.meter.batches.add(1);
        }
        Ok(())
    }

    fn count(&self, batch: &Batch, refused: &[DeadLetter]) {
        let traffic = &self.instruments.total.traffic;
        traffic.came_in(Volume::of(batch));
        traffic.came_in(Volume::of_letters(refused));
        traffic.went_out(Volume::of(batch));
        traffic.rejected.add(refused.len() as u64);
    }

    /// Sends events that did not come from the source through the chain, from this stage on.
    pub fn inject(&self, batch: Batch, first_stage: usize) -> Result<()> {
        let (sequence_number, arrival) = (self.gate.lock().take_ticket(), Arrival::new(&self.start, &batch, &[], true));
        let passed = self.guests.pass_from(first_stage, sequence_number, batch)?;
        Ok(self.delivery.pass(sequence_number, || self.deliver(arrival, passed))??)
    }

    fn read(&self) -> Result<Option<(SequenceNumber, Batch, Vec<DeadLetter>)>> {
        let mut held_back_since = self.reader.lock();
        loop {
            let mut gate = self.gate.lock();
            if gate.is_closed || gate.ending.is_some() {
                return Ok(None);
            }
            let (batch, refused) = match self.ask_source(&mut held_back_since)? {
                Reading::Events(batch, refused) => (batch, refused),
                Reading::Idle(pause) => {
                    parking_lot::MutexGuard::unlock_fair(gate);
                    self.waker.as_ref().unwrap_or(&crossbeam_channel::never()).recv_timeout(pause.min(TICK)).ok();
                    continue;
                }
                Reading::End { failure } => {
                    gate.ending = Some(failure);
                    self.schedule.ask(Urgency::Soon);
                    continue;
                }
            };
            self.instruments.note_read();
            return Ok(Some((gate.take_ticket(), batch, refused)));
        }
    }

    fn ask_source(&self, held_back_since: &mut Option<Instant>) -> Result<Reading> {
        let (mut source, hold_up) = (self.source.lock(), &self.flow.hold_ups[self.index]);
        let _call = self.instruments.reading.begin();
        if self.flow.plan.reads_only_logs && self.planned.plan.log().is_none() {
            return Ok(Reading::End { failure: None });
        }
        let reading = match self.channels.iter().find_map(|channel| channel.pressure()) {
            _ if let Some(obstacle) = self.planned.chain.obstacle() => {
                source.hold_back();
                hold_up.raise(obstacle);
                Reading::Idle(TICK)
            }
            Some(pressure) => {
                source.hold_back();
                if held_back_since.get_or_insert_with(Instant::now).elapsed() >= TOLERATED_PRESSURE {
                    hold_up.raise(format!("it waits, since {pressure}"));
                }
                Reading::Idle(TICK / 10)
            }
            None => {
                *held_back_since = None;
                // An earlier attempt may have raised it.
                hold_up.clear();
                source.read().inspect_err(|_| {
                    self.meter.failures.add(1);
                    self.instruments.total.traffic.errors.add(1);
                })?
            }
        };
        self.instruments.ask(&**source);
        self.schedule.ask(source.urgency());
        if let (Reading::Idle(_), Mode::Drain { give_up_after }) = (&reading, self.flow.mode)
            && let Some((fault, _)) = source.fault().or(hold_up.ongoing()).filter(|it| it.1 >= give_up_after)
        {
            return Ok(Reading::End { failure: Some(format!("gave up (--give-up-after): {fault}")) });
        }
        Ok(reading)
    }

    fn deliver(&self, arrival: Arrival, passed: Passed) -> Result<(), Cancelled> {
        let Passed { batches, dead_letters, mut dropped, split, guests, .. } = passed;
        let (read, mut register, mut kept) = (arrival.events, self.register.lock(), Vec::new());
        let lineage = register.admit(&arrival, &guests);
        register.counts.split += split;
        for mut batch in batches {
            batch.set_lineage(lineage.clone());
            let shares = self.planned.selector.share(batch);
            register.counts.copied += shares.copies;
            for (channel, batch) in shares.batches {
                match self.channels[channel].put(batch.clone())? {
                    0 => kept.push(batch),
                    missed => dropped += missed,
                }
            }
            if let Some((events, value)) = shares.unrouted {
                self.note_unrouted(events, value);
                dropped += events;
            }
        }
        register.settle(arrival, dropped, &kept, &dead_letters);
        if !dead_letters.is_empty() {
            self.channels[0].bury(dead_letters)?;
        }
        *self.tally.lock() += Tally { read, dropped, ..Tally::default() };
        self.schedule.ask(Urgency::Usual);
        Ok(())
    }

    fn note_unrouted(&self, events: u64, value: Option<String>) {
        self.meter.unrouted.add(events);
        self.instruments.total.traffic.dropped.add(events);
        let (name, header) = (&self.planned.name, self.planned.selector.header().unwrap_or_default());
        if self.flow.is_warning_due(&format!("{name}.selector")) {
            let which = value.map_or(format!("with no {header}"), |value| format!("whose {header} is {value:?}"));
            tracing::warn!("{name}: events {which} have no channel, and are dropped (help: set selector.default)");
        }
    }

    /// Whether the last checkpoint would now leave nothing behind in the source.
    pub fn wind_down(&self) -> bool {
        self.source.lock().wind_down()
    }

    /// `Some` once the source has ended, with or without a failure.
    pub fn ending(&self) -> Option<Option<String>> {
        self.gate.lock().ending.clone()
    }

    /// Draws a line after the batches read so far, and returns the source's progress, reads and files up to it.
    /// Lanes go on reading, unless this is the last line, but deliver nothing past it until [`Self::resume`].
    pub fn draw_line(&self, is_last: bool) -> (Vec<(String, Update)>, Reads, Unsynced) {
        let mut gate = self.gate.lock();
        gate.is_closed |= is_last;
        self.delivery.set_barrier(gate.next);
        self.instruments.uncommitted.begin_round();
        self.instruments.reading.during(|| {
            let mut source = self.source.lock();
            (source.progress(), source.take_reads(), source.take_unsynced())
        })
    }

    /// Waits until all that is before the line is in the channels, and returns its tally.
    pub fn wait_for_line(&self) -> Result<Tally, Cancelled> {
        self.delivery.wait_for_barrier()?;
        Ok(mem::take(&mut self.tally.lock()))
    }

    /// Fails if interceptors that changed while the agent was down have lost too many of the events before the line.
    pub fn check_start(&self, is_last: bool) -> Result<()> {
        let is_drain = matches!(self.flow.mode, Mode::Drain { .. });
        let destinations = |batch: &Batch| self.flow.plan.trial_destinations(self.planned, batch);
        let checked = self.guests.check_start(&destinations, is_drain && is_last && !self.flow.is_stopping());
        checked.map_err(|error| match error.downcast_ref() {
            // Nothing can change a drain's interceptors.
            Some(StartRefusal { is_final: true, .. }) if is_drain => Fatal(error.to_string()).into(),
            _ => error,
        })
    }

    /// At the line: its counts since the attempt began, and the dropped ranges that have changed since the last line.
    pub fn accounts(&self) -> (Counts, Vec<Dropped>) {
        let mut register = self.register.lock();
        (register.counts, register.take_dropped())
    }

    pub fn resume(&self) {
        self.delivery.lift_barrier();
    }

    /// Whether it has read nothing at all.
    pub fn is_idle(&self) -> bool {
        self.gate.lock().next == SequenceNumber::default()
    }

    /// What it asked for during a checkpoint that did not serve it.
    pub fn urgency(&self) -> Urgency {
        let usual = if self.tally.lock().read > 0 { Urgency::Usual } else { Urgency::Never };
        // Only such a source has clients that wait, and is never busy for long.
        usual.max(self.waker.as_ref().map(|_| self.source.lock().urgency()).unwrap_or_default())
    }

    pub fn cancel(&self) {
        self.delivery.cancel();
        self.guests.cancel();
        self.gate.lock().is_closed = true;
    }
}

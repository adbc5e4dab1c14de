//! Which of a flow's sinks are at work.
//!
//! A sink that fails is left out if the flow can do without it: another on its channel works, or the channel is
//! optional. It rests, is probed, and comes back at a checkpoint, so that one which keeps failing cannot undo progress.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use weir_core::fault::Fault;
use weir_core::sequencer::Cancelled;
use weir_storage::ledger::{Urgency, Writer};
use weir_storage::store::in_parallel;
use weir_storage::table::hide_metadata;

use super::schedule::Schedule;
use super::{Flow, TICK};
use crate::connector::sink::RetryPolicy;
use crate::topology::PlannedChannel;

/// How long a stop waits for a slow sink to send events that can be read again.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// One sink's place in its flow. It outlasts rewinds.
pub struct Seat {
    /// With its failures since it last delivered.
    state: Mutex<(Duty, u32)>,
    pub fault: Fault,
}

#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Working,
    Resting {
        until: Instant,
    },
    /// It has passed a probe, and waits for a checkpoint.
    Ready,
}

impl Seat {
    pub fn new(sink: &str) -> Self {
        Self { state: Mutex::new((Duty::Working, 0)), fault: Fault::new(sink) }
    }

    pub fn is_working(&self) -> bool {
        self.duty() == Duty::Working
    }

    /// A checkpoint has covered events that it wrote.
    pub fn note_delivery(&self) {
        self.state.lock().1 = 0;
        self.fault.clear();
    }

    pub fn return_if_ready(&self) {
        if self.duty() == Duty::Ready {
            self.take_up_work();
        }
    }

    fn take_up_work(&self) {
        self.state.lock().0 = Duty::Working;
        self.fault.clear();
    }

    fn duty(&self) -> Duty {
        self.state.lock().0
    }

    fn rest(&self, longest: Duration) {
        let (duty, failures) = &mut *self.state.lock();
        *failures = (*failures + 1).min(20);
        *duty = Duty::Resting { until: Instant::now() + Duration::from_secs(1 << *failures).min(longest) };
    }
}

impl Flow {
    /// Nothing is read until every channel has a sink that passes a probe, so an outage does not flood a healthy
    /// sibling with repeats.
    pub(super) fn muster(&self, writer: &Writer) -> Result<()> {
        self.seats.iter().for_each(Seat::return_if_ready);
        let mut outcomes = in_parallel(&self.plan.channels, |it| (&it.name, self.muster_channel(it, writer)));
        // So that the same sink is blamed each time, and the fault is seen to be the same.
        outcomes.sort_by_key(|(channel, _)| *channel);
        outcomes.into_iter().try_for_each(|(_, outcome)| outcome)
    }

    fn muster_channel(&self, channel: &PlannedChannel, writer: &Writer) -> Result<()> {
        let (working, resting): (Vec<_>, Vec<_>) = channel.sinks().partition(|&sink| self.seats[sink].is_working());
        let probe = |sinks: Vec<usize>| in_parallel(sinks, |sink| (sink, self.probe(sink, writer)));
        let mut probes = probe(working);
        if !channel.is_optional && probes.iter().all(|(_, outcome)| outcome.is_err()) {
            probes.extend(probe(resting));
        }
        // Those that pass come first, to stand in for the rest.
        probes.sort_by_key(|(sink, outcome)| (outcome.is_err(), *sink));
        let can_go_on = channel.is_optional || probes.iter().any(|(_, outcome)| outcome.is_ok());
        for (sink, outcome) in probes {
            match outcome {
                Ok(()) if self.seats[sink].is_working() => {}
                Ok(()) => self.seats[sink].take_up_work(),
                Err(error) if can_go_on && self.leave_out(sink, &error) => {}
                Err(error) => return Err(error).context(self.plan.sinks[sink].name.clone()),
            }
        }
        Ok(())
    }

    /// Returns false if the flow cannot do without it.
    pub(super) fn leave_out(&self, sink: usize, error: &anyhow::Error) -> bool {
        if !self.can_spare(sink) {
            return false;
        }
        let channel = &self.plan.channel_of(sink).name;
        let consequence = match self.has_stand_in(sink) {
            true => format!("Another sink of {channel} takes its events until it works again"),
            false => format!("The optional channel {channel} misses events until it works again"),
        };
        self.seats[sink].fault.raise(format!("{error:#}. {consequence}"));
        self.seats[sink].rest(self.plan.sinks[sink].longest_rest);
        true
    }

    pub(super) fn may_leave_out(&self, sink: usize) -> bool {
        let channel = self.plan.channel_of(sink);
        channel.is_optional || channel.sinks().count() > 1
    }

    /// Probes one sink whenever its rest is over.
    pub(super) fn recall(&self, sink: usize, writer: &Writer, schedule: &Schedule, is_over: &AtomicBool) {
        let seat = &self.seats[sink];
        while !is_over.load(Ordering::Relaxed) && !self.is_stopping() {
            match seat.duty() {
                Duty::Resting { until } if until <= Instant::now() => match self.probe(sink, writer) {
                    Ok(()) => seat.state.lock().0 = Duty::Ready,
                    Err(error) if self.leave_out(sink, &error) => {}
                    Err(_) => seat.rest(self.plan.sinks[sink].longest_rest),
                },
                Duty::Ready => schedule.ask(Urgency::Soon),
                _ => {}
            }
            thread::sleep(TICK);
        }
    }

    fn probe(&self, sink: usize, writer: &Writer) -> Result<()> {
        let (planned, meter) = (&self.plan.sinks[sink], &self.meters.sinks[sink]);
        let open = |root| writer.open_table(root).and_then(|()| writer.prepare_staging(root));
        let staged = planned.root.iter().try_for_each(open);
        if let (Ok(()), Some(table)) = (&staged, planned.plan.table())
            && let Err(error) = hide_metadata(&self.stores, &table.root, &table.shape)
        {
            tracing::warn!("{}: {error:#}", self.plan.name);
        }
        staged.map_err(Into::into).and_then(|()| planned.plan.probe()).inspect_err(|_| {
            meter.failed_probes.add(1);
            self.instruments.sinks[sink].total.traffic.errors.add(1);
        })
    }

    pub(super) fn can_spare(&self, sink: usize) -> bool {
        self.plan.channel_of(sink).is_optional || self.has_stand_in(sink)
    }

    fn has_stand_in(&self, sink: usize) -> bool {
        let is_fit = |other: usize| !matches!(self.seats[other].duty(), Duty::Resting { .. });
        self.plan.channel_of(sink).sinks().any(|other| other != sink && is_fit(other))
    }
}

/// Lets a sink try again for as long as the flow has no better choice.
pub struct Persistence<'a> {
    pub flow: &'a Flow,
    pub sink: usize,
    pub is_over: &'a AtomicBool,
    pub stopping_since: OnceCell<Instant>,
}

impl RetryPolicy for Persistence<'_> {
    fn back_off(&self, error: anyhow::Error) -> Result<()> {
        let Self { flow, sink, is_over, .. } = *self;
        let must_yield = || flow.can_spare(sink) || flow.is_stopping() || is_over.load(Ordering::Relaxed);
        if must_yield() {
            return Err(error);
        }
        let fault = &flow.seats[sink].fault;
        flow.meters.sinks[sink].failures.add(1);
        flow.instruments.sinks[sink].total.traffic.errors.add(1);
        fault.raise(format!("{error:#}. It will be tried again"));
        if flow.wait_to_retry(fault, must_yield).unwrap_or(false) { Ok(()) } else { Err(error) }
    }

    fn go_on(&self) -> Result<()> {
        if self.is_over.load(Ordering::Relaxed) {
            bail!(Cancelled);
        }
        let is_late =
            self.flow.is_stopping() && self.stopping_since.get_or_init(Instant::now).elapsed() > STOP_PATIENCE;
        if is_late && self.flow.plan.sources.iter().all(|source| source.plan.replays()) {
            bail!("it is too slow to wait for, so the next start sends again from the last checkpoint");
        }
        Ok(())
    }

    fn recovered(&self) {
        self.flow.instruments.sinks[self.sink].writing.note_progress();
        self.flow.seats[self.sink].fault.clear();
    }
}

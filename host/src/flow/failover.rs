//! Failover: which of a flow's sinks are active.
//!
//! A sink that fails is excluded if the flow can do without it, because another sink of its channel works or because
//! the channel is optional. An excluded sink backs off, and then gets a health check. A healthy sink returns only at a
//! checkpoint, so that a sink which keeps failing cannot undo the progress of the others.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use weir_core::fault::{Fault, InComponent};
use weir_core::sequencer::Cancelled;
use weir_storage::ledger::{Urgency, Writer};
use weir_storage::store::in_parallel;
use weir_storage::table::hide_metadata;

use super::context::{FlowContext, TICK};
use super::counts::EventCounts;
use super::retry;
use super::schedule::Schedule;
use crate::connector::sink::RetryPolicy;
use crate::topology::{FlowPlan, PlannedChannel};

/// How long a stopping flow waits for a slow sink, if the sink's events can be read again.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// The state of each sink, in the order of the plan. The states outlast rewinds.
pub struct Failover(Vec<SinkHealth>);

struct SinkHealth {
    /// The sink's status, and its number of failures since it last delivered events.
    state: Mutex<(Status, u32)>,
    fault: Fault,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Active,
    BackingOff {
        until: Instant,
    },
    /// The sink has passed a health check, and becomes active at the next checkpoint.
    Ready,
}

impl SinkHealth {
    fn status(&self) -> Status {
        self.state.lock().0
    }

    fn activate(&self) {
        self.state.lock().0 = Status::Active;
        self.fault.clear();
    }

    fn back_off(&self, longest: Duration) {
        let (status, failures) = &mut *self.state.lock();
        *failures = (*failures + 1).min(20);
        *status = Status::BackingOff { until: Instant::now() + Duration::from_secs(1 << *failures).min(longest) };
    }
}

impl Failover {
    pub fn new(plan: &FlowPlan) -> Self {
        let active = |name: &String| SinkHealth { state: Mutex::new((Status::Active, 0)), fault: Fault::new(name) };
        Self(plan.sinks.iter().map(|sink| active(&sink.name)).collect())
    }

    pub fn fault(&self, sink: usize) -> &Fault {
        &self.0[sink].fault
    }

    pub fn is_active(&self, sink: usize) -> bool {
        self.0[sink].status() == Status::Active
    }

    /// The sinks that take the channel's batches now: the first active sink of each failover group.
    pub fn active_sinks(&self, channel: &PlannedChannel) -> impl Iterator<Item = usize> {
        channel.failover_groups.iter().filter_map(|group| group.iter().copied().find(|&sink| self.is_active(sink)))
    }

    /// Whether the plan could ever let the flow do without this sink.
    pub fn may_exclude(&self, plan: &FlowPlan, sink: usize) -> bool {
        let channel = plan.channel_of(sink);
        channel.is_optional || channel.sinks().count() > 1
    }

    /// Whether the flow can do without this sink now.
    pub fn can_spare(&self, plan: &FlowPlan, sink: usize) -> bool {
        plan.channel_of(sink).is_optional || self.has_standby(plan, sink)
    }

    fn has_standby(&self, plan: &FlowPlan, sink: usize) -> bool {
        let is_healthy = |other: usize| !matches!(self.0[other].status(), Status::BackingOff { .. });
        plan.channel_of(sink).sinks().any(|other| other != sink && is_healthy(other))
    }

    /// Excludes a sink that has failed. Returns false, and does nothing, if the flow cannot do without the sink.
    pub fn exclude(&self, plan: &FlowPlan, sink: usize, error: &anyhow::Error) -> bool {
        if !self.can_spare(plan, sink) {
            return false;
        }
        let channel = &plan.channel_of(sink).name;
        let consequence = match self.has_standby(plan, sink) {
            true => format!("Another sink of {channel} takes its events until it works again"),
            false => format!("The optional channel {channel} misses events until it works again"),
        };
        self.0[sink].fault.raise(format!("{error:#}. {consequence}"));
        self.0[sink].back_off(plan.sinks[sink].max_backoff);
        true
    }

    /// Forgets the failures of the active sinks whose events the checkpoint covers, and activates the ready sinks.
    pub fn note_checkpoint(&self, counts: &[EventCounts]) {
        for (health, counts) in self.0.iter().zip(counts) {
            if counts.written > 0 && health.status() == Status::Active {
                health.state.lock().1 = 0;
                health.fault.clear();
            }
        }
        self.activate_ready_sinks();
    }

    fn activate_ready_sinks(&self) {
        self.0.iter().filter(|health| health.status() == Status::Ready).for_each(SinkHealth::activate);
    }

    /// Fails if the flow is draining, and a sink that it needs has been failing for `--give-up-after`.
    pub fn check_deadlines(&self, context: &FlowContext) -> Result<()> {
        let mut needed = (0..self.0.len()).filter(|&sink| !self.can_spare(&context.plan, sink));
        needed.try_for_each(|sink| retry::check_deadline(context.mode, self.fault(sink)))
    }

    /// Fails unless every required channel has a sink that passes a health check. An attempt reads nothing before this
    /// check, so that the outage of one sink does not flood a healthy sink with repeated events.
    pub fn check_sinks(&self, context: &FlowContext, writer: &Writer) -> Result<()> {
        self.activate_ready_sinks();
        let mut outcomes =
            in_parallel(&context.plan.channels, |it| (&it.name, self.check_channel(context, it, writer)));
        // The order is fixed, so that each retry blames the same sink and the fault is not logged as new.
        outcomes.sort_by_key(|(channel, _)| *channel);
        outcomes.into_iter().try_for_each(|(_, outcome)| outcome)
    }

    fn check_channel(&self, context: &FlowContext, channel: &PlannedChannel, writer: &Writer) -> Result<()> {
        let (active, excluded): (Vec<_>, Vec<_>) = channel.sinks().partition(|&sink| self.is_active(sink));
        let check = |sinks: Vec<usize>| in_parallel(sinks, |sink| (sink, health_check(context, sink, writer)));
        let mut checks = check(active);
        if !channel.is_optional && checks.iter().all(|(_, outcome)| outcome.is_err()) {
            checks.extend(check(excluded));
        }
        // The healthy sinks are activated first, so that they count as standbys for the others.
        checks.sort_by_key(|(sink, outcome)| (outcome.is_err(), *sink));
        let can_go_on = channel.is_optional || checks.iter().any(|(_, outcome)| outcome.is_ok());
        for (sink, outcome) in checks {
            match outcome {
                Ok(()) if self.is_active(sink) => {}
                Ok(()) => self.0[sink].activate(),
                Err(error) if can_go_on && self.exclude(&context.plan, sink, &error) => {}
                Err(error) => return Err(error).context(InComponent(context.plan.sinks[sink].name.clone())),
            }
        }
        Ok(())
    }

    /// Checks one sink's health each time that its back-off ends, until the attempt is over.
    pub fn run_health_checks(
        &self,
        context: &FlowContext,
        sink: usize,
        writer: &Writer,
        schedule: &Schedule,
        is_over: &AtomicBool,
    ) {
        let health = &self.0[sink];
        while !is_over.load(Ordering::Relaxed) && !context.is_stopping() {
            match health.status() {
                Status::BackingOff { until } if until <= Instant::now() => match health_check(context, sink, writer) {
                    Ok(()) => health.state.lock().0 = Status::Ready,
                    Err(error) if self.exclude(&context.plan, sink, &error) => {}
                    Err(_) => health.back_off(context.plan.sinks[sink].max_backoff),
                },
                Status::Ready => schedule.ask(Urgency::Soon),
                _ => {}
            }
            thread::sleep(TICK);
        }
    }
}

/// Opens the sink's table and staging folder, if the sink has them, and then probes the sink's destination.
fn health_check(context: &FlowContext, sink: usize, writer: &Writer) -> Result<()> {
    let planned = &context.plan.sinks[sink];
    let open = |root| writer.open_table(root).and_then(|()| writer.prepare_staging(root));
    let staged = planned.root.iter().try_for_each(open);
    if let (Ok(()), Some(table)) = (&staged, planned.plan.table())
        && let Err(error) = hide_metadata(&context.stores, &table.root, &table.shape)
    {
        tracing::warn!("{}: {error:#}", context.plan.name);
    }
    let outcome = staged.map_err(Into::into).and_then(|()| planned.plan.probe());
    outcome.inspect_err(|_| context.metrics.sinks[sink].note_failed_health_check())
}

/// Lets a sink retry in place, for as long as the flow has no other sink to use and is not ending.
pub struct SinkRetryPolicy<'a> {
    sink: usize,
    context: &'a FlowContext,
    failover: &'a Failover,
    is_over: &'a AtomicBool,
    stopping_since: OnceCell<Instant>,
}

impl<'a> SinkRetryPolicy<'a> {
    pub fn new(sink: usize, context: &'a FlowContext, failover: &'a Failover, is_over: &'a AtomicBool) -> Self {
        Self { sink, context, failover, is_over, stopping_since: OnceCell::new() }
    }
}

impl RetryPolicy for SinkRetryPolicy<'_> {
    fn back_off(&self, error: anyhow::Error) -> Result<()> {
        let Self { sink, context, failover, is_over, .. } = *self;
        let must_give_up =
            || failover.can_spare(&context.plan, sink) || context.is_stopping() || is_over.load(Ordering::Relaxed);
        if must_give_up() {
            return Err(error);
        }
        let fault = failover.fault(sink);
        context.metrics.sinks[sink].note_failure();
        fault.raise(format!("{error:#}. It will be tried again"));
        if retry::wait(context.mode, fault, must_give_up).unwrap_or(false) { Ok(()) } else { Err(error) }
    }

    fn go_on(&self) -> Result<()> {
        if self.is_over.load(Ordering::Relaxed) {
            bail!(Cancelled);
        }
        let is_late =
            self.context.is_stopping() && self.stopping_since.get_or_init(Instant::now).elapsed() > STOP_TIMEOUT;
        if is_late && self.context.plan.sources.iter().all(|source| source.plan.replays()) {
            bail!("it is too slow to wait for, so the next start sends again from the last checkpoint");
        }
        Ok(())
    }

    fn recovered(&self) {
        self.context.metrics.sinks[self.sink].writing().note_progress();
        self.failover.fault(self.sink).clear();
    }
}

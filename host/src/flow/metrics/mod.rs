//! A flow's live metrics. The tasks update them for each batch, so work that a rewind repeats is counted again.
//!
//! One set of counters serves two views, and the views count from different times:
//!
//! - Weir's own metrics, in [`snapshot`](mod@snapshot), go on through reloads. They are in each component's
//!   [`RunningTotals`], which the agent keeps by name.
//! - Flume's JSON metrics, in [`flume`], and the counters of `weir status` start at 0 when a reload restarts the flow.
//!   They are the [`Count`] fields of [`SourceStats`], [`ChannelStats`] and [`SinkStats`].

mod components;
mod flume;
mod problems;
mod snapshot;
mod totals;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
#[cfg(doc)]
use weir_core::metrics::Count;
use weir_core::metrics::{Calls, OldestPending};

pub use self::components::{ChannelStats, SinkStats, SourceStats};
pub use self::flume::FlumeMetrics;
pub use self::problems::problems;
pub use self::snapshot::snapshot;
pub use self::totals::TotalsByName;
use self::totals::{Kind, RunningTotals};
use super::counts::FlowCounts;
use super::sources::Sources;
use crate::topology::{FlowPlan, Role};

/// The sources, channels and sinks are in the order of the plan.
pub struct LiveMetrics {
    totals: Arc<RunningTotals>,
    pub sources: Vec<SourceStats>,
    pub channels: Vec<ChannelStats>,
    pub sinks: Vec<SinkStats>,
    last_checkpoint: Mutex<Instant>,
    /// The oldest closed file that is committed, and waits to be published.
    pub unpublished: OldestPending,
    /// The calls in which the flow as a whole can hang.
    pub starting: Calls,
    pub committing: Calls,
    pub publishing: Calls,
}

impl LiveMetrics {
    pub fn new(plan: &FlowPlan, sources: &Sources, totals: &TotalsByName) -> Self {
        let (source_kind, channel_kind) = match plan.exit() {
            Some(_) => (Kind::Exit, Kind::ChannelAfterExit),
            None => (Kind::Source, Kind::Channel),
        };
        let sources = plan.sources.iter().zip(sources.iter()).map(|(planned, source)| {
            let totals = totals.of(source_kind, &planned.name);
            totals.counters.set_baseline(&source.lock().counters());
            SourceStats::new(&planned.name, totals)
        });
        let channels = plan.channels.iter().map(|channel| ChannelStats::new(totals.of(channel_kind, &channel.name)));
        let sinks = plan.sinks.iter().enumerate().map(|(index, sink)| {
            let kind = if plan.channel_of(index).role == Role::Entrance { Kind::Entrance } else { Kind::Sink };
            let totals = totals.of(kind, &sink.name);
            totals.counters.set_baseline(&sink.plan.counters());
            SinkStats::new(totals)
        });
        Self {
            totals: totals.of(Kind::Flow, &plan.name),
            sources: sources.collect(),
            channels: channels.collect(),
            sinks: sinks.collect(),
            last_checkpoint: Mutex::new(Instant::now()),
            unpublished: OldestPending::default(),
            starting: Calls::default(),
            committing: Calls::default(),
            publishing: Calls::default(),
        }
    }

    /// Notes a committed checkpoint, and the counts of the events that it covers.
    pub fn note_checkpoint(&self, began: Instant, counts: &FlowCounts) {
        self.sources.iter().zip(&counts.sources).for_each(|(source, it)| source.totals.committed.add(it.read));
        self.sinks.iter().zip(&counts.sinks).for_each(|(sink, it)| sink.totals.committed.add(it.written));
        self.totals.checkpoints.add(1);
        self.totals.checkpoint_micros.add(began.elapsed().as_micros() as u64);
        *self.last_checkpoint.lock() = Instant::now();
        self.finish_checkpoint_step();
    }

    /// Notes that the attempt has found nothing to read. What an earlier attempt left then waits for no checkpoint.
    pub fn note_idle(&self) {
        self.finish_checkpoint_step();
    }

    /// Notes that the tasks have ended. The sinks' queues are discarded, and the open files are no longer written.
    pub fn note_end_of_attempt(&self, plan: &FlowPlan, is_rewind: bool) {
        for (index, channel) in self.channels.iter().enumerate() {
            channel.discarded.set(channel.put.get().saturating_sub(self.taken_from(plan, index)));
        }
        self.sources.iter().for_each(|source| source.uncommitted.begin_step());
        for sink in &self.sinks {
            *sink.queue.lock() = None;
            sink.totals.files.note_abandoned();
            sink.totals.files.closed.begin_step();
        }
        self.totals.rewinds.add(is_rewind.into());
    }

    /// Adds to the totals what the components have counted since they were last polled. Call it when the flow closes.
    pub fn collect_last_counters(&self, plan: &FlowPlan, sources: &Sources) {
        self.collect_counters_of_sinks(plan);
        for (source, stats) in sources.iter().zip(&self.sources) {
            stats.totals.counters.add_growth(&source.lock().counters());
        }
    }

    fn collect_counters_of_sinks(&self, plan: &FlowPlan) {
        for (sink, stats) in plan.sinks.iter().zip(&self.sinks) {
            stats.totals.counters.add_growth(&stats.counters(sink));
        }
    }

    fn taken_from(&self, plan: &FlowPlan, channel: usize) -> u64 {
        plan.channels[channel].sinks().map(|sink| self.sinks[sink].taken.get()).sum()
    }

    fn queued_in(&self, plan: &FlowPlan, channel: usize) -> u64 {
        let ChannelStats { put, discarded, .. } = &self.channels[channel];
        put.get().saturating_sub(discarded.get() + self.taken_from(plan, channel))
    }

    /// The time of the oldest event that is not yet committed, or that is in a file which is not yet published.
    fn unpublished_since(&self) -> Option<Instant> {
        let of_sources = self.sources.iter().filter_map(|source| source.uncommitted.since());
        let of_sinks = self.sinks.iter().filter_map(|sink| sink.totals.files.unpublished_since());
        of_sources.chain(of_sinks).chain(self.unpublished.since()).min()
    }

    fn finish_checkpoint_step(&self) {
        self.sources.iter().for_each(|source| _ = source.uncommitted.finish_step());
        self.sinks.iter().for_each(|sink| self.unpublished.note(sink.totals.files.closed.finish_step()));
    }
}

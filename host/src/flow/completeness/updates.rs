//! What each checkpoint adds to the pending partitions: the partitions of its files, and the counts of bad events.

use std::mem;

use weir_storage::ledger::{Checkpoint, EventQuality, PendingUpdate, TrackedFile, Writer};
use weir_storage::manifest::now;

use super::Completeness;
use super::tables::{baseline, listeners, near_deadline, partition_of, tracked_tables};
use crate::flow::counts::EventCounts;
use crate::topology::FlowPlan;

/// A builder lives for one attempt, because the ledger keeps the counts for each writer.
pub struct UpdateBuilder<'a> {
    plan: &'a FlowPlan,
    state: &'a Completeness,
    /// The counts since the attempt began.
    quality: EventQuality,
    /// The guests' count of fallbacks at the last checkpoint. A swap may reset that count.
    last_fallbacks: u64,
    /// The sinks' count of undated events when the attempt began.
    undated_before: u64,
    /// The bad events that the flow has passed on to durable channels, over the ledger's whole life.
    passed_on: EventQuality,
}

impl<'a> UpdateBuilder<'a> {
    pub fn new(plan: &'a FlowPlan, state: &'a Completeness, writer: &Writer) -> Self {
        let (quality, passed_on) = (EventQuality::default(), writer.snapshot().pending().passed_on);
        Self { plan, state, quality, last_fallbacks: fallbacks(plan), undated_before: undated(plan), passed_on }
    }

    /// `counts` are those of this checkpoint alone. Returns `None` if no table here or downstream is tracked.
    pub fn build(&mut self, checkpoint: &Checkpoint, counts: EventCounts) -> Option<PendingUpdate> {
        let (plan, fallbacks) = (self.plan, fallbacks(self.plan));
        let fallen_back = fallbacks.saturating_sub(mem::replace(&mut self.last_fallbacks, fallbacks));
        let feeds_markers = self.state.downstream.iter().any(|channel| channel.feeds_markers());
        if !feeds_markers && tracked_tables(plan).next().is_none() {
            return None;
        }
        let own = EventQuality { events: counts.read, rejected: counts.rejected, fallen_back, undated: 0 };
        self.quality = EventQuality { undated: undated(plan) - self.undated_before, ..self.quality.plus(own) };
        if feeds_markers {
            // Only rejected events are added to `events`. The flow behind the channel counts those that enter it.
            self.passed_on = self.passed_on.plus(EventQuality { events: own.rejected, ..own });
        }
        let tracked = |name| {
            let (table, partition) = partition_of(plan, name)?;
            let needs_marker = near_deadline(table, partition).is_some();
            (needs_marker || listeners(plan, table).next().is_some()).then(|| TrackedFile {
                name: name.clone(),
                root: table.root.clone(),
                partition: partition.to_owned(),
                needs_marker,
                baseline: baseline(table, partition),
            })
        };
        let files = checkpoint.final_names().filter_map(tracked).collect();
        let taken_over = self.state.upstream.as_ref().and_then(|channel| channel.passed_on());
        Some(PendingUpdate { files, quality: self.quality, passed_on: self.passed_on, taken_over, now: now() })
    }
}

fn fallbacks(plan: &FlowPlan) -> u64 {
    plan.sources.iter().map(|source| source.chain.fallbacks()).sum()
}

fn undated(plan: &FlowPlan) -> u64 {
    tracked_tables(plan).map(|table| table.undated()).max().unwrap_or(0)
}

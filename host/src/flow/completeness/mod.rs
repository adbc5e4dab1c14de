//! Decides when a table partition is complete. `docs/internals/completeness.md` has the protocol.
//!
//! - The commit that first records a file makes the file's partition pending, and only a marker ends that.
//! - Sources are asked where they end only after a partition is both due and pending. The times in events play no part.
//! - Every step can be repeated, so a leader that dies leaves nothing to undo.
//!
//! Each checkpoint adds to the ledger's pending partitions ([`updates`]). Every writer runs a [`participant`] task, and
//! the oldest writer is the [`leader`]. When a partition is due, the leader waits for a [`catch_up`] of all sources, in
//! which each agent's [`probe`] advances its ingestion [`watermark`]. The leader then writes the partition's marker
//! ([`markers`]), the [`notifier`] runs `hdfs.notify.command`, and the [`registrar`] tells the Hive metastore.

mod catch_up;
mod leader;
mod markers;
mod notifier;
mod participant;
mod probe;
mod registrar;
mod requests;
mod tables;
mod updates;
mod watermark;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_core::fault::Fault;
use weir_storage::ledger::Snapshot;
use weir_storage::store::Location;

pub use self::notifier::Notifier;
pub use self::participant::ParticipantTask;
pub use self::probe::EndOffsetProbe;
pub use self::registrar::Registrar;
pub use self::tables::{have_same_rules, hive_tables, is_tracked};
pub use self::updates::UpdateBuilder;
pub use self::watermark::ChannelWatermarks;
use self::watermark::Watermark;
use crate::topology::{FlowPlan, Role};

/// A flow's state for completeness, which outlasts the flow's attempts.
pub struct Completeness {
    /// A time before any source was read.
    opened: Instant,
    /// The watermark of the flow's own sources.
    own: Watermark,
    /// The watermarks of the durable channels that the flow fills.
    downstream: Vec<Arc<Watermark>>,
    /// The watermark of the durable channel that the flow reads, if this agent fills that channel.
    upstream: Option<Arc<Watermark>>,
    /// For each partition that is due, why the partition has no marker yet.
    held: Mutex<BTreeMap<Location, String>>,
    marker_fault: Fault,
    notifier_fault: Fault,
    metastore_fault: Fault,
}

impl Completeness {
    pub fn new(plan: &FlowPlan, watermarks: &ChannelWatermarks) -> Self {
        // Both flows of a channel set this flag, because either may start first, and a reload may restart only one.
        for channel in plan.channels.iter().filter(|it| matches!(it.role, Role::Entrance | Role::Exit)) {
            let mut tables = channel.ends.iter().filter_map(|sink| sink.partitioning());
            watermarks.of(&channel.name).set_feeds_markers(tables.any(|table| table.completeness.is_some()));
        }
        let filled = plan.channels.iter().filter(|channel| channel.role == Role::Entrance);
        Self {
            opened: Instant::now(),
            own: Watermark::default(),
            downstream: filled.map(|channel| watermarks.of(&channel.name)).collect(),
            upstream: plan.exit().filter(|_| plan.sources[0].is_relay).map(|channel| watermarks.of(channel)),
            held: Mutex::default(),
            marker_fault: Fault::new(&plan.name),
            notifier_fault: Fault::new(&plan.name),
            metastore_fault: Fault::new(&plan.name),
        }
    }

    /// Passes the counts of bad events on to the flows downstream. Call it after each commit, before a watermark moves.
    pub fn note_commit(&self, ledger: &Snapshot) {
        self.downstream.iter().for_each(|channel| channel.pass_on(ledger.ledger_id(), ledger.pending().passed_on));
    }

    pub fn faults(&self) -> impl Iterator<Item = (String, Duration)> {
        [&self.marker_fault, &self.notifier_fault, &self.metastore_fault].into_iter().filter_map(Fault::ongoing)
    }

    pub fn held_partitions(&self) -> BTreeMap<String, String> {
        self.held.lock().iter().map(|(folder, reason)| (folder.to_string(), reason.clone())).collect()
    }

    /// Whether the flow has a source whose end only this agent can see, such as a log file.
    fn has_local_sources(&self, plan: &FlowPlan) -> bool {
        self.upstream.is_some() || plan.sources.iter().any(|source| !source.plan.is_shared())
    }
}

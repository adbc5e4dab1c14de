//! Decides when a partition is complete, beside the flow. `docs/internals/completeness.md` has the protocol.
//!
//! - The commit that first records a file puts its partition on the ledger's agenda, and only a marker takes it off.
//! - Sources are asked where they end only after a partition is both due and on the agenda. No event's time has a say.
//! - Every step can be repeated, so a judge that dies leaves nothing to undo.

mod follower;
mod gauge;
mod horizon;
mod judge;
mod requested;
mod round;
mod sounder;
mod teller;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_core::fault::Fault;
use weir_storage::ledger::{QualityBaseline, Snapshot};
use weir_storage::manifest::now;
use weir_storage::store::Location;
use weir_storage::table::partition::Partitioning;

pub use self::follower::{enlist, finish, follow};
pub use self::gauge::Gauge;
use self::horizon::Horizon;
pub use self::sounder::Sounder;
pub use self::teller::tell;
use super::Flow;
use crate::topology::{FlowPlan, Role};

/// A partition that starts later than this is a broken clock's, and is left off the agenda until its time is near.
const FURTHEST_AHEAD: Duration = Duration::from_secs(7 * 86_400);

/// What outlasts a flow's attempts.
pub struct Completion {
    /// Before any source was read.
    opened: Instant,
    own: Arc<Horizon>,
    /// Those of the durable channels that the flow fills.
    downstream: Vec<Arc<Horizon>>,
    /// That of the durable channel that it reads, if this agent fills it.
    upstream: Option<Arc<Horizon>>,
    /// For each partition that is due, why it has no marker yet.
    held: Mutex<BTreeMap<Location, String>>,
    judging_fault: Fault,
    telling_fault: Fault,
}

impl Completion {
    pub fn new(plan: &FlowPlan) -> Self {
        // Both of a channel's flows say so, since either may start first, and a reload may restart only one.
        for channel in plan.channels.iter().filter(|it| matches!(it.role, Role::Entrance | Role::Exit)) {
            let mut tables = channel.ends.iter().filter_map(|sink| sink.partitioning());
            Horizon::of_channel(&channel.name).set_judged(tables.any(|table| table.completeness.is_some()));
        }
        let filled = plan.channels.iter().filter(|channel| channel.role == Role::Entrance);
        Self {
            opened: Instant::now(),
            own: Arc::default(),
            downstream: filled.map(|channel| Horizon::of_channel(&channel.name)).collect(),
            upstream: plan.exit().filter(|_| plan.sources[0].is_relay).map(Horizon::of_channel),
            held: Mutex::default(),
            judging_fault: Fault::new(&plan.name),
            telling_fault: Fault::new(&plan.name),
        }
    }

    /// After every commit, and so before a horizon moves.
    pub fn committed(&self, ledger: &Snapshot) {
        self.downstream.iter().for_each(|channel| channel.pass_on(ledger.ledger_id(), ledger.pending().passed_on));
    }

    pub fn faults(&self) -> impl Iterator<Item = (String, Duration)> {
        [&self.judging_fault, &self.telling_fault].into_iter().filter_map(Fault::ongoing)
    }
}

impl Flow {
    /// The partitions that are due and have no marker, with why not. Only the agent that is the judge knows them.
    pub fn held_partitions(&self) -> BTreeMap<String, String> {
        self.completion.held.lock().iter().map(|(folder, reason)| (folder.to_string(), reason.clone())).collect()
    }

    /// Whether it may stand for this plan, which has the same keys but may have other flows or guests before it.
    pub fn judges_like(&self, next: &FlowPlan) -> bool {
        let pairs = self.plan.sinks.iter().zip(&next.sinks);
        let tables = pairs.filter_map(|(sink, next)| sink.plan.partitioning().zip(next.plan.partitioning()));
        let is_fed_alike = self.plan.sources[0].is_relay == next.sources[0].is_relay;
        tables
            .filter(|(table, _)| table.completeness.is_some())
            .all(|(it, next)| is_fed_alike && it.has_calendar_of(next))
    }

    pub(super) fn follows_agenda(&self) -> bool {
        self.reads_sources && !self.plan.reads_only_logs && self.followed_tables().next().is_some()
    }

    fn followed_tables(&self) -> impl Iterator<Item = &Partitioning> {
        let tables = self.plan.sinks.iter().filter_map(|sink| sink.plan.partitioning());
        tables.filter(|table| table.completeness.is_some() || table.command.is_some())
    }

    /// The table that a file or the like is in, and its partition there.
    fn partition_of<'a>(&self, file: &'a Location) -> Option<(&Partitioning, &'a str)> {
        let tables = self.followed_tables().filter(|table| table.root.site() == file.site());
        let found = tables.filter_map(|table| {
            let below = file.path().strip_prefix(table.root.path().trim_end_matches('/'))?.strip_prefix('/')?;
            let partition = below.rsplit_once('/')?.0;
            partition.split('/').all(|name| name != "_weir").then_some((table, partition))
        });
        // One table may be inside another's root.
        found.min_by_key(|(table, partition)| (table.period(partition).is_none(), partition.len()))
    }

    /// Whether some of what it delivers is known only to this agent.
    fn has_own_sources(&self) -> bool {
        self.completion.upstream.is_some() || self.plan.sources.iter().any(|source| !source.plan.is_shared())
    }
}

/// `None` if the partition is never to have a marker, or not for a long time.
fn near_deadline(table: &Partitioning, partition: &str) -> Option<i64> {
    let is_near = table.period(partition)?.start <= now() + FURTHEST_AHEAD.as_millis() as i64;
    table.deadline(partition).filter(|_| is_near)
}

/// A backfill's events are read long after its period, so the clock cannot say where they began.
fn baseline(table: &Partitioning, partition: &str) -> QualityBaseline {
    match table.period(partition).zip(table.deadline(partition)) {
        Some((period, deadline)) if now() < deadline => QualityBaseline::Time(period.start),
        _ => QualityBaseline::LastMarker,
    }
}

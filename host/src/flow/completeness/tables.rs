//! What a flow's plan says about completeness: which tables are tracked, and when their partitions are due.

use std::time::Duration;

use weir_storage::ledger::{Listener, Notification, QualityBaseline};
use weir_storage::manifest::now;
use weir_storage::store::Location;
use weir_storage::table::TableSink;
use weir_storage::table::hive::HiveTable;
use weir_storage::table::partition::Partitioning;

use crate::flow::context::FlowContext;
use crate::topology::FlowPlan;

/// A partition that starts further ahead comes from a broken clock, and does not become pending until its time is near.
const FURTHEST_AHEAD: Duration = Duration::from_secs(7 * 86_400);

/// Whether the flow takes part in deciding when partitions are complete.
pub fn is_tracked(context: &FlowContext) -> bool {
    context.reads_sources && !context.plan.reads_only_logs && tracked_tables(&context.plan).next().is_some()
}

/// The tables whose partitions get markers or notifications.
pub fn tracked_tables(plan: &FlowPlan) -> impl Iterator<Item = &Partitioning> {
    let tables = plan.sinks.iter().filter_map(|sink| sink.plan.partitioning()).filter(|_| !plan.is_backfill);
    tables.filter(|table| table.completeness.is_some() || listeners(plan, table).next().is_some())
}

/// The sinks that keep a table in the Hive metastore.
pub fn hive_tables(plan: &FlowPlan) -> impl Iterator<Item = (&TableSink, &HiveTable)> {
    plan.sinks.iter().filter_map(|sink| sink.plan.table()).filter_map(|sink| Some((&**sink, sink.hive.as_ref()?)))
}

/// Who must be told when one of the table's partitions appears.
pub fn listeners(plan: &FlowPlan, table: &Partitioning) -> impl Iterator<Item = Listener> + use<> {
    let has_hive_table = hive_tables(plan).any(|(sink, _)| sink.root == table.root);
    table.command.as_ref().map(|_| Listener::Command).into_iter().chain(has_hive_table.then_some(Listener::Metastore))
}

/// Whether the plan has the listener that a notification is for.
pub fn has_listener(plan: &FlowPlan, notification: &Notification) -> bool {
    let mut tables = tracked_tables(plan).filter(|table| table.root == notification.root);
    tables.any(|table| listeners(plan, table).any(|listener| listener == notification.listener))
}

/// The tracked table that a file is in, and the file's partition in that table.
pub fn partition_of<'p, 'f>(plan: &'p FlowPlan, file: &'f Location) -> Option<(&'p Partitioning, &'f str)> {
    let tables = tracked_tables(plan).filter(|table| table.root.site() == file.site());
    let found = tables.filter_map(|table| {
        let below = file.path().strip_prefix(table.root.path().trim_end_matches('/'))?.strip_prefix('/')?;
        let partition = below.rsplit_once('/')?.0;
        partition.split('/').all(|name| name != "_weir").then_some((table, partition))
    });
    // Several tables can match, because one table may be inside the root of another.
    found.min_by_key(|(table, partition)| (table.period(partition).is_none(), partition.len()))
}

/// Whether two plans with the same keys find the same partitions complete at the same times.
pub fn have_same_rules(plan: &FlowPlan, next: &FlowPlan) -> bool {
    let pairs = plan.sinks.iter().zip(&next.sinks);
    let tables = pairs.filter_map(|(sink, next)| sink.plan.partitioning().zip(next.plan.partitioning()));
    let is_fed_alike = plan.sources[0].is_relay == next.sources[0].is_relay;
    tables.into_iter().all(|(it, next)| match it.completeness {
        Some(_) => is_fed_alike && it.has_calendar_of(next),
        None => it.horizon().is_none() || it.has_calendar_of(next),
    })
}

/// The partition's deadline. Returns `None` if the partition will never have a marker, or not for a long time.
pub fn near_deadline(table: &Partitioning, partition: &str) -> Option<i64> {
    let is_near = table.period(partition)?.start <= now() + FURTHEST_AHEAD.as_millis() as i64;
    table.deadline(partition).filter(|_| is_near)
}

/// From when bad events count against the partition. That is usually the start of the partition's period. But a
/// backfill is read long after its period, so its count starts at the last marker.
pub fn baseline(table: &Partitioning, partition: &str) -> QualityBaseline {
    match table.period(partition).zip(table.deadline(partition)) {
        Some((period, deadline)) if now() < deadline => QualityBaseline::Time(period.start),
        _ => QualityBaseline::LastMarker,
    }
}

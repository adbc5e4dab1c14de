//! Makes pending the partitions for which a rewrite, such as `weir repartition`, has requested markers.

use anyhow::Result;
use weir_storage::ledger::{NotificationKind, PartitionTracker, QualityBaseline};
use weir_storage::manifest::now;
use weir_storage::store::Location;
use weir_storage::table::partition::Requests;

use super::tables::{near_deadline, tracked_tables};
use crate::flow::context::FlowContext;
use crate::topology::FlowPlan;

/// Takes the requests of every table, and returns the first failure.
pub fn take_requests(FlowContext { plan, stores, .. }: &FlowContext, tracker: &PartitionTracker) -> Result<()> {
    let mut outcome = Ok(());
    for table in tracked_tables(plan).filter(|table| table.completeness.is_some()) {
        let taken = Requests::of(stores, &table.root).take(|it| record(plan, tracker, &table.root, it));
        outcome = outcome.and(taken);
    }
    outcome
}

fn record(plan: &FlowPlan, tracker: &PartitionTracker, root: &Location, mut partitions: Vec<String>) -> Result<()> {
    let tables = || tracked_tables(plan).filter(|table| table.root == *root);
    partitions.retain(|partition| tables().any(|table| near_deadline(table, partition).is_some()));
    tracker.amend(|ledger, pending| {
        for partition in &partitions {
            let is_new = !pending.has(root, partition);
            // Earlier bad events do not count, because the rewrite has repaired them.
            let record = pending.touch(root, partition, QualityBaseline::Now, now(), ledger.sequence() + 1);
            // The rewrite has already told the notify command that the partition has appeared.
            if is_new {
                record.notified = Some(NotificationKind::Appeared);
            }
        }
    })?;
    Ok(())
}

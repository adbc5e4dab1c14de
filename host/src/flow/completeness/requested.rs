//! Puts on the agenda the partitions that rewrites have asked markers for.

use anyhow::Result;
use weir_storage::ledger::{NotificationKind, PartitionTracker, QualityBaseline};
use weir_storage::store::Location;
use weir_storage::table::partition::Requests;

use super::{near_deadline, now};
use crate::flow::Flow;

pub fn take_requests(flow: &Flow, tracker: &PartitionTracker) -> Result<()> {
    let mut outcome = Ok(());
    for table in flow.followed_tables().filter(|table| table.completeness.is_some()) {
        let taken = Requests::of(&flow.stores, &table.root).take(|it| record(flow, tracker, &table.root, it));
        outcome = outcome.and(taken);
    }
    outcome
}

fn record(flow: &Flow, tracker: &PartitionTracker, root: &Location, mut partitions: Vec<String>) -> Result<()> {
    let tables = || flow.followed_tables().filter(|table| table.root == *root);
    partitions.retain(|partition| tables().any(|table| near_deadline(table, partition).is_some()));
    tracker.amend(|ledger, pending| {
        for partition in &partitions {
            let is_new = !pending.has(root, partition);
            // The bad events so far are what the rewrite has repaired, and it has told the command.
            let item = pending.touch(root, partition, QualityBaseline::Now, now(), ledger.sequence() + 1);
            if is_new {
                item.notified = Some(NotificationKind::Appeared);
            }
        }
    })?;
    Ok(())
}

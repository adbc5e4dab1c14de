//! Puts on the agenda the partitions that rewrites have asked markers for.

use anyhow::Result;
use weir_storage::ledger::{Baseline, NotificationKind, Writer};
use weir_storage::store::Location;
use weir_storage::table::partition::Requests;

use super::{near_deadline, now};
use crate::flow::Flow;

pub fn take_requests(flow: &Flow, writer: &Writer) -> Result<()> {
    let mut outcome = Ok(());
    for table in flow.followed_tables().filter(|table| table.completeness.is_some()) {
        let taken = Requests::of(&flow.stores, &table.root).take(|it| record(flow, writer, &table.root, it));
        outcome = outcome.and(taken);
    }
    outcome
}

fn record(flow: &Flow, writer: &Writer, root: &Location, mut partitions: Vec<String>) -> Result<()> {
    let tables = || flow.followed_tables().filter(|table| table.root == *root);
    partitions.retain(|partition| tables().any(|table| near_deadline(table, partition).is_some()));
    writer.amend_pending_partitions(|ledger, agenda| {
        for partition in &partitions {
            let is_new = !agenda.has(root, partition);
            // The bad events so far are what the rewrite has repaired, and it has told the command.
            let item = agenda.touch(root, partition, Baseline::Now, now(), ledger.sequence() + 1);
            if is_new {
                item.told = Some(NotificationKind::Appeared);
            }
        }
    })?;
    Ok(())
}

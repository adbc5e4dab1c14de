//! The outbox `_weir/owed`, which holds the calls of `hdfs.notify.command` that are due after a command has changed a
//! table's files.
//!
//! Each message lists some calls, and is removed once they have been made or listed in a new message. A call may be
//! repeated, so any process may make the calls, even while another does.

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::Table;
use super::outbox::{Outbox, OutboxNames};
use super::partition::{Command, Folder, Partitioning};
use crate::ledger::NotificationKind;
use crate::manifest::now;
use crate::store::Location;

/// An id starts with the time, so that the oldest calls are made first.
pub(super) const OWED: OutboxNames = OutboxNames {
    folder: "_weir/owed",
    prefix: "",
    suffix: ".v1",
    draft_prefix: "",
    new_id: || format!("{}-{}", now(), random_name()),
};
/// A run stops after this many failures, since each may take the command's whole timeout. The calls that were not tried
/// come first the next time.
const MAX_FAILURES: usize = 3;

/// A queued call. It announces `appeared` if the partition is new, and then whichever marker the partition has by then.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedCall {
    pub partition: String,
    pub is_new: bool,
}

impl Table {
    /// Queues the calls durably. The markers of their partitions must be up to date already.
    pub fn queue_notifications(&self, mut calls: Vec<QueuedCall>) -> Result<()> {
        calls.retain(|call| self.listener(call).is_some());
        self.record(&calls)
    }

    /// Makes the calls that this run or an earlier run has queued. A call that fails stays queued.
    pub fn run_notifications(&self) -> Result<()> {
        let (outbox, mut failures) = (self.outbox(), Vec::<Error>::new());
        for file in outbox.list()? {
            let calls = self.calls_in(&file)?;
            let (all, mut untried, mut failed) = (calls.len(), Vec::new(), Vec::new());
            for call in calls {
                let Some((partitioning, command)) = self.listener(&call).filter(|_| failures.len() < MAX_FAILURES)
                else {
                    untried.push(call);
                    continue;
                };
                crash_point("owed-before-call");
                if let Err(error) = self.make(&call, partitioning, command) {
                    failures.push(error.context(format!("hdfs.notify.command fails for {:?}", call.partition)));
                    failed.push(call);
                }
            }
            if untried.len() < all {
                untried.append(&mut failed);
                self.record(&untried)?;
                outbox.remove(&file)?;
            }
        }
        let Some(first) = failures.first() else { return Ok(()) };
        anyhow::bail!(
            "{first:#}\n  help: the files and markers are in place, and the call stays owed. Mend the command, and \
             run this again"
        )
    }

    /// `None` if no sink that has a command makes this partition.
    fn listener(&self, call: &QueuedCall) -> Option<(&Partitioning, &Command)> {
        let sinks = self.sinks.iter().filter(|sink| sink.shape.is_partition(&call.partition));
        sinks.filter_map(|sink| sink.partitioning.as_ref()).find_map(|it| Some((it, it.command.as_ref()?)))
    }

    fn make(&self, call: &QueuedCall, partitioning: &Partitioning, command: &Command) -> Result<()> {
        if call.is_new {
            command.run(
                partitioning,
                &partitioning.notification(&call.partition, NotificationKind::Appeared, None),
                &|| false,
            )?;
        }
        let Some(marker) = Folder::new(&self.stores, partitioning, &call.partition).marker()? else { return Ok(()) };
        let kind = if marker.revision == 1 { NotificationKind::Complete } else { NotificationKind::Revised };
        command.run(partitioning, &partitioning.notification(&call.partition, kind, Some(&marker)), &|| false)
    }

    fn outbox(&self) -> Outbox<'_> {
        Outbox::of(&self.stores, &self.root, &OWED)
    }

    fn record(&self, calls: &[QueuedCall]) -> Result<()> {
        if calls.is_empty() { Ok(()) } else { self.outbox().add(&calls) }
    }

    /// Empty if another process has just made these calls.
    fn calls_in(&self, file: &Location) -> Result<Vec<QueuedCall>> {
        let Some(bytes) = self.outbox().read(file)? else { return Ok(Vec::new()) };
        serde_json::from_slice(&bytes).with_context(|| {
            format!("{file} is damaged (help: remove it, and add any new partitions with `weir partitions --sql`)")
        })
    }
}

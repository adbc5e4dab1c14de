//! The outbox `_weir/owed`, which holds the calls of `hdfs.notify.command` and of the Hive metastore that are due after
//! a command has changed a table's files.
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
use crate::ledger::{Listener, NotificationKind};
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
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedCall {
    pub partition: String,
    pub is_new: bool,
}

/// A call as it is stored. The metastore is told of any partition that has changed, since converting a partition's
/// files can make the partition fit its Hive table.
#[derive(Serialize, Deserialize)]
struct OwedCall {
    #[serde(flatten)]
    call: QueuedCall,
    #[serde(default, skip_serializing_if = "Listener::is_command")]
    listener: Listener,
}

impl Table {
    /// Queues the calls durably. The markers of their partitions must be up to date already.
    pub fn queue_notifications(&self, calls: Vec<QueuedCall>) -> Result<()> {
        let owed = |listener| move |call: &QueuedCall| OwedCall { call: call.clone(), listener };
        let of_command = calls.iter().filter(|call| self.command_for(call).is_some()).map(owed(Listener::Command));
        let of_metastore = calls.iter().filter(|_| self.has_hive_table()).map(owed(Listener::Metastore));
        self.record(&Vec::from_iter(of_command.chain(of_metastore)))
    }

    /// Makes the calls that this run or an earlier run has queued. A call that fails stays queued.
    pub fn run_notifications(&self) -> Result<()> {
        // The metastore comes first, so that the command finds its partition in Hive.
        let registered = self.register_owed();
        self.run_commands().and(registered)
    }

    /// Adds the partitions of all messages at once.
    fn register_owed(&self) -> Result<()> {
        if !self.has_hive_table() {
            return Ok(());
        }
        let (outbox, mut files, mut partitions, mut others) = (self.outbox(), Vec::new(), Vec::new(), Vec::new());
        for file in outbox.list()? {
            let (of_command, own): (Vec<_>, Vec<_>) =
                self.calls_in(&file)?.into_iter().partition(|it| it.listener.is_command());
            if !own.is_empty() {
                files.push(file);
                partitions.extend(own.into_iter().map(|it| it.call.partition));
                others.extend(of_command);
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        crash_point("owed-before-call");
        for sink in &self.sinks {
            sink.register(&self.stores, &partitions, false).map_err(|error| {
                anyhow::anyhow!(
                    "{error:#}\n  help: the files and markers are in place, and the metastore is still to be told. \
                     Run this again, or restart an agent"
                )
            })?;
        }
        self.record(&others)?;
        files.iter().try_for_each(|file| outbox.remove(file))
    }

    fn run_commands(&self) -> Result<()> {
        let (outbox, mut failures) = (self.outbox(), Vec::<Error>::new());
        for file in outbox.list()? {
            let calls = self.calls_in(&file)?;
            let (all, mut untried, mut failed) = (calls.len(), Vec::new(), Vec::new());
            for owed in calls {
                let is_due = owed.listener.is_command() && failures.len() < MAX_FAILURES;
                let Some((partitioning, command)) = self.command_for(&owed.call).filter(|_| is_due) else {
                    untried.push(owed);
                    continue;
                };
                crash_point("owed-before-call");
                if let Err(error) = self.make(&owed.call, partitioning, command) {
                    failures.push(error.context(format!("hdfs.notify.command fails for {:?}", owed.call.partition)));
                    failed.push(owed);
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

    fn has_hive_table(&self) -> bool {
        self.sinks.iter().any(|sink| sink.hive.is_some())
    }

    /// `None` if no sink that has a command makes this partition.
    fn command_for(&self, call: &QueuedCall) -> Option<(&Partitioning, &Command)> {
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

    fn record(&self, calls: &[OwedCall]) -> Result<()> {
        if calls.is_empty() { Ok(()) } else { self.outbox().add(&calls) }
    }

    /// Empty if another process has just made these calls.
    fn calls_in(&self, file: &Location) -> Result<Vec<OwedCall>> {
        let Some(bytes) = self.outbox().read(file)? else { return Ok(Vec::new()) };
        serde_json::from_slice(&bytes).with_context(|| {
            format!("{file} is damaged (help: remove it, and add any new partitions with `weir partitions --sql`)")
        })
    }
}

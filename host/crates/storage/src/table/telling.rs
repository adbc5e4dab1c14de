//! The calls that a table's `hdfs.notify.command` is owed by the commands that change its files.
//!
//! Each file in `_weir/owed` lists some, and is removed once they are made or listed in another. Names never recur and
//! calls may be repeated, so anyone may make them, beside others.

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::Table;
use super::partition::{Folder, Partitioning};
use crate::ledger::NotificationKind;
use crate::manifest::now;
use crate::store::{Access, Location, unhidden};

pub(super) const OWED: &str = "_weir/owed";
const FORMAT: &str = ".v1";
/// Each may take the command's whole timeout. The calls that were not tried come first the next time.
const MAX_FAILURES: usize = 3;

/// It stands for `appeared` if the partition is new, and then for whatever marker the partition has by then.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub partition: String,
    pub is_new: bool,
}

impl Table {
    /// Records them durably. Their partitions' markers must be up to date already.
    pub fn owe(&self, mut calls: Vec<Call>) -> Result<()> {
        calls.retain(|call| self.listener(call).is_some());
        self.record(&calls)
    }

    /// Makes the calls that are owed, by this run or an earlier one. Those that fail stay owed.
    pub fn tell(&self) -> Result<()> {
        let (store, folder, mut failures) = (self.store(), self.root.join(OWED), Vec::<Error>::new());
        let mut names = store.list(&folder)?;
        names.sort_by(|one, other| unhidden(one).cmp(unhidden(other)));
        for file in names.iter().filter(|name| name.ends_with(FORMAT)).map(|name| folder.join(name)) {
            let calls = self.calls_in(&file)?;
            let (all, mut untried, mut failed) = (calls.len(), Vec::new(), Vec::new());
            for call in calls {
                let Some(partitioning) = self.listener(&call).filter(|_| failures.len() < MAX_FAILURES) else {
                    untried.push(call);
                    continue;
                };
                crash_point("owed-before-call");
                if let Err(error) = self.make(&call, partitioning) {
                    failures.push(error.context(format!("hdfs.notify.command fails for {:?}", call.partition)));
                    failed.push(call);
                }
            }
            if untried.len() < all {
                untried.append(&mut failed);
                self.record(&untried)?;
                store.remove(&file)?;
            }
        }
        let Some(first) = failures.first() else { return Ok(()) };
        anyhow::bail!(
            "{first:#}\n  help: the files and markers are in place, and the call stays owed. Mend the command, and \
             run this again"
        )
    }

    /// `None` if no sink that has a command makes this partition.
    fn listener(&self, call: &Call) -> Option<&Partitioning> {
        let sinks = self.sinks.iter().filter(|sink| sink.shape.is_partition(&call.partition));
        sinks.filter_map(|sink| sink.partitioning.as_ref()).find(|partitioning| partitioning.command.is_some())
    }

    fn make(&self, call: &Call, partitioning: &Partitioning) -> Result<()> {
        let folder = Folder::new(&self.stores, partitioning, &call.partition);
        if call.is_new {
            folder.tell(NotificationKind::Appeared, None)?;
        }
        let Some(marker) = folder.marker()? else { return Ok(()) };
        folder.tell(
            if marker.revision == 1 { NotificationKind::Complete } else { NotificationKind::Revised },
            Some(&marker),
        )
    }

    fn record(&self, calls: &[Call]) -> Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        let (store, folder, name) = (self.store(), self.root.join(OWED), format!(".{}-{}", now(), random_name()));
        store.make_folder(&folder, Access::Everyone)?;
        let (draft, file) = (folder.join(&name), folder.join(&format!("{name}{FORMAT}")));
        Ok(store.write_draft(&draft, serde_json::to_vec(calls)?, || store.rename(&draft, &file))?)
    }

    /// None if another process has just dealt with them.
    fn calls_in(&self, file: &Location) -> Result<Vec<Call>> {
        let store = self.store();
        match store.read_whole(file) {
            Ok(bytes) => serde_json::from_slice(&bytes).with_context(|| {
                format!("{file} is damaged (help: remove it, and add any new partitions with `weir partitions --sql`)")
            }),
            Err(error) if store.exists(file)? => Err(error.into()),
            Err(_) => Ok(Vec::new()),
        }
    }
}

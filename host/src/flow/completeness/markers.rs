//! Records the leader's decisions: that a partition has appeared, that it is complete, or why its marker is held back.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::failpoint::crash_point;
use weir_storage::ledger::{
    EventQuality, Listener, Notification, NotificationKind, PartitionTracker, PendingPartition, Snapshot,
};
use weir_storage::manifest::{ManifestContents, now};
use weir_storage::store::Location;
use weir_storage::table::partition::{Folder, Marker, Marking, Partitioning};

use super::tables::{listeners, near_deadline, tracked_tables};
use crate::flow::context::FlowContext;
use crate::topology::FlowPlan;

/// Fewer bad events than this never hold a marker back, because so few say nothing about their share.
const FEWEST_BAD: u64 = 10;
/// How long an appearance is remembered for a partition that gets no marker. Such a partition may be dropped, so after
/// this time its next file counts as a new appearance.
const APPEARANCE_LASTS: Duration = Duration::from_secs(3600);

/// A pending partition, together with its table from the flow's plan.
pub struct TablePartition<'a> {
    pub table: &'a Partitioning,
    pub partition: &'a str,
    pub record: &'a PendingPartition,
}

impl<'a> TablePartition<'a> {
    pub fn all(plan: &'a FlowPlan, snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        snapshot.pending().tables.iter().flat_map(move |(root, records)| {
            records.iter().filter_map(move |(partition, record)| {
                let tables = tracked_tables(plan).filter(|table| table.root == *root);
                Some(Self { table: tables.min_by_key(|table| table.deadline(partition).is_none())?, partition, record })
            })
        })
    }

    fn is_unannounced(&self, plan: &FlowPlan) -> bool {
        self.record.notified.is_none() && listeners(plan, self.table).next().is_some()
    }

    pub fn folder(&self) -> Location {
        self.table.root.join(self.partition)
    }
}

pub struct MarkerWriter<'a> {
    context: &'a FlowContext,
    tracker: &'a PartitionTracker,
    /// What has been read of each table's manifest, so that a marker needs to read only the new manifest files.
    manifests: HashMap<Location, ManifestContents>,
    /// When each partition was announced, for the partitions that get no marker and so do not stay pending.
    appearances: HashMap<Location, Instant>,
    /// The last marker of each partition that has stayed pending because of a later file. That marker may already count
    /// the file, and an unchanged marker is not announced again.
    revisions: HashMap<Location, Marker>,
    marked: Vec<Marked>,
}

/// A partition that has been marked, and is still to be committed. The marker counts the files that the ledger had at
/// `sequence`.
struct Marked {
    root: Location,
    partition: String,
    sequence: u64,
    /// The marker, unless it has been announced before.
    new_marker: Option<Marker>,
    notification: Option<Notification>,
}

impl<'a> MarkerWriter<'a> {
    pub fn new(context: &'a FlowContext, tracker: &'a PartitionTracker) -> Self {
        let (manifests, appearances, revisions, marked) = Default::default();
        Self { context, tracker, manifests, appearances, revisions, marked }
    }

    /// Queues a notification to each listener for each pending partition whose folder has newly appeared.
    pub fn announce(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.appearances.retain(|_, announced| announced.elapsed() < APPEARANCE_LASTS);
        let (plan, stores, mut found) = (&self.context.plan, &self.context.stores, Vec::new());
        for entry in TablePartition::all(plan, snapshot).filter(|entry| entry.is_unannounced(plan)) {
            let folder = entry.folder();
            let exists = stores.of(&folder).exists(&folder)?;
            if exists || snapshot.unpublished_in(&folder).next().is_none() {
                let is_marked = matches!(Folder::new(stores, entry.table, entry.partition).marker(), Ok(Some(_)));
                let is_new = !is_marked && !self.appearances.contains_key(&folder);
                // The metastore is told of a partition that has been seen before too, since telling it is cheap, and
                // since the partition may have been dropped.
                let told = listeners(plan, entry.table).filter(|it| exists && (is_new || *it == Listener::Metastore));
                let appeared = entry.table.notification(entry.partition, NotificationKind::Appeared, None);
                let notifications = Vec::from_iter(told.map(|listener| Notification { listener, ..appeared.clone() }));
                let notified = if is_marked { NotificationKind::Complete } else { NotificationKind::Appeared };
                found.push((entry, notified, notifications));
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        self.tracker.amend(|_, pending| {
            for (TablePartition { table, partition, .. }, notified, notifications) in &found {
                notifications.iter().for_each(|notification| pending.queue_notification(notification));
                let records = pending.tables.entry(table.root.clone()).or_default();
                match near_deadline(table, partition) {
                    Some(_) => {
                        records.get_mut(*partition).into_iter().for_each(|record| record.notified = Some(*notified))
                    }
                    None => drop(records.remove(*partition)),
                }
            }
        })?;
        let announced = found.iter().filter(|(it, _, told)| {
            told.iter().any(|it| it.listener.is_command()) && near_deadline(it.table, it.partition).is_none()
        });
        self.appearances.extend(announced.map(|(entry, ..)| (entry.folder(), Instant::now())));
        Ok(())
    }

    /// Writes the marker of a partition whose files up to this `sequence` of the ledger are published. Returns the
    /// reason if the marker is held back.
    pub fn mark(&mut self, entry: &TablePartition, quality: EventQuality, sequence: u64) -> Result<Option<String>> {
        let TablePartition { table, partition, record } = *entry;
        if entry.is_unannounced(&self.context.plan) {
            return Ok(Some("its appearance is yet to be recorded".to_owned()));
        }
        let folder = Folder::new(&self.context.stores, table, partition);
        if let Some(reason) = reason_to_hold(table, quality.since(record.quality))
            && !folder.is_marked()?
        {
            if folder.hold()?.is_none() {
                tracing::warn!("{}: the marker of {partition:?} is held back: {reason}", table.sink);
            }
            folder.hold_back(&reason)?;
            return Ok(Some(reason));
        }
        let marker = match folder.mark(self.manifests.entry(table.root.clone()).or_default())? {
            Marking::Done(marker) => marker,
            Marking::Waits(reason) => return Ok(Some(reason)),
        };
        let new_marker =
            marker.filter(|marker| is_first(record) || self.revisions.get(&entry.folder()) != Some(marker));
        if let Some(Marker { revision, counts, .. }) = &new_marker {
            let (sink, events, files) = (&table.sink, counts.events, counts.files);
            tracing::info!("{sink}: {partition:?} is complete: revision {revision}, events: {events}, files: {files}");
        }
        let notification =
            new_marker.as_ref().filter(|_| table.command.is_some()).map(|marker| self.notification(entry, marker));
        self.marked.push(Marked {
            root: table.root.clone(),
            partition: partition.to_owned(),
            sequence,
            new_marker,
            notification,
        });
        Ok(None)
    }

    /// Removes the marked partitions from the pending list, unless they have had a new file since. After an error they
    /// stay pending, and are only marked again.
    pub fn commit(&mut self) -> Result<()> {
        let marked = mem::take(&mut self.marked);
        if marked.is_empty() {
            return Ok(());
        }
        crash_point("marker-before-agenda");
        let ledger = self.tracker.amend(|_, pending| {
            for Marked { root, partition, sequence, new_marker, notification } in &marked {
                if new_marker.as_ref().is_some_and(|marker| marker.revision == 1) {
                    pending.at_last_marker = pending.quality;
                }
                notification.iter().for_each(|notification| pending.queue_notification(notification));
                let (quality, records) = (pending.quality, pending.tables.entry(root.clone()).or_default());
                match records.get_mut(partition).filter(|record| record.touched > *sequence) {
                    Some(record) => {
                        *record = PendingPartition {
                            since: now(),
                            quality,
                            notified: Some(NotificationKind::Complete),
                            ..*record
                        }
                    }
                    None => drop(records.remove(partition)),
                }
            }
        })?;
        for Marked { root, partition, new_marker, .. } in marked {
            match ledger.pending().has(&root, &partition) {
                true => self.revisions.extend(new_marker.map(|marker| (root.join(&partition), marker))),
                false => drop(self.revisions.remove(&root.join(&partition))),
            }
        }
        Ok(())
    }

    fn notification(&self, entry: &TablePartition, marker: &Marker) -> Notification {
        let kind = if is_first(entry.record) { NotificationKind::Complete } else { NotificationKind::Revised };
        entry.table.notification(entry.partition, kind, Some(marker))
    }
}

/// Whether the notify command has yet to hear that the partition is complete.
fn is_first(record: &PendingPartition) -> bool {
    record.notified == Some(NotificationKind::Appeared)
}

/// The reason to hold a marker back, if too many events were bad while the partition was filled.
fn reason_to_hold(
    table: &Partitioning,
    EventQuality { events, rejected, fallen_back, undated }: EventQuality,
) -> Option<String> {
    // The two counts are not added, because both include an event that `event-time` sends to a partition such as
    // `dt=unknown`.
    let fallen_back = fallen_back.max(undated);
    let (bad, limit) = (rejected.saturating_add(fallen_back), table.completeness?.max_bad_share);
    let share = |count: u64| (100.0 * count as f64 / events.max(1) as f64).min(100.0);
    (bad >= FEWEST_BAD && share(bad) > limit).then(|| {
        format!(
            "while it was being filled, {:.1}% of the events were rejected and {:.1}% fell back, which is over \
             {limit}% (help: repair them, then raise hdfs.complete.maxBadShare or put an empty _SUCCESS in the \
             partition)",
            share(rejected),
            share(fallen_back)
        )
    })
}

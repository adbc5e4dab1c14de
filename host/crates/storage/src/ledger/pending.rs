//! The ledger's list of the table partitions that still need a marker or a notification.
//!
//! The list is in the ledger so that it outlasts every writer. It holds only the work that remains, so it does not grow
//! with the table. `docs/internals/completeness.md` has the protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::quality::{EventQuality, History};
use super::snapshot::{FileState, Snapshot, WriterId};
use super::{Checkpoint, Result, Writer};
use crate::store::Location;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingPartitions {
    /// By the table's root, and then by the partition's path below the root.
    pub tables: BTreeMap<Location, BTreeMap<String, PendingPartition>>,
    /// The live writers that track completeness, oldest first. The first is the leader.
    #[serde(rename = "followers")]
    pub participants: Vec<Participant>,
    /// The number of the leader's latest request that all participants catch up on their sources.
    #[serde(rename = "call")]
    pub catch_up_request: u64,
    /// The final names of the open files that the leader has asked their writers to close.
    pub closing: BTreeSet<Location>,
    /// The notifications that their listeners have yet to accept, oldest first.
    #[serde(rename = "notices")]
    pub notifications: Vec<Notification>,
    /// The running totals of all the writers that the ledger has had.
    #[serde(rename = "health")]
    pub quality: EventQuality,
    #[serde(skip_serializing_if = "History::is_empty")]
    history: History,
    /// The value of `quality` when a partition last got its first marker.
    #[serde(skip_serializing_if = "EventQuality::is_empty")]
    pub at_last_marker: EventQuality,
    /// The running totals that this flow passes on to the flows behind the durable channels that it fills.
    #[serde(skip_serializing_if = "EventQuality::is_empty")]
    pub passed_on: EventQuality,
    /// For each upstream ledger's id, how much of the totals that it passed on has been added to `quality`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    taken_over: BTreeMap<String, EventQuality>,
}

/// The time from which bad events count against a partition. They may all have come before the partition's first file.
#[derive(Clone, Copy)]
pub enum QualityBaseline {
    /// In milliseconds since the epoch.
    Time(i64),
    LastMarker,
    Now,
}

/// A partition with files that no marker has counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingPartition {
    /// When the first of those files was recorded, in milliseconds since the epoch.
    pub since: i64,
    /// The sequence number of the snapshot that first listed the latest of those files.
    pub touched: u64,
    /// The value of [`PendingPartitions::quality`] at the partition's [`QualityBaseline`].
    #[serde(rename = "health")]
    pub quality: EventQuality,
    /// The last notification that has been queued or made for the partition. `None` until the leader has looked for the
    /// partition's folder.
    #[serde(rename = "told")]
    pub notified: Option<NotificationKind>,
}

/// A live writer that tracks completeness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Participant {
    pub writer: WriterId,
    /// The latest catch-up request that the writer has answered. `None` if it has no source that the leader cannot see.
    pub answered: Option<u64>,
    /// The writer's part of [`PendingPartitions::quality`], which is kept so that a repeated commit adds nothing.
    #[serde(rename = "health")]
    pub quality: EventQuality,
}

/// One call of `hdfs.notify.command`, or one partition to add to the Hive metastore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    pub root: Location,
    pub partition: String,
    pub occasion: NotificationKind,
    /// The revision and the counts are the marker's, or 0 if there is no marker.
    pub revision: u64,
    pub events: u64,
    pub files: u64,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Listener::is_command")]
    pub listener: Listener,
}

/// Whom a notification is for. Each listener has notifications of its own, so neither waits for the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listener {
    #[default]
    Command,
    Metastore,
}

impl Listener {
    pub fn is_command(&self) -> bool {
        *self == Self::Command
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationKind {
    Appeared,
    Complete,
    Revised,
}

/// What a checkpoint adds to the pending partitions.
#[derive(Default)]
pub struct PendingUpdate {
    pub files: Vec<TrackedFile>,
    /// The totals since the writer registered.
    pub quality: EventQuality,
    /// The totals that have been passed on downstream since the ledger was created.
    pub passed_on: EventQuality,
    /// The id of the ledger upstream of the flow's channel, and the totals that it has passed on.
    pub taken_over: Option<(String, EventQuality)>,
    pub now: i64,
}

/// A file of a checkpoint, in a table whose partitions get markers or notifications.
pub struct TrackedFile {
    /// The file's final name.
    pub name: Location,
    pub root: Location,
    pub partition: String,
    pub needs_marker: bool,
    pub baseline: QualityBaseline,
}

impl PendingPartitions {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn participant(&mut self, writer: &WriterId) -> Option<&mut Participant> {
        self.participants.iter_mut().find(|participant| participant.writer == *writer)
    }

    pub(super) fn rename_table(&mut self, from: &Location, to: &Location) {
        if let Some(items) = self.tables.remove(from) {
            self.tables.entry(to.clone()).or_default().extend(items);
        }
        self.notifications
            .iter_mut()
            .filter(|notification| notification.root == *from)
            .for_each(|notification| notification.root = to.clone());
    }

    pub(super) fn forget_table(&mut self, root: &Location) {
        self.tables.remove(root);
        self.notifications.retain(|notification| notification.root != *root);
    }

    pub fn has(&self, root: &Location, partition: &str) -> bool {
        self.tables.get(root).is_some_and(|items| items.contains_key(partition))
    }

    /// Records that a partition has a new file, and lists the partition if it is not pending yet. `sequence` is that of
    /// the snapshot that is being made.
    pub fn touch(
        &mut self,
        root: &Location,
        partition: &str,
        from: QualityBaseline,
        now: i64,
        sequence: u64,
    ) -> &mut PendingPartition {
        let quality = match from {
            QualityBaseline::Time(time) => self.history.at(time).unwrap_or(self.quality),
            QualityBaseline::LastMarker => self.at_last_marker,
            QualityBaseline::Now => self.quality,
        };
        let new = PendingPartition { since: now, touched: sequence, quality, notified: None };
        let item = self.tables.entry(root.clone()).or_default().entry(partition.to_owned()).or_insert(new);
        item.touched = sequence;
        item
    }

    fn note_quality(&mut self, writer: &WriterId, update: &PendingUpdate) {
        self.passed_on.rise_to(update.passed_on);
        let mut rise = self.participant(writer).map(|it| it.quality.rise_to(update.quality)).unwrap_or_default();
        if let Some((ledger, total)) = &update.taken_over {
            rise = rise.plus(self.taken_over.entry(ledger.clone()).or_default().rise_to(*total));
        }
        if !rise.is_empty() {
            let before = self.quality;
            self.quality = before.plus(rise);
            self.history.note(update.now, before, self.quality);
        }
    }

    /// Replaces a queued notification of the same kind for the same partition, so only the latest revision is
    /// announced.
    pub fn queue_notification(&mut self, notification: &Notification) {
        let is_same = |it: &&mut Notification| {
            (&it.partition, &it.root, it.occasion, it.listener)
                == (&notification.partition, &notification.root, notification.occasion, notification.listener)
        };
        match self.notifications.iter_mut().find(is_same) {
            Some(earlier) => earlier.clone_from(notification),
            None => self.notifications.push(notification.clone()),
        }
    }
}

/// A committed file that may not be published yet.
pub struct Unpublished<'a> {
    pub name: &'a Location,
    pub is_open: bool,
    pub agent: Option<&'a str>,
}

impl Snapshot {
    pub fn pending(&self) -> &PendingPartitions {
        &self.pending
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub fn unpublished(&self) -> impl Iterator<Item = Unpublished<'_>> {
        self.files.values().map(|file| Unpublished {
            name: &file.published,
            is_open: file.state == FileState::Open,
            agent: self.agent_of(&file.owner),
        })
    }

    pub fn agent_of(&self, writer: &WriterId) -> Option<&str> {
        Some(&self.writers.get(writer)?.agent)
    }

    /// Call this before the checkpoint's files are added to the snapshot, so that it can tell which files are new.
    pub(super) fn apply_pending_update(&mut self, writer: &WriterId, checkpoint: &Checkpoint) {
        let Some(update) = &checkpoint.pending else { return };
        let new_files = checkpoint.files.iter().filter(|(id, _)| !self.files.contains_key(id));
        let new_names: BTreeSet<_> = new_files.map(|(_, file)| &file.published).collect();
        for TrackedFile { name, root, partition, needs_marker, baseline } in &update.files {
            // An old file counts too if its partition is not listed: the partition may have been too far ahead when the
            // file was opened.
            if new_names.contains(name) || (*needs_marker && !self.pending.has(root, partition)) {
                self.pending.touch(root, partition, *baseline, update.now, self.sequence + 1);
            }
        }
        self.pending.note_quality(writer, update);
    }
}

impl Checkpoint {
    pub fn final_names(&self) -> impl Iterator<Item = &Location> {
        self.files.iter().map(|(_, file)| &file.published)
    }
}

/// One writer's handle on the ledger's pending partitions. It can read the whole ledger, but commit only to that list.
pub struct PartitionTracker(Arc<Writer>);

impl PartitionTracker {
    pub fn new(writer: &Arc<Writer>) -> Self {
        Self(writer.clone())
    }

    pub fn writer_id(&self) -> &WriterId {
        self.0.id()
    }

    /// Whether this writer is the one that decides when partitions are complete, as of the snapshot.
    pub fn is_leader(&self, snapshot: &Snapshot) -> bool {
        snapshot.pending.participants.first().is_some_and(|first| first.writer == *self.writer_id())
    }

    /// The ledger as this writer's last commit left it.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.snapshot()
    }

    /// Commits a change, which must be idempotent. `change` is given the current ledger, and the list to change.
    pub fn amend(&self, change: impl Fn(&Snapshot, &mut PendingPartitions)) -> Result<Arc<Snapshot>> {
        self.0.change(|snapshot| {
            let mut pending = snapshot.pending.clone();
            change(snapshot, &mut pending);
            pending.tables.retain(|_, items| !items.is_empty());
            if !pending.closing.is_empty() {
                let open: BTreeSet<_> = snapshot.unpublished().filter(|it| it.is_open).map(|it| it.name).collect();
                pending.closing.retain(|name| open.contains(name));
            }
            snapshot.pending = pending;
        })
    }

    /// Reads the ledger as it is now, with what other writers have committed.
    pub fn read_latest(&self) -> Result<Arc<Snapshot>> {
        self.0.read_latest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../../../tests/samples/ledger-agenda-v1");

    fn ledger() -> (Snapshot, WriterId) {
        let mut snapshot = Snapshot::sample();
        snapshot.pending = serde_json::from_str(SAMPLE).unwrap();
        let writer = snapshot.pending.participants[0].writer.clone();
        (snapshot, writer)
    }

    #[test]
    fn format_1_opens_whole() {
        let (snapshot, _) = ledger();
        assert!(snapshot.pending.has(&Location::new("hdfs://namenode:8020", "/table"), "dt=2020-07-21"));
        assert_eq!(serde_json::to_string(&snapshot.pending).unwrap(), SAMPLE.trim_end());
    }

    #[test]
    fn a_repeated_commit_counts_once_and_an_old_file_lists_only_an_unlisted_partition() {
        let (mut snapshot, writer) = ledger();
        let (id, file) = snapshot.files.first_key_value().map(|(id, file)| (id.clone(), file.clone())).unwrap();
        let root = Location::new("hdfs://namenode:8020", "/table");
        let tracked = |(partition, needs_marker): (&str, bool)| TrackedFile {
            name: file.published.clone(),
            root: root.clone(),
            partition: partition.to_owned(),
            needs_marker,
            baseline: QualityBaseline::Now,
        };
        let files = [("dt=2020-07-21", true), ("dt=2020-07-30", true), ("dt=unknown", false)].map(tracked).into();
        let mut checkpoint = Checkpoint::default();
        let quality = EventQuality { events: 150, rejected: 1, fallen_back: 2, undated: 0 };
        let taken_over = Some(("before".to_owned(), EventQuality { fallen_back: 20, ..EventQuality::default() }));
        checkpoint.pending = Some(PendingUpdate { files, quality, taken_over, ..PendingUpdate::default() });
        checkpoint.files.push((id, file));
        (0..2).for_each(|_| snapshot.apply_pending_update(&writer, &checkpoint));

        assert_eq!(snapshot.pending.quality, EventQuality { events: 1050, rejected: 4, fallen_back: 29, undated: 0 });
        let listed: Vec<_> =
            snapshot.pending.tables[&root].iter().map(|(name, item)| (&**name, item.touched)).collect();
        assert_eq!(listed, [("dt=2020-07-21", 6), ("dt=2020-07-30", 8)]);
    }

    #[test]
    fn a_new_partition_counts_the_bad_events_since_its_baseline() {
        const HOUR: i64 = 3_600_000;
        let ((snapshot, writer), root) = (ledger(), Location::new("", "/table"));
        let mut pending = snapshot.pending;
        pending.at_last_marker = pending.quality;
        for (hour, fallen_back) in [(23, 30), (25, 230)] {
            let quality = EventQuality { fallen_back, ..EventQuality::default() };
            pending.note_quality(&writer, &PendingUpdate { quality, now: hour * HOUR, ..PendingUpdate::default() });
        }
        let mut pending: PendingPartitions = serde_json::from_str(&serde_json::to_string(&pending).unwrap()).unwrap();
        let bad =
            [("a", QualityBaseline::Time(24 * HOUR)), ("b", QualityBaseline::LastMarker), ("c", QualityBaseline::Now)]
                .map(|it| {
                    let before = pending.touch(&root, it.0, it.1, 26 * HOUR, 9).quality;
                    pending.quality.since(before).fallen_back
                });
        assert_eq!(bad, [200, 230, 0]);
    }
}

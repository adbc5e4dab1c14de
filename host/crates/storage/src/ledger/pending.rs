//! What a ledger keeps about partitions that are owed a marker, so that it outlasts every writer.
//!
//! It lists only what is still to do, so it does not grow with the table.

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
    /// By the table's root, and then by the path below it.
    pub tables: BTreeMap<Location, BTreeMap<String, PendingPartition>>,
    /// The live writers that follow it, oldest first. The first is the judge.
    #[serde(rename = "followers")]
    pub participants: Vec<Participant>,
    /// The number of the judge's latest call to catch up.
    #[serde(rename = "call")]
    pub catch_up_request: u64,
    /// The final names of the files that their writers are to close.
    pub closing: BTreeSet<Location>,
    /// What a command has yet to be told, oldest first.
    #[serde(rename = "notices")]
    pub notifications: Vec<Notification>,
    /// Of all writers there have been.
    #[serde(rename = "health")]
    pub quality: EventQuality,
    #[serde(skip_serializing_if = "History::is_empty")]
    history: History,
    /// What that was when a partition last got its first marker.
    #[serde(skip_serializing_if = "EventQuality::is_empty")]
    pub at_last_marker: EventQuality,
    /// All that has gone wrong before the durable channels that the flow fills.
    #[serde(skip_serializing_if = "EventQuality::is_empty")]
    pub passed_on: EventQuality,
    /// How much of what other ledgers have passed on is in `health`, by their ids.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    taken_over: BTreeMap<String, EventQuality>,
}

/// From when on bad events count against a partition. They may all have come before its first file.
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
    /// When the first of them was recorded, in milliseconds since the epoch.
    pub since: i64,
    /// The sequence of the snapshot that first had the last of them.
    pub touched: u64,
    /// The agenda's, at its [`QualityBaseline`].
    #[serde(rename = "health")]
    pub quality: EventQuality,
    /// The last thing that the command is owed or has heard of it. `None` until its folder has been looked for.
    #[serde(rename = "told")]
    pub notified: Option<NotificationKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Participant {
    pub writer: WriterId,
    /// The latest call that it has caught up with. `None` if it has no source that the judge cannot see.
    pub answered: Option<u64>,
    /// Its part of the agenda's, so that a repeated commit adds nothing.
    #[serde(rename = "health")]
    pub quality: EventQuality,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    pub root: Location,
    pub partition: String,
    pub occasion: NotificationKind,
    /// These are the marker's, or 0.
    pub revision: u64,
    pub events: u64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationKind {
    Appeared,
    Complete,
    Revised,
}

/// What a checkpoint adds to the agenda.
#[derive(Default)]
pub struct PendingUpdate {
    pub files: Vec<TrackedFile>,
    /// Of the writer's whole life.
    pub quality: EventQuality,
    /// Of the ledger's whole life.
    pub passed_on: EventQuality,
    /// The id of the ledger before the flow's channel, and all that it has passed on.
    pub taken_over: Option<(String, EventQuality)>,
    pub now: i64,
}

/// A file of a checkpoint, in a table that the agenda follows.
pub struct TrackedFile {
    /// Its final name.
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
        self.notifications.iter_mut().filter(|notice| notice.root == *from).for_each(|notice| notice.root = to.clone());
    }

    pub(super) fn forget_table(&mut self, root: &Location) {
        self.tables.remove(root);
        self.notifications.retain(|notice| notice.root != *root);
    }

    pub fn has(&self, root: &Location, partition: &str) -> bool {
        self.tables.get(root).is_some_and(|items| items.contains_key(partition))
    }

    /// `sequence` is that of the snapshot that is being made.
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

    fn note_quality(&mut self, writer: &WriterId, news: &PendingUpdate) {
        self.passed_on.rise_to(news.passed_on);
        let mut rise = self.participant(writer).map(|it| it.quality.rise_to(news.quality)).unwrap_or_default();
        if let Some((ledger, total)) = &news.taken_over {
            rise = rise.plus(self.taken_over.entry(ledger.clone()).or_default().rise_to(*total));
        }
        if !rise.is_empty() {
            let before = self.quality;
            self.quality = before.plus(rise);
            self.history.note(news.now, before, self.quality);
        }
    }

    /// A revision that is still untold gives way to a later one.
    pub fn queue_notification(&mut self, notice: &Notification) {
        let is_same = |it: &&mut Notification| {
            (&it.root, &it.partition, it.occasion) == (&notice.root, &notice.partition, notice.occasion)
        };
        match self.notifications.iter_mut().find(is_same) {
            Some(earlier) => earlier.clone_from(notice),
            None => self.notifications.push(notice.clone()),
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

    /// Before the checkpoint's files are added, so that it can tell which are new.
    pub(super) fn apply_pending_update(&mut self, writer: &WriterId, checkpoint: &Checkpoint) {
        let Some(news) = &checkpoint.pending else { return };
        let new_files = checkpoint.files.iter().filter(|(id, _)| !self.files.contains_key(id));
        let new_names: BTreeSet<_> = new_files.map(|(_, file)| &file.published).collect();
        for TrackedFile { name, root, partition, needs_marker, baseline } in &news.files {
            // A file may have been open since its partition was too far ahead to be listed.
            if new_names.contains(name) || (*needs_marker && !self.pending.has(root, partition)) {
                self.pending.touch(root, partition, *baseline, news.now, self.sequence + 1);
            }
        }
        self.pending.note_quality(writer, news);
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

    /// Commits a change, which must bear repeating. It gets the ledger as it is, and the agenda to change.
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

    /// The ledger as it is now, with what other writers have committed.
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
        let followed = |(partition, needs_marker): (&str, bool)| TrackedFile {
            name: file.published.clone(),
            root: root.clone(),
            partition: partition.to_owned(),
            needs_marker,
            baseline: QualityBaseline::Now,
        };
        let files = [("dt=2020-07-21", true), ("dt=2020-07-30", true), ("dt=unknown", false)].map(followed).into();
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
    fn a_new_partition_answers_for_what_came_since_its_baseline() {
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

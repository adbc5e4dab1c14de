//! What a ledger holds, the changes that can be made to it, and its stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pending::PendingPartitions;
use super::{Attachment, LedgerError, LedgerInstance, Result};
use crate::envelope::{Envelope, Flaw};
use crate::format::spool::Converted;
use crate::manifest::{CommittedCounts, Coverage, Dropped, Entry, Reads, UnpublishedEntry};
use crate::store::{Access, Inheritance, Location, Store};

const ENVELOPE: Envelope = Envelope { magic: "weir-ledger", format: 5 };

/// Identifies a writer: one run of a flow in one agent, from a start or a rewind until the next rewind or stop.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WriterId(pub(crate) String);

impl WriterId {
    /// A hash of the id in eight decimal digits, for file names.
    pub fn digits(&self) -> String {
        format!("{:08}", crc32c::crc32c(self.0.as_bytes()) % 100_000_000)
    }
}

impl fmt::Display for WriterId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Identifies a file within a ledger. The file's name in staging is made from this id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub(super) String);

/// Where a source goes on reading. Only the source understands the value.
pub type Position = Arc<serde_json::Value>;

/// A source partition: a part of a source that has its own position, and one owner at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub owner: Option<WriterId>,
    pub position: Position,
    /// The position comes from a backup, so the records that the source keeps for itself may be older. The next advance
    /// clears this flag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Attachment>,
}

impl Partition {
    pub fn new(owner: Option<WriterId>, position: Position) -> Self {
        Self { owner, position, is_restored: false, attachment: None }
    }
}

/// The latest backup that a ledger has begun to make in a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BackupMark {
    /// The number grows only while the ledger is known to match the table, so a backup with a higher number is newer.
    pub number: u64,
    /// In milliseconds since the epoch.
    pub time: i64,
    /// The copy of the ledger that made the backup. `None` if agents share the ledger.
    #[serde(rename = "place", default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<LedgerInstance>,
}

/// The partitions of one source, by name.
pub type Partitions = BTreeMap<String, Partition>;

/// A change to one source partition. Every update is idempotent.
#[derive(Clone, Debug)]
pub enum Update {
    /// Takes the partition, and fences its owner. The position is used only if the ledger has none.
    Claim(Position),
    /// Moves the position. This update and those below apply only while the writer owns the partition.
    Advance(Position),
    /// Adds an attachment to the position that the preceding advance has set.
    Attach(Attachment),
    Release,
    Forget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileState {
    Open,
    /// The file has its recorded length, and can be published.
    Closed,
    /// Nothing more is written to the file, and recovery must finish it. If its writer was fenced while the file was
    /// open, the file may be longer than its recorded length.
    Abandoned,
}

/// A file that is committed and not yet published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    pub(super) owner: WriterId,
    pub(crate) state: FileState,
    pub(crate) length: u64,
    pub(crate) access: Access,
    /// Every path at which the file may be, oldest first. The first is in a staging folder.
    #[serde(rename = "trail")]
    pub(crate) candidate_paths: Vec<Location>,
    pub(crate) published: Location,
    /// The end mark that the file's format needs after the committed bytes, until the mark has been written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ending: Vec<u8>,
    /// The future manifest entry, for the committed bytes. Only the files of tables have an entry.
    #[serde(rename = "account", default, skip_serializing_if = "Option::is_none")]
    pub(crate) entry: Option<Arc<UnpublishedEntry>>,
    /// The group and ACL that a file of a table was created with, if they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) inherited: Option<Inheritance>,
    /// The file holds rows, and recovery must convert it to the Parquet file that is published.
    #[serde(rename = "spool", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_spool: bool,
}

impl FileRecord {
    /// The staging area that the file began in. It is on the same file system as the file's final name.
    pub(crate) fn staging_area(&self) -> Location {
        self.candidate_paths[0].parent().parent()
    }

    /// The root of the table in whose manifest the file belongs.
    pub(crate) fn table(&self) -> Option<Location> {
        self.entry.as_ref().map(|_| self.root())
    }

    /// The folder under which the file is both staged and published.
    pub(crate) fn root(&self) -> Location {
        self.staging_area().parent().parent()
    }

    /// How many events the file has. Events are counted only in the files of tables.
    pub fn events(&self) -> u64 {
        self.entry.as_ref().map_or(0, |entry| entry.events)
    }

    /// Records that the file is closed, and that its end mark has been written.
    pub(crate) fn mark_closed(&mut self) {
        let ending = std::mem::take(&mut self.ending);
        self.count_bytes(&ending);
        self.state = FileState::Closed;
    }

    /// Records that a Parquet file has taken the place of the spool.
    pub(crate) fn mark_converted(&mut self, converted: Converted) {
        (self.is_spool, self.length) = (false, converted.length);
        self.entry.iter_mut().for_each(|entry| Arc::make_mut(entry).checksum = converted.checksum);
    }

    pub(super) fn count_bytes(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        if let Some(entry) = &mut self.entry {
            Arc::make_mut(entry).add_bytes(bytes);
        }
    }

    /// False for a file of a table that may lack the group or the ACL that its partition gives to new files.
    pub(crate) fn has_inherited(&self, store: &dyn Store) -> bool {
        let given = || store.nearest_folder(&self.published.parent());
        self.entry.is_none() || given().is_ok_and(|(_, given)| self.inherited == Some(given))
    }

    pub fn is_open(&self) -> bool {
        self.state == FileState::Open
    }

    pub fn is_closed(&self) -> bool {
        self.state == FileState::Closed
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LiveWriter {
    /// The agent that runs the writer.
    pub agent: String,
    /// How many commits the writer has made. The count stands still when the writer is dead or frozen.
    pub commits: u64,
    /// The staging areas in which the writer has folders.
    pub areas: BTreeSet<Location>,
    /// The writer's counts since it registered. A commit sets them and does not add to them, so that it is idempotent.
    #[serde(rename = "turnover", default, skip_serializing_if = "CommittedCounts::is_empty")]
    pub counts: CommittedCounts,
    /// The number of the writer's last checkpoint that had reads. Reads are added, so a repeated commit must skip them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<u64>,
}

/// The entries that are not in their table's manifest yet, by the table's root and then by their key.
pub type Unwritten = BTreeMap<Location, BTreeMap<String, Arc<Entry>>>;

/// The whole content of a ledger, as one commit left it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub(crate) ledger: String,
    pub(crate) sequence: u64,
    pub(crate) writers: BTreeMap<WriterId, LiveWriter>,
    pub(super) sources: BTreeMap<String, Partitions>,
    pub(crate) files: BTreeMap<FileId, FileRecord>,
    /// The staging areas in which fenced writers may have left orphan files.
    #[serde(rename = "littered")]
    pub(crate) orphan_areas: BTreeSet<Location>,
    #[serde(rename = "agenda", default, skip_serializing_if = "PendingPartitions::is_unused")]
    pub(super) pending: PendingPartitions,
    /// The counts of all the writers that are gone.
    #[serde(default, skip_serializing_if = "CommittedCounts::is_empty")]
    pub(crate) past: CommittedCounts,
    /// Formats before 5 have dropped ranges here. A new writer moves them to `unwritten`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) dropped: BTreeMap<String, Dropped>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) unwritten: Unwritten,
    /// By the source's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) coverage: BTreeMap<String, Arc<Coverage>>,
    /// Where the ledger was at its last start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) folder: Option<Location>,
    /// The latest backup in each table that the ledger has written, by the table's root.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) backups: BTreeMap<Location, BackupMark>,
    /// The folders that hold the flow's dead letters, the current folder first. Empty while the dead letters are beside
    /// the ledger.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) letter_roots: Vec<Location>,
    /// In a backup only: the root of the table that it was made in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) backup_in: Option<Location>,
}

impl Snapshot {
    pub fn partitions(&self, source: &str) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.sources.get(source).unwrap_or(&NONE)
    }

    pub fn coverage(&self, source: &str) -> Arc<Coverage> {
        self.coverage.get(source).cloned().unwrap_or_default()
    }

    /// Adds the reads of a writer's checkpoint with this number, unless the snapshot has them already.
    pub(super) fn note_reads(&mut self, writer: &WriterId, number: u64, reads: &[(String, Reads)]) {
        let member = self.writers.get_mut(writer).filter(|_| !reads.is_empty());
        if member.is_none_or(|member| member.reads.replace(number) == Some(number)) {
            return;
        }
        for (source, reads) in reads {
            let changed = self.coverage(source).after(reads, &self.ledger, source);
            self.coverage.extend(changed.map(|coverage| (source.clone(), Arc::new(coverage))));
        }
    }

    pub(super) fn migrate_dropped(&mut self) {
        let dropped = std::mem::take(&mut self.dropped).into_iter().map(|(id, it)| (id, Arc::new(Entry::Dropped(it))));
        let dropped = Vec::from_iter(dropped);
        let counts = self.writers.values().map(|member| &member.counts).chain([&self.past]);
        for table in counts.flat_map(|counts| counts.tables.keys()).filter(|_| !dropped.is_empty()) {
            self.unwritten.entry(table.clone()).or_default().extend(dropped.iter().cloned());
        }
    }

    /// Whether the only process that could write this ledger is known to have ended.
    pub fn has_ended(&self) -> bool {
        let latest = self.backups.values().max_by_key(|mark| mark.time);
        latest.and_then(|mark| mark.instance.as_ref()).is_some_and(LedgerInstance::has_ended)
    }

    pub fn letter_roots(&self) -> &[Location] {
        &self.letter_roots
    }

    pub fn ledger_id(&self) -> &str {
        &self.ledger
    }

    pub fn owning_agent(&self, source: &str, partition: &str) -> Option<&str> {
        let owner = self.partitions(source).get(partition)?.owner.as_ref()?;
        Some(&self.writers.get(owner)?.agent)
    }

    /// The final names of the committed files that will be published in this folder.
    pub fn unpublished_in<'a>(&'a self, folder: &'a Location) -> impl Iterator<Item = &'a str> {
        self.files.values().filter(move |file| file.published.parent() == *folder).map(|file| file.published.name())
    }

    /// The paths at which the file with this final name may be, in the order in which to look. Also returns the file's
    /// committed length, unless the file is closed.
    pub(crate) fn whereabouts(&self, published: &Location) -> (Vec<Location>, Option<u64>) {
        let file = self.files.values().find(|file| file.published == *published);
        let places = file.iter().flat_map(|file| &file.candidate_paths).chain([published]).cloned().collect();
        (places, file.filter(|file| !file.is_closed()).map(|file| file.length))
    }

    /// The size of the writer's spools that are waiting to be converted.
    pub(super) fn bytes_to_convert(&self, writer: &WriterId) -> u64 {
        let waiting = self.files.values().filter(|file| file.is_spool && !file.is_open() && file.owner == *writer);
        waiting.map(|file| file.length).sum()
    }

    /// Whether every writer stopped cleanly, with all its files published.
    pub fn is_at_rest(&self) -> bool {
        self.writers.is_empty() && self.files.is_empty()
    }

    pub(super) fn update(&mut self, writer: &WriterId, source: &str, name: &str, update: &Update) {
        let partitions = self.sources.entry(source.to_owned()).or_default();
        match update {
            Update::Claim(position) => {
                let unclaimed = || Partition::new(None, position.clone());
                let before = partitions.entry(name.to_owned()).or_insert_with(unclaimed).owner.replace(writer.clone());
                if let Some(other) = before.filter(|owner| owner != writer) {
                    self.fence(&other);
                }
            }
            _ if partitions.get(name).is_none_or(|partition| partition.owner.as_ref() != Some(writer)) => {}
            Update::Advance(position) => {
                partitions.insert(name.to_owned(), Partition::new(Some(writer.clone()), position.clone()));
            }
            Update::Attach(attachment) => {
                partitions.get_mut(name).into_iter().for_each(|it| it.attachment = Some(attachment.clone()));
            }
            Update::Release => partitions.get_mut(name).into_iter().for_each(|partition| partition.owner = None),
            Update::Forget => drop(partitions.remove(name)),
        }
    }

    /// After this the writer can never commit again. Its source partitions become free, and its files wait for a
    /// successor.
    pub(super) fn fence(&mut self, writer: &WriterId) {
        let Some(member) = self.writers.remove(writer) else { return };
        self.orphan_areas.extend(member.areas);
        self.pending.participants.retain(|participant| participant.writer != *writer);
        self.past.add(&member.counts);
        for partition in self.sources.values_mut().flat_map(Partitions::values_mut) {
            partition.owner.take_if(|owner| owner == writer);
        }
        for file in self.files.values_mut().filter(|file| file.owner == *writer && file.state == FileState::Open) {
            file.state = FileState::Abandoned;
        }
    }

    pub(super) fn fence_all(&mut self) {
        Vec::from_iter(self.writers.keys().cloned()).iter().for_each(|writer| self.fence(writer));
    }

    pub(super) fn backup_mark(&self, root: &Location) -> BackupMark {
        self.backups.get(root).cloned().unwrap_or_default()
    }

    pub(super) fn count_backup(&mut self, root: &Location, instance: Option<&LedgerInstance>) {
        let number = self.backup_mark(root).number + 1;
        self.backups
            .insert(root.clone(), BackupMark { number, time: crate::manifest::now(), instance: instance.cloned() });
    }

    pub(super) fn inherit_files(&mut self, successor: &WriterId) {
        for file in self.files.values_mut().filter(|file| !self.writers.contains_key(&file.owner)) {
            file.owner = successor.clone();
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        ENVELOPE.wrap(&serde_json::to_vec(self).expect("a snapshot's maps have text keys"))
    }

    pub(super) fn decode(bytes: &[u8], ledger: &Location) -> Result<Self> {
        let damaged = |cause: &str| LedgerError::Damaged(ledger.clone(), cause.to_owned());
        let json = ENVELOPE.open(bytes).map_err(|flaw| match flaw {
            Flaw::Foreign => damaged("its snapshot does not start as one should"),
            Flaw::Unnumbered => damaged("its snapshot has no format number"),
            Flaw::TooNew(format) => LedgerError::TooNew(ledger.clone(), format),
            Flaw::Checksum => damaged("its snapshot does not match its checksum"),
        })?;
        let snapshot: Self = serde_json::from_slice(json).map_err(|error| damaged(&error.to_string()))?;
        if snapshot.files.values().any(|file| file.candidate_paths.is_empty()) {
            return Err(damaged("it lists a file with no path"));
        }
        if snapshot.attachments().any(|it| it.file.contains('/') || it.digest.contains('/')) {
            return Err(damaged("it lists an attachment in another folder"));
        }
        Ok(snapshot)
    }
}

#[cfg(any(test, feature = "testing"))]
#[allow(clippy::unwrap_used, reason = "only tests read the samples")]
impl Snapshot {
    const SAMPLE: &[u8] = include_bytes!("../../../../../tests/samples/ledger-v1");

    /// The checked-in sample of format 1. Each source tests that it can read its own positions in this sample.
    pub fn sample() -> Self {
        Self::decode(Self::SAMPLE, &Location::new("", "/")).unwrap()
    }

    /// The sample of format 2.
    pub fn sample_2() -> Self {
        Self::decode(include_bytes!("../../../../../tests/samples/ledger-v2"), &Location::new("", "/")).unwrap()
    }

    /// The sample of format 3, which has an attachment.
    pub fn sample_3() -> Self {
        let (place, attachment) =
            (Location::new("", "/"), include_bytes!("../../../../../tests/samples/ledger-attachment-v1"));
        let mut snapshot = Self::decode(include_bytes!("../../../../../tests/samples/ledger-v3"), &place).unwrap();
        snapshot.load_attachments(None, &place, |_| Ok(attachment.to_vec())).unwrap();
        snapshot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content(bytes: &[u8]) -> &str {
        str::from_utf8(ENVELOPE.open(bytes).ok().unwrap()).unwrap()
    }

    #[test]
    fn format_1_opens_whole() {
        let snapshot = Snapshot::sample();
        let files: Vec<_> =
            snapshot.files.values().map(|file| (file.state, file.length, file.candidate_paths.len())).collect();
        assert_eq!(files, [(FileState::Closed, 138, 2), (FileState::Open, 4096, 2), (FileState::Abandoned, 512, 2)]);
        assert_eq!(snapshot.owning_agent("r1", "logs-0"), Some("edge-1/0f1e2d3c4b5a6978"));
        assert_eq!(content(&snapshot.encode()), content(Snapshot::SAMPLE));
    }

    /// The sample is a backup, which has one field more than a ledger.
    #[test]
    fn format_2_opens_whole() {
        let sample = include_bytes!("../../../../../tests/samples/ledger-v2");
        let snapshot = Snapshot::decode(sample, &Location::new("", "/")).unwrap();
        assert_eq!(snapshot.backup_mark(snapshot.backup_in.as_ref().unwrap()).number, 3);
        assert_eq!(content(&snapshot.encode()), content(sample));
    }

    #[test]
    fn format_4_opens_whole() {
        let sample = include_bytes!("../../../../../tests/samples/ledger-v4");
        let snapshot = Snapshot::decode(sample, &Location::new("", "/")).unwrap();
        assert_eq!(snapshot.bytes_to_convert(snapshot.writers.keys().next().unwrap()), 808);
        assert_eq!(content(&snapshot.encode()), content(sample));
    }

    #[test]
    fn format_5_opens_whole() {
        let decode = |bytes: &[u8]| Snapshot::decode(bytes, &Location::new("", "/")).unwrap();
        for snapshot in [decode(include_bytes!("../../../../../tests/samples/ledger-v5"))]
            .map(|it| [decode(&it.encode()), it])
            .concat()
        {
            assert_eq!(snapshot.unwritten[&Location::new("", "/warehouse/start_log")].len(), 3);
            assert_eq!(
                snapshot.files.values().flat_map(|file| &file.entry).map(|entry| entry.rows.len()).sum::<usize>(),
                1
            );
            assert!(String::from_utf8(snapshot.encode()).unwrap().contains(r#""listener":"metastore""#));
        }
    }

    #[test]
    fn damage_anywhere_and_a_newer_format_are_refused() {
        let (mut random, folder) = (fastrand::Rng::with_seed(5), Location::new("", "/"));
        for _ in 0..500 {
            let (mut bytes, place) = (Snapshot::SAMPLE.to_vec(), random.usize(..Snapshot::SAMPLE.len()));
            assert!(Snapshot::decode(&bytes[..place], &folder).is_err());
            bytes[place] ^= 1 << random.u8(..5);
            assert!(Snapshot::decode(&bytes, &folder).is_err());
        }
        assert!(matches!(Snapshot::decode(b"weir-ledger 6 0\n", &folder), Err(LedgerError::TooNew(_, 6))));
    }

    #[test]
    fn any_text_under_a_true_checksum_is_refused_or_makes_a_usable_snapshot() {
        let (mut random, folder, mut opened) = (fastrand::Rng::with_seed(6), Location::new("", "/"), 0);
        let sample = Snapshot::SAMPLE.splitn(2, |&byte| byte == b'\n').last().unwrap();
        let deep = "[".repeat(100_000);
        let pieces =
            ["", "\"", "[]", "{}", "null", "-1", "18446744073709551615", "/", "..", "://", "é", "\\ud800", &deep];
        for _ in 0..3000 {
            let (mut json, start) = (sample.to_vec(), random.usize(..sample.len()));
            json.splice(start..(start + random.usize(..12)).min(sample.len()), random.choice(pieces).unwrap().bytes());
            let Ok(mut snapshot) = Snapshot::decode(&ENVELOPE.wrap(&json), &folder) else { continue };
            opened += 1;
            snapshot.fence_all();
            assert!(snapshot.files.values().all(|file| file.staging_area().path().starts_with('/')));
            assert_eq!(Snapshot::decode(&snapshot.encode(), &folder).unwrap(), snapshot);
        }
        assert!(opened > 100, "only {opened} got past the parser");
    }
}

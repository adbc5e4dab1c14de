//! The metadata of the offsets that Weir commits to Kafka. It names the ledger whose positions outrank those offsets.
//!
//! The format is `weir:2:<CRC-32C of the rest>:<ledger and source>:<resets>:<folder>`. Format 1 has no count of resets.
//! A commit that names no ledger, such as Flume's or an offset tool's, is called *foreign*.

use std::collections::BTreeMap;

use weir_storage::ledger::Partitions;

use super::config::Kafka;
use super::partition::Partition;
use super::positions::Position;

/// Every format starts with this prefix, so that no release mistakes another release's commit for Flume's.
const PREFIX: &str = "weir:";
/// The prefix for a flow that shares no ledger. A flow with a shared ledger treats such commits as foreign. A random
/// number follows, and then the whole position as JSON, because other hosts can read it nowhere else.
const WITHOUT_LEDGER: &str = "weir-at-least-once:";
/// The metadata of a commit that only notes where a partition ended when a new group first started.
const FIRST_END: &str = "weir-start:";

pub type Commits = BTreeMap<Partition, Commit>;

/// Writes the metadata of one session's commits.
pub(super) enum MetadataWriter {
    Ledger(LedgerRef),
    /// Holds a random number, which tells apart two sessions that commit the same offset.
    WithoutLedger(u64),
}

impl MetadataWriter {
    pub fn new(ledger_ref: Option<LedgerRef>) -> Self {
        ledger_ref.map_or_else(|| Self::WithoutLedger(fastrand::u64(..)), Self::Ledger)
    }

    pub fn ledger_ref(&self) -> Option<&LedgerRef> {
        if let Self::Ledger(ledger_ref) = self { Some(ledger_ref) } else { None }
    }

    pub fn commit_for(&self, position: &Position) -> Commit {
        let metadata = match self {
            Self::Ledger(LedgerRef { ledger_id, folder }) => {
                // Brokers accept 4 KiB of metadata. The folder can be cut short, because it is only for messages.
                let rest = format!("{ledger_id}:{}:{folder:.900}", position.resets);
                format!("{PREFIX}2:{:08x}:{rest}", crc32c::crc32c(rest.as_bytes()))
            }
            Self::WithoutLedger(number) => format!("{WITHOUT_LEDGER}{number:016x}:{}", position.to_record()),
        };
        Commit { offset: position.next, metadata }
    }
}

/// Names a shared ledger in a commit's metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerRef {
    pub ledger_id: String,
    /// The value of `ledger.dir` that finds the ledger.
    pub folder: String,
}

impl LedgerRef {
    /// Adds the source's name to the id. Each source has its own positions in the ledger, so no other source may
    /// continue from this source's commits.
    pub(super) fn of_source(&self, name: &str) -> Self {
        Self { ledger_id: format!("{}.{:08x}", self.ledger_id, crc32c::crc32c(name.as_bytes())), ..self.clone() }
    }
}

/// An offset that the group has committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

impl Commit {
    pub(super) fn first_end(offset: i64) -> Self {
        Self { offset, metadata: FIRST_END.to_owned() }
    }

    pub(super) fn is_first_end(&self) -> bool {
        self.metadata == FIRST_END
    }

    /// Whether the commit names no ledger, as when Flume or an offset tool made it.
    pub fn is_foreign(&self) -> bool {
        !self.metadata.starts_with(PREFIX)
    }

    /// Who made a foreign commit.
    pub(super) fn author(&self) -> &'static str {
        if self.metadata.starts_with(WITHOUT_LEDGER) {
            "a flow that shares no ledger"
        } else {
            "something other than Weir"
        }
    }

    /// Parses the ledger's name and the position's count of resets. Returns `None` unless the metadata is intact and in
    /// a format that this release knows.
    fn ledger_ref(&self) -> Option<(LedgerRef, u32)> {
        let (format, rest) = self.metadata.strip_prefix(PREFIX)?.split_once(':')?;
        let (checksum, rest) = rest.split_once(':')?;
        let (ledger_id, tail) = rest.split_once(':')?;
        let (resets, folder) = match format {
            "1" => ("0", tail),
            "2" => tail.split_once(':')?,
            _ => return None,
        };
        let ledger_ref = LedgerRef { ledger_id: ledger_id.to_owned(), folder: folder.to_owned() };
        let is_whole = u32::from_str_radix(checksum, 16) == Ok(crc32c::crc32c(rest.as_bytes()));
        is_whole.then_some((ledger_ref, resets.parse().ok()?))
    }

    pub(super) fn to_position(&self) -> Position {
        let carried = self.metadata.strip_prefix(WITHOUT_LEDGER).and_then(|rest| rest.split_once(':'));
        let carried = carried.and_then(|(_, json)| serde_json::from_str::<Position>(json).ok());
        let bare =
            || Position { resets: self.ledger_ref().map_or(0, |(_, resets)| resets), ..Position::at(self.offset) };
        Position {
            adopted: self.foreign_identity(),
            ..carried.filter(|it| it.next == self.offset).unwrap_or_else(bare)
        }
    }

    /// Whether the commit is from a later checkpoint than `position`.
    pub fn is_newer_than(&self, position: &Position) -> bool {
        self.ledger_ref().is_some_and(|(_, resets)| (resets, self.offset) > (position.resets, position.next))
    }

    /// Whether Flume or an offset tool has moved the group since the ledger recorded this position.
    pub fn overrides(&self, position: &Position) -> bool {
        self.foreign_identity().is_some_and(|identity| position.adopted != Some(identity))
    }

    /// Returns text that tells this foreign commit from any other, or `None` if the commit is not foreign.
    fn foreign_identity(&self) -> Option<String> {
        self.is_foreign().then(|| format!("{}:{}", self.offset, self.metadata))
    }
}

impl Kafka {
    /// Why this agent must not go on, if the commits name a ledger other than `ours`.
    pub fn other_ledger(&self, commits: &Commits, ours: &LedgerRef) -> Option<String> {
        let mut ledger_refs = commits
            .iter()
            .filter(|(_, commit)| !commit.is_foreign())
            .map(|(it, commit)| (it, commit.ledger_ref().map(|it| it.0)));
        let is_ours = |ledger_ref: &LedgerRef| ledger_ref.ledger_id == ours.ledger_id;
        let (partition, theirs) = ledger_refs.find(|(_, ledger_ref)| !ledger_ref.as_ref().is_some_and(is_ours))?;
        let Some(theirs) = theirs else {
            return Some(format!(
                "{}: the offset of {partition} was committed by a newer Weir, or is damaged\n  \
                 help: run that release, or stop every agent of the group and run `weir offsets reset --to committed`",
                self.name
            ));
        };
        let (source, group, theirs) = (&self.name, &self.group, theirs.folder.escape_debug().to_string());
        let (cause, keep) = match theirs == ours.folder {
            true => (
                "is not the one that this agent finds there. It was removed, is on another host, or has another source's name",
                "restore it or the source's name".to_owned(),
            ),
            false => (
                "is not where this agent looks, probably because hdfs.path or dataDirs has changed",
                format!("set ledger.dir = {theirs} on {source}"),
            ),
        };
        Some(format!(
            "{source}: the group {group:?} has read {partition} under a ledger in {theirs}, which {cause}\n  \
             help: to go on with that ledger, {keep}. To start a new one from Kafka's offsets, stop every agent of the \
             group cleanly and run `weir offsets reset --to committed`"
        ))
    }

    /// Why this agent must not go on, if Kafka has commits of this ledger that are newer than the ledger's positions.
    /// `recorded` must have been read after `commits`.
    pub fn older_ledger(&self, commits: &Commits, ledger: &LedgerRef, recorded: &Partitions) -> Option<String> {
        let ours = ledger.of_source(&self.name).ledger_id;
        let mut own = commits
            .iter()
            .filter(|(_, it)| it.ledger_ref().is_some_and(|(ledger_ref, _)| ledger_ref.ledger_id == ours));
        own.find_map(|(it, commit)| self.outdated(it, commit, &Position::recorded(recorded, it).unwrap_or_default()))
    }

    pub(super) fn outdated(&self, partition: &Partition, commit: &Commit, position: &Position) -> Option<String> {
        commit.is_newer_than(position).then(|| {
            format!(
                "{}: the ledger is an older copy. It has {partition} at offset {}, and the group {:?} has delivered \
                 up to {}\n  help: run `weir offsets reset --to committed` to go on after what was delivered. If the \
                 tables were put back together with the ledger, write `--to ledger` there",
                self.name, position.next, self.group, commit.offset
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../../../tests/samples/kafka-commit-v1");
    const SAMPLE_2: &str = include_str!("../../../../../tests/samples/kafka-commit-v2");

    #[test]
    fn metadata_that_is_changed_or_newer_is_neither_believed_nor_taken_for_flumes() {
        for metadata in [SAMPLE.replace("table", "cable"), SAMPLE_2.replacen(":2:", ":3:", 1)] {
            let commit = Commit { offset: 7, metadata };
            assert_eq!((commit.ledger_ref(), commit.is_foreign()), (None, false));
        }
    }

    #[test]
    fn positions_and_metadata_of_format_1_are_understood() {
        let partition = Partition { topic: "logs".to_owned(), number: 1 };
        let position =
            Position::recorded(weir_storage::ledger::Snapshot::sample().partitions("r1"), &partition).unwrap();
        assert_eq!(position.next, 42);
        let commit = |offset, metadata: &str| Commit { offset, metadata: metadata.to_owned() };
        let ours = commit(7, SAMPLE);
        assert_eq!(ours.ledger_ref().unwrap().0.folder, "hdfs://namenode:8020/table/_weir");
        assert_eq!([ours, commit(40, ""), commit(41, "")].map(|it| it.overrides(&position)), [false, false, true]);
    }

    #[test]
    fn a_position_in_a_ledger_of_format_2_is_read_whole() {
        let (snapshot, partition) =
            (weir_storage::ledger::Snapshot::sample_2(), Partition { topic: "logs".to_owned(), number: 0 });
        let position = Position::recorded(snapshot.partitions("r2"), &partition).unwrap();
        assert_eq!(serde_json::to_value(position).unwrap(), *snapshot.partitions("r2")["logs-0"].position);
    }

    #[test]
    fn a_commit_of_format_2_is_newer_than_a_position_by_its_resets_and_then_its_offset() {
        let (ledger_ref, _) = Commit { offset: 7, metadata: SAMPLE.to_owned() }.ledger_ref().unwrap();
        let position = |resets, next| Position { resets, ..Position::at(next) };
        let commit = MetadataWriter::Ledger(ledger_ref).commit_for(&position(3, 7));
        assert_eq!(commit.metadata, SAMPLE_2);
        let positions = [position(2, 900), position(3, 6), position(3, 7), position(4, 0)];
        assert_eq!(positions.map(|it| commit.is_newer_than(&it)), [true, true, false, false]);
    }
}

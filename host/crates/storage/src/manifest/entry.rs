//! The kinds of entry in a manifest.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Guest, Lineage};

use super::{
    Acknowledged, Expired, Gap, LineageRun, Range, Redone, Rewritten, Rows, Spans, StretchEntry, Tally, Totals, Unit,
};
use crate::store::folder_of;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    File(FileEntry),
    Retired(Retired),
    Totals(Totals),
    Dropped(Dropped),
    Source(SourceEntry),
    Gap(Gap),
    Acknowledged(Acknowledged),
    Tally(Tally),
    Stretch(StretchEntry),
    Redone(Redone),
    Rewritten(Rewritten),
    Expired(Expired),
}

/// Describes one file. The key is the file's path, which no other file may ever have. Of two entries with one path, the
/// one that was added first wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileEntry {
    /// The path below the table's root, such as `dt=2024-05-01/log.17145216000001.gz`.
    pub path: String,
    /// When the entry was added to the manifest.
    #[serde(rename = "booked")]
    pub added_at: i64,
    pub events: u64,
    pub length: u64,
    /// The CRC-32C of all the file's bytes.
    pub checksum: u32,
    /// How many of the file's events were written after their partition's period had ended.
    pub late: u64,
    /// The ledger whose [`Totals`] count the file's events. A rewritten file has no ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
    /// The file's events, summed by their lineage.
    #[serde(rename = "stretches")]
    pub lineage_runs: Vec<LineageRun>,
    /// The file's events, in their order. Formats before 3 lack this list: see [`Self::traced_rows`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Rows>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<Rewrite>,
}

/// How a file was made out of other files.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rewrite {
    /// The command that made the file, such as `compact`.
    pub command: String,
    /// The paths of the files that the events came from.
    pub from: Vec<String>,
    /// The guests that chose the events' partition, in this rewrite or an earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<Guest>,
}

/// Says that a file no longer belongs in the table. The file need not have a [`FileEntry`], and keeps any that it has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Retired {
    pub path: String,
    pub at: i64,
    /// A rewrite has taken the file out. Before format 3, only the rewrite's new files said so.
    #[serde(default, rename = "isReplaced", skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
}

/// A range of a source in which every event was dropped. Formats before 3 have these entries in place of tallies. Of
/// two entries with one id, the one with more events wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dropped {
    pub id: String,
    pub lineage: Arc<Lineage>,
    pub range: Range,
    /// False if the entry stands for many short ranges, between which events were kept.
    pub is_whole: bool,
}

/// What one ledger has read of one source. Of two entries for that ledger and source, the later revision wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceEntry {
    pub ledger: String,
    pub source: String,
    pub revision: u64,
    /// How many gaps and repeats the ledger has recorded for the source.
    pub gaps: u64,
    pub streams: Vec<StreamEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamEntry {
    pub name: String,
    /// Identifies the stream across all the ledgers that read it.
    pub identity: String,
    pub unit: Unit,
    /// The ledger is responsible for the offsets from `start` up to `end`.
    pub start: u64,
    pub end: u64,
    pub read: Spans,
}

impl SourceEntry {
    /// Ends the name of a source that a bounded backfill has read.
    pub const OF_BACKFILL: &str = " (backfill)";
}

impl FileEntry {
    /// The folder that holds the file, below the root. Empty for the root itself.
    pub fn partition(&self) -> &str {
        folder_of(&self.path)
    }

    /// The guests that transformed the file's events or chose their partition. A guest may come more than once.
    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        let transformers = self.lineage_runs.iter().flat_map(|run| run.lineage.passed().chain(&run.lineage.unsure));
        transformers.chain(self.rewrite.iter().flat_map(|rewrite| &rewrite.through))
    }
}

impl Entry {
    /// The key of an entry that a checkpoint records, and that a later checkpoint may replace.
    pub(crate) fn key(&self) -> String {
        match self {
            Self::Tally(Tally { epoch, id, .. }) => format!("{epoch}-{id}"),
            Self::Stretch(StretchEntry { epoch, number, .. }) => format!("{epoch}-{number}"),
            _ => unreachable!("a checkpoint records only tallies and stretches"),
        }
    }

    /// Whether `expired` stands for this entry.
    pub(super) fn has_expired(&self, expired: &Expired) -> bool {
        let is_in = |path: &str, time| expired.partitions.get(folder_of(path)).is_some_and(|it| time <= it.until);
        match self {
            Self::File(file) => is_in(&file.path, file.added_at),
            Self::Retired(retired) => is_in(&retired.path, retired.at),
            Self::Tally(Tally { epoch, .. })
            | Self::Stretch(StretchEntry { epoch, .. })
            | Self::Redone(Redone { epoch, .. }) => epoch.began() < expired.epochs_before,
            Self::Rewritten(rewritten) => rewritten.until < expired.epochs_before,
            Self::Expired(earlier) => earlier < expired,
            _ => false,
        }
    }

    /// The paths below the table's root that the entry names.
    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        let (own, rewrite) = match self {
            Self::File(file) => (Some(&file.path), file.rewrite.as_ref()),
            Self::Retired(retired) => (Some(&retired.path), None),
            _ => (None, None),
        };
        own.into_iter().chain(rewrite.into_iter().flat_map(|rewrite| &rewrite.from))
    }
}

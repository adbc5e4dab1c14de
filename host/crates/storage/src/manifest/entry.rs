//! The kinds of entry in a manifest.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Guest, Lineage};

use super::{Acknowledged, Gap, LineageRun, Range, Spans, Totals, Unit};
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
    /// The lineage runs, in the order in which they began. A rewritten file [inherits](super::inherit) its runs.
    #[serde(rename = "stretches")]
    pub lineage_runs: Vec<LineageRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<Rewrite>,
}

/// How a file was made out of other files.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rewrite {
    /// `compact` or `repartition`.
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
}

/// A range of a source in which every event was dropped. Of two entries with one id, the one with more events wins.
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

impl FileEntry {
    /// The folder that holds the file, below the root. Empty for the root itself.
    pub fn partition(&self) -> &str {
        folder_of(&self.path)
    }

    /// The guests that transformed the file's events or chose their partition. A guest may come more than once.
    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        let transformers = self.lineage_runs.iter().flat_map(|run| &run.lineage.guests);
        transformers.chain(self.rewrite.iter().flat_map(|rewrite| &rewrite.through))
    }
}

impl Entry {
    /// The paths below the table's root that the entry names.
    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        let (own, rewrite) = match self {
            Self::File(file) => (Some(&file.path), file.rewrite.as_ref()),
            Self::Retired(retired) => (Some(&retired.path), None),
            Self::Totals(_) | Self::Dropped(_) | Self::Source(_) | Self::Gap(_) | Self::Acknowledged(_) => (None, None),
        };
        own.into_iter().chain(rewrite.into_iter().flat_map(|rewrite| &rewrite.from))
    }
}

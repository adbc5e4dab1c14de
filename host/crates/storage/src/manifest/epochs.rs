//! The entries that say what each epoch read, what became of its events, and what repairs have since done to them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_core::event::{Epoch, Guest, Lineage};

use super::Stretch;

/// What became of the events that a version of a chain has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionCounts {
    pub read: u64,
    /// The events that were written to this table.
    pub written: u64,
    pub dropped: u64,
    pub rejected: u64,
    /// The events that the source has sent towards this table, and those that its sinks have taken. The two differ
    /// while events are in a file channel.
    pub sent: u64,
    pub taken: u64,
}

/// What a source, or a sink, has counted of one epoch. Of two entries with one epoch and id, the later revision wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tally {
    pub epoch: Epoch,
    pub id: String,
    pub revision: u64,
    pub counts: VersionCounts,
    /// Only the source's tally has this part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reader: Option<Reader>,
}

/// Who has read an epoch, and when.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reader {
    pub version: Arc<Lineage>,
    pub first: i64,
    pub last: i64,
    /// For the epoch of a redo: when the last of its events was first read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrived: Option<i64>,
    /// The ids of the ledger and the writer, while that writer may still add to the epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_in: Option<(String, String)>,
}

/// One stretch of an epoch. Of two entries with one epoch and number, the longer wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StretchEntry {
    pub epoch: Epoch,
    pub number: usize,
    #[serde(flatten)]
    pub stretch: Stretch,
}

/// Says that a redo has replaced the rows of an epoch with those of [`Epoch::redone`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Redone {
    pub epoch: Epoch,
    /// The id of the rewrite.
    pub by: String,
}

/// Says that `weir rewrite` has passed the table's events through these guests, so that a redo must do so too.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewritten {
    /// The rewrite covers the epochs that began at or before this time.
    pub until: i64,
    pub guests: Vec<Guest>,
    /// The patterns of the partitions. An empty list stands for all.
    pub partitions: Vec<String>,
    /// The offsets of the dead letters that a purge has removed, because they held a filter's value.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub purged_offsets: BTreeSet<u64>,
}

/// What one version has done, over any number of epochs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionSummary {
    pub version: Arc<Lineage>,
    pub first: i64,
    pub last: i64,
    pub counts: VersionCounts,
}

/// Stands for the entries that expiry has removed, and keeps their sums. The entry with the highest revision wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expired {
    pub revision: u64,
    /// The partitions that have expired lately. A merge that was under way may bring their entries back.
    pub partitions: BTreeMap<String, ExpiredPartition>,
    /// The epochs that began before this time are removed.
    pub epochs_before: i64,
    /// For each ledger, the events of its files whose entries are removed.
    pub events: BTreeMap<String, u64>,
    pub versions: Vec<VersionSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExpiredPartition {
    /// The partition's entries up to this time are removed.
    pub until: i64,
    /// When the partition was expired.
    pub at: i64,
}

impl Tally {
    pub const OF_SOURCE: &str = "source";
}

impl AddAssign for VersionCounts {
    fn add_assign(&mut self, Self { read, written, dropped, rejected, sent, taken }: Self) {
        let Self { read: a, written: b, dropped: c, rejected: d, sent: e, taken: f } = self;
        for (sum, more) in [(a, read), (b, written), (c, dropped), (d, rejected), (e, sent), (f, taken)] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// All that a manifest has about one epoch.
#[derive(Clone, Debug, Default)]
pub struct EpochRecord {
    pub(super) tallies: BTreeMap<String, Tally>,
    pub(super) stretches: BTreeMap<usize, StretchEntry>,
    pub redone: Option<Redone>,
}

impl EpochRecord {
    /// `None` while only a sink's tally has arrived.
    pub fn reader(&self) -> Option<&Reader> {
        self.tallies.values().find_map(|tally| tally.reader.as_ref())
    }

    /// When the last of the epoch's events first arrived.
    pub fn arrival(&self) -> Option<i64> {
        self.reader().map(|reader| reader.arrived.unwrap_or(reader.last))
    }

    pub fn counts(&self) -> VersionCounts {
        let mut sum = VersionCounts::default();
        self.tallies.values().for_each(|tally| sum += tally.counts);
        sum
    }

    pub fn stretches(&self) -> impl Iterator<Item = &Stretch> {
        self.stretches.values().map(|entry| &entry.stretch)
    }

    /// Adds the epoch to the summary of its version, with these `counts`.
    pub(super) fn add_to(&self, summaries: &mut Vec<VersionSummary>, counts: VersionCounts) {
        let Some(Reader { version, first, last, .. }) = self.reader() else { return };
        match summaries.iter_mut().rfind(|summary| summary.version == *version) {
            Some(summary) => {
                (summary.first, summary.last) = (summary.first.min(*first), summary.last.max(*last));
                summary.counts += counts;
            }
            None => summaries.push(VersionSummary { version: version.clone(), first: *first, last: *last, counts }),
        }
    }
}

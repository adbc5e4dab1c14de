//! A flow's committed counts, which say what became of all the events that the flow has read.

use std::collections::BTreeMap;
use std::ops::{AddAssign, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::store::Location;

/// Numbers of events. Each is counted where it happens and none is derived from the others, so their balance is a real
/// check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counts {
    /// Events read from the sources.
    pub read: u64,
    /// Dead letters that entered the flow again. They stay counted as rejected.
    pub replayed: u64,
    /// Events that guests added, by making several events of one.
    pub split: u64,
    /// Events that selectors added, by giving one event to several channels.
    pub copied: u64,
    /// Events written by all the flow's sinks, to this table or anywhere else.
    pub written: u64,
    pub dropped: u64,
    pub rejected: u64,
}

/// The events that a flow has written to one table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    pub written: u64,
    /// The written events that were in files which were still open.
    pub open: u64,
    /// The written events in closed files that were not in the manifest yet. Another agent may have added them since.
    pub closing: u64,
}

/// The counts of all the agents that have ever used one ledger, as of one commit. Of two entries for one ledger, that
/// of the later commit wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Totals {
    pub ledger: String,
    /// The commit's sequence number.
    pub sequence: u64,
    /// When the entry was added to the manifest.
    #[serde(rename = "booked")]
    pub added_at: i64,
    /// The flow's name, such as `r1 -> c1 -> k1`.
    pub flow: String,
    pub counts: Counts,
    /// The counts for the table whose manifest has this entry.
    pub here: Share,
}

/// A flow's counts as its ledger keeps them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommittedCounts {
    pub flow: String,
    pub counts: Counts,
    /// The events written to each table, by its root.
    pub tables: BTreeMap<Location, u64>,
}

impl CommittedCounts {
    pub fn is_empty(&self) -> bool {
        self.counts == Counts::default()
    }

    pub fn add(&mut self, later: &Self) {
        if !later.is_empty() {
            self.flow.clone_from(&later.flow);
        }
        self.counts += later.counts;
        for (root, events) in &later.tables {
            let sum = self.tables.entry(root.clone()).or_default();
            *sum = sum.saturating_add(*events);
        }
    }
}

impl Counts {
    /// The events that entered the flow. They equal [`Self::left`] unless events were lost or repeated.
    pub fn entered(&self) -> u64 {
        [self.read, self.replayed, self.split, self.copied].into_iter().fold(0, u64::saturating_add)
    }

    pub fn left(&self) -> u64 {
        [self.written, self.dropped, self.rejected].into_iter().fold(0, u64::saturating_add)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        add(&mut self.read, other.read);
        add(&mut self.replayed, other.replayed);
        add(&mut self.split, other.split);
        add(&mut self.copied, other.copied);
        add(&mut self.written, other.written);
        add(&mut self.dropped, other.dropped);
        add(&mut self.rejected, other.rejected);
    }
}

impl Share {
    /// The range in which `ManifestContents::events_added_by` must lie for the ledger.
    pub(crate) fn events_in_manifest(&self) -> RangeInclusive<u64> {
        let closed = self.written.saturating_sub(self.open);
        closed.saturating_sub(self.closing)..=closed
    }
}

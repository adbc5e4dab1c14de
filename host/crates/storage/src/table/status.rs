//! Tells whether a partition is complete, from the marker files that agents leave in it.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::partition::Folder;
use super::summary::Summary;
use super::{Partition, Table};

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum PartitionStatus {
    Open,
    Complete {
        revision: u64,
        /// The partition's files have changed since the marker was written, or some are still in use.
        changed_since: bool,
    },
    HeldBack {
        reason: String,
    },
    /// The partition has another program's `_SUCCESS`.
    Marked,
}

impl PartitionStatus {
    pub fn of(table: &Table, partition: &Partition, summary: &Summary) -> Result<Self> {
        // A folder with no hidden file has no marker, so the store need not be asked.
        let sink = table.sink_of(&partition.path).filter(|_| !partition.hidden.is_empty());
        let Some(partitioning) = sink.and_then(|sink| sink.partitioning.as_ref()) else { return Ok(Self::Open) };
        let folder = Folder::new(&table.stores, partitioning, &partition.path);
        if let Some(marker) = folder.marker()? {
            let marked = (marker.counts.events, marker.counts.unknown_files, 0);
            let changed_since = marked != (summary.events, summary.unknown_files, summary.files_in_use);
            return Ok(Self::Complete { revision: marker.revision, changed_since });
        }
        Ok(match folder.hold()? {
            Some(reason) => Self::HeldBack { reason },
            None if folder.is_marked()? => Self::Marked,
            None => Self::Open,
        })
    }
}

impl fmt::Display for PartitionStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => write!(out, "open"),
            Self::Complete { revision, changed_since: false } => write!(out, "complete, revision {revision}"),
            Self::Complete { revision, .. } => write!(out, "complete, revision {revision}, changed since"),
            Self::HeldBack { reason } => write!(out, "held back: {reason}"),
            Self::Marked => write!(out, "marked by another program"),
        }
    }
}

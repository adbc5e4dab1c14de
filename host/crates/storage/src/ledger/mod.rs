//! The ledger, which records a flow's checkpoints. `docs/internals/commit-protocol.md` has the protocol and its
//! reasons.
//!
//! - One atomic commit records the length of every open file together with the position of every source.
//! - Only a live writer can commit. Fencing a writer is always safe.
//! - The future manifest entry of each file of a table is exact at every commit.
//! - Each table holds a backup of the ledger, with which the ledger is compared before the table is touched.
//!
//! The ledger only records files. [`crate::publish`] recovers and publishes them.

mod attachment;
mod backup;
mod head;
mod instance;
mod lease;
#[cfg(test)]
mod model;
mod pending;
mod quality;
mod reconcile;
mod snapshot;
mod staged;
mod stranded;
mod tables;
mod writer;

use std::time::Duration;

use crate::manifest::ManifestError;
use crate::store::{Location, StoreError};
pub use attachment::Attachment;
pub(crate) use backup::FOLDER as BACKUP_FOLDER;
pub use backup::{Backup, backups_in};
pub use head::Ledger;
pub use instance::LedgerInstance;
pub use pending::{
    Listener, Notification, NotificationKind, Participant, PartitionTracker, PendingPartition, PendingUpdate,
    QualityBaseline, TrackedFile,
};
pub use quality::EventQuality;
pub use snapshot::{FileId, FileRecord, Partitions, Position, Snapshot, Unwritten, Update};
pub(crate) use snapshot::{FileState, WriterId};
pub use staged::{FileNames, StagedFile};
pub use stranded::stranded_files;
pub(crate) use stranded::{is_long_ago, staging_without_backup};
pub(crate) use writer::staging_area;
pub use writer::{Checkpoint, Registration, Writer};

pub type Result<T> = std::result::Result<T, LedgerError>;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot keep the accounts of {0}, and no file is published without its account: {1}")]
    Manifest(Location, Box<ManifestError>),
    #[error("another agent has taken over this agent's work")]
    Fenced,
    #[error("other agents keep the ledger {0} too busy (help: lengthen checkpoint.interval)")]
    Busy(Location),
    #[error("the ledger {0} is damaged: {1}")]
    Damaged(Location, String),
    #[error("the table {0} has been moved away, or another copy of this agent's ledger has written it")]
    TableChanged(Location),
    #[error(
        "the table {root} lacks the files that this agent keeps there, which hold {events} unpublished events\n  \
         help: mount its storage or, if it has moved, point the sink at it. If it is gone for good, run \
         `weir recover --apply` with this configuration"
    )]
    MissingTable { root: Location, events: u64 },
    #[error("the ledger {0} has format {1}, which this release does not know (help: run a newer Weir)")]
    TooNew(Location, u32),
    #[error("{file} has {found} of its {committed} committed bytes (help: restore it, or delete it to give it up)")]
    Short { file: Location, found: u64, committed: u64 },
    #[error("cannot convert {0} to Parquet: {1} (help: if it is damaged, restore it, or delete it to give it up)")]
    Conversion(Location, std::io::Error),
}

/// How soon a part of a flow needs a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Never,
    /// At the flow's usual interval.
    Usual,
    Soon,
    Now,
}

impl Urgency {
    /// The longest time that may pass between the last checkpoint and the next.
    pub fn interval(self, usual: Duration) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::Usual => Some(usual),
            Self::Soon => Some(usual.min(Duration::from_millis(500))),
            Self::Now => Some(Duration::ZERO),
        }
    }
}

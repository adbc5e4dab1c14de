//! A table's manifest: what each file of the table holds, and where its events came from.
//!
//! Commands and stored paths call the manifest the table's *accounts*. Some messages call a manifest file a *page*, and
//! say *fold* for merge.
//! `docs/internals/stored-formats.md` has the format.
//!
//! - A file is added to the manifest before it is published. So every published file has an entry, and a file that has
//!   an entry may still be on its way.
//! - Every entry has a key, and of two entries with one key the same one wins in any order, so adding an entry twice
//!   does no harm. Only expiry removes entries, and an [`Expired`] entry then stands for them.
//! - A manifest file never changes, and appears whole or not at all. Nothing takes a lock.

mod contents;
mod coverage;
mod encoding;
mod entry;
mod epochs;
mod folder;
mod gap;
mod lineage;
mod queue;
mod reads;
mod rows;
mod spans;
mod stretches;
#[cfg(test)]
mod tests;
mod totals;
mod unpublished;

pub use contents::ManifestContents;
pub use coverage::Coverage;
pub use entry::{Dropped, Entry, FileEntry, Retired, Rewrite, SourceEntry, StreamEntry};
pub use epochs::{
    EpochRecord, Expired, ExpiredPartition, Reader, Redone, Rewritten, StretchEntry, Tally, VersionCounts,
    VersionSummary,
};
pub use folder::Manifest;
pub use gap::{Acknowledged, Gap, GapKind, Stranded, StrandedKind};
pub use lineage::{LineageRun, Range};
pub use queue::ManifestQueue;
pub use reads::{Reads, Stream, Unit};
pub use rows::{Rows, TracedRows, add_rows};
pub use spans::Spans;
pub use stretches::{Stretch, Stretches};
pub use totals::{CommittedCounts, Counts, Share, Totals};
pub(crate) use unpublished::UnpublishedEntry;

use crate::store::{Location, StoreError};

pub type Result<T> = std::result::Result<T, ManifestError>;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "the page {0} of the table's accounts is damaged: {1} (help: restore it, or move it away, \
         which leaves the files that it lists with no account)"
    )]
    Damaged(Location, String),
    #[error("the page {0} has format {1}, which this release does not know (help: run a newer Weir)")]
    TooNew(Location, u32),
    #[error("the pages in {0} are folded faster than they can be read (help: try again)")]
    Busy(Location),
}

/// The present time in milliseconds since the epoch, which is the unit of all times in a manifest.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

//! Publishes the files that a writer has committed. `docs/internals/commit-protocol.md` has the protocol.
//!
//! The ledger only records files. This module acts on those records: it recovers abandoned files, adds closed files to
//! their tables' manifests, renames them to their final names, and removes what dead writers left in staging.
//!
//! - A file leaves staging only after a commit has recorded it as closed.
//! - A file only moves forward along its candidate paths, so a search from the oldest path cannot miss it.
//! - A file of a table is in the table's manifest before it is published.
//! - Committed bytes are never written again: after a crash a file is cut to its recorded length, and published.
//! - Every step is idempotent, so any step can be retried after an error, or repeated by a fenced writer.

mod clean_up;
mod copy;
mod manifests;
mod recover;
mod rename;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::copy::copy_into;
use self::manifests::ManifestProgress;
use crate::ledger::{Backup, FileId, LedgerError, Result, Writer};
use crate::manifest::{Gap, ManifestQueue};
use crate::store::{Location, StoreError, Stores};

/// Publishes one writer's files by renaming them. Several threads may use a publisher at once.
///
/// A writer must have only one publisher, since the publisher remembers which files it has added to a manifest.
pub struct FilePublisher {
    writer: Arc<Writer>,
    /// Entries about sources and gaps, which go into the next manifest file of their table.
    queue: Arc<ManifestQueue>,
    files: Mutex<FileProgress>,
    manifests: Mutex<ManifestProgress>,
}

/// What has been done for the writer's files since the commits that recorded them.
#[derive(Default)]
struct FileProgress {
    /// The open files whose partition folders have been created.
    has_folder: HashSet<FileId>,
    /// The closed files that have been added to their tables' manifests.
    in_manifest: HashSet<FileId>,
    /// The abandoned files whose former writers have been given the time to stop writing.
    lease_expired: HashSet<FileId>,
    /// The abandoned files whose recovery has been begun, and need not be begun again before the next retry.
    tried: HashSet<FileId>,
    /// The final names of files that a reader has already consumed, and may have deleted.
    consumed: HashSet<Location>,
    /// For each file that was found missing, its table and the gap that it leaves.
    losses: Vec<(Location, Gap)>,
}

impl FilePublisher {
    pub fn new(writer: Arc<Writer>, queue: Arc<ManifestQueue>) -> Self {
        Self { writer, queue, files: Mutex::default(), manifests: Mutex::default() }
    }

    pub fn writer(&self) -> &Arc<Writer> {
        &self.writer
    }

    /// Takes the writer out of the ledger, and cleans up. Unpublished files go to the next writer that commits.
    pub fn retire(&self) -> Result<()> {
        match self.writer.leave() {
            Ok(()) | Err(LedgerError::Fenced) => self.clean_up(),
            Err(error) => Err(error),
        }
    }
}

/// Publishes the files of a ledger that no agent runs any more, from its backup in the table that is now at `root`.
///
/// This is safe even if the ledger's agent comes back, because the agent then finds that another copy of its ledger
/// has claimed the table.
pub fn publish_from_backup(backup: &Backup, stores: &Stores, root: &Location) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(StoreError::io("make a folder to finish the files of", root))?;
    let writer = backup.register_successor(stores, root, scratch.path())?;
    let publisher = FilePublisher::new(Arc::new(writer), Arc::default());
    publisher.recover_abandoned_files()?;
    publisher.move_files()?;
    publisher.add_totals_to_manifests(std::slice::from_ref(root))?;
    publisher.retire()
}

//! Renames closed files to their final names. An open file stays in staging, and only its partition's folder is
//! created.

use weir_core::failpoint::crash_point;

use super::FilePublisher;
use crate::ledger::{FileId, FileRecord, FileState, Result};
use crate::manifest::Gap;
use crate::store::{Access, Kind, Location};

impl FilePublisher {
    /// The writer's closed files that are not published yet, and its open files and spools whose partitions may have
    /// no folder yet.
    pub fn files_to_move(&self) -> Vec<(FileId, FileRecord)> {
        let (mut progress, snapshot) = (self.files.lock(), self.writer.snapshot());
        // A published file leaves the ledger at the next commit, and is forgotten here after that.
        progress.has_folder.retain(|id| snapshot.files.contains_key(id));
        progress.lease_expired.retain(|id| snapshot.files.contains_key(id));
        progress.in_manifest.retain(|id| snapshot.files.contains_key(id));
        self.writer.own_files(|id, file| match file.state {
            FileState::Closed => true,
            FileState::Abandoned if !file.is_spool => false,
            FileState::Open | FileState::Abandoned => file.entry.is_some() && !progress.has_folder.contains(id),
        })
    }

    /// Moves all of [`Self::files_to_move`] one after another, and stops at the first error.
    pub(crate) fn move_files(&self) -> Result<()> {
        self.files_to_move().iter().try_for_each(|(id, file)| self.move_file(id, file))
    }

    /// Publishes a closed file, or creates the partition's folder for an open file. After an error the call can be
    /// tried again.
    pub fn move_file(&self, id: &FileId, file: &FileRecord) -> Result<()> {
        if file.is_closed() {
            self.add_file_to_manifest(id, file)?;
            crash_point("before-publish");
            let is_found = self.move_forward(&file.candidate_paths, &file.published, file.access)?;
            // An inherited file that is nowhere was published by an earlier owner, and a fenced writer's file may have
            // been taken by its successor. Only a live writer's own file can be known to be lost.
            if !is_found && self.writer.has_begun(id) && self.is_missing(file)? {
                self.note_removal(file);
            }
            crash_point("after-publish");
            self.writer.note_published(id);
        } else {
            self.writer.store(&file.published).make_folder(&file.published.parent(), file.access)?;
            self.files.lock().has_folder.insert(id.clone());
        }
        Ok(())
    }

    /// The table and the gap of each file that has been found missing since the last call.
    pub fn take_losses(&self) -> Vec<(Location, Gap)> {
        std::mem::take(&mut self.files.lock().losses)
    }

    pub(super) fn note_removal(&self, file: &FileRecord) {
        let what = format!("{} is not published: something removed or moved it before it was closed", file.published);
        let Some((table, entry)) = file.table().zip(file.entry.as_ref()) else { return tracing::warn!("{what}") };
        tracing::error!("{what}. Events that the table lacks for this: {}", entry.events);
        let gap = Gap::of_removed_file(file.published.below(&table).unwrap_or_default(), entry.events);
        self.files.lock().losses.push((table, gap));
    }

    fn is_missing(&self, file: &FileRecord) -> Result<bool> {
        let is_published = self.writer.store(&file.published).exists(&file.published)?;
        Ok(!is_published && self.writer.is_live()?)
    }

    /// Moves a file from whichever of its candidate paths it is at, and returns false if it is at none. Other writers
    /// may be moving the file too, but only forward, so trying the oldest path first cannot miss it.
    pub(super) fn move_forward(&self, candidate_paths: &[Location], target: &Location, access: Access) -> Result<bool> {
        let store = self.writer.store(target);
        for path in candidate_paths {
            let Err(error) = store.rename(path, target) else { return Ok(true) };
            if !store.exists(path)? {
                continue;
            }
            if ![Kind::NotFound, Kind::Exists].contains(&error.kind) {
                return Err(error.into());
            }
            store.make_folder(&target.parent(), access)?;
            match store.rename(path, target) {
                Err(_) if !store.exists(path)? => {}
                moved => return Ok(moved.map(|()| true)?),
            }
        }
        Ok(false)
    }
}

//! Moves closed files to their final names. An open file stays in staging, and only its partition's folder is made.

use weir_core::failpoint::crash_point;

use super::snapshot::{FileId, FileRecord, FileState};
use super::{Result, Writer};
use crate::manifest::Gap;
use crate::store::{Access, Kind, Location};

impl Writer {
    /// This writer's files that are committed, and not yet where they belong.
    pub fn files_to_move(&self) -> Vec<(FileId, FileRecord)> {
        let moves = self.moves.lock();
        self.own_files(|id, file| match file.state {
            FileState::Open => file.account.is_some() && !moves.foldered.contains(id),
            FileState::Closed => !moves.published.contains(id),
            FileState::Abandoned => false,
        })
    }

    /// How many of this writer's files are neither being written nor published.
    pub fn files_waiting(&self) -> usize {
        let moves = self.moves.lock();
        self.count_own_files(|id, file| file.state != FileState::Open && !moves.published.contains(id))
    }

    pub fn files_unpublished(&self) -> usize {
        let moves = self.moves.lock();
        self.count_own_files(|id, _| !moves.published.contains(id))
    }

    /// Does for one of [`Self::files_to_move`] what it needs. After an error it can be tried again.
    pub fn move_file(&self, id: &FileId, file: &FileRecord) -> Result<()> {
        if file.is_closed() {
            self.book_file(id, file)?;
            crash_point("before-publish");
            let is_found = self.move_along(&file.trail, &file.published, file.access)?;
            // A file that is nowhere was published by an earlier owner, or taken by a later one.
            if !is_found && self.has_begun(id) && self.is_missing(file)? {
                self.note_removal(file);
            }
            crash_point("after-publish");
            self.moves.lock().published.insert(id.clone());
        } else {
            self.store(&file.published).make_folder(&file.published.parent(), file.access)?;
            self.moves.lock().foldered.insert(id.clone());
        }
        Ok(())
    }

    /// The table and the gap of each file that has been found gone since the last call.
    pub fn take_losses(&self) -> Vec<(Location, Gap)> {
        std::mem::take(&mut self.moves.lock().losses)
    }

    pub(super) fn note_removal(&self, file: &FileRecord) {
        let what = format!("{} is not published: something removed or moved it before it was closed", file.published);
        let Some((table, account)) = file.table().zip(file.account.as_ref()) else { return tracing::warn!("{what}") };
        tracing::error!("{what}. Events that the table lacks for this: {}", account.events);
        let gap = Gap::of_removed_file(file.published.below(&table).unwrap_or_default(), account.events);
        self.moves.lock().losses.push((table, gap));
    }

    fn is_missing(&self, file: &FileRecord) -> Result<bool> {
        let is_published = self.store(&file.published).exists(&file.published)?;
        Ok(!is_published && self.is_live()?)
    }

    fn count_own_files(&self, is_wanted: impl Fn(&FileId, &FileRecord) -> bool) -> usize {
        self.snapshot().files.iter().filter(|(id, file)| file.owner == self.id && is_wanted(id, file)).count()
    }

    pub(super) fn own_files(&self, is_wanted: impl Fn(&FileId, &FileRecord) -> bool) -> Vec<(FileId, FileRecord)> {
        let snapshot = self.snapshot();
        let own = snapshot.files.iter().filter(|(id, file)| file.owner == self.id && is_wanted(id, file));
        own.map(|(id, file)| (id.clone(), file.clone())).collect()
    }

    /// Moves a file from wherever it is on its trail. False if it is nowhere.
    /// Others may be moving it too, but only forward, so going oldest first cannot miss it.
    pub(super) fn move_along(&self, trail: &[Location], target: &Location, access: Access) -> Result<bool> {
        let store = self.store(target);
        for path in trail {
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

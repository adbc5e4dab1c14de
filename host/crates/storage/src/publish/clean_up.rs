//! Removes the orphan files that dead writers have left in staging. Only this ledger's own folders are touched.

use std::collections::BTreeSet;

use super::FilePublisher;
use crate::ledger::{BACKUP_FOLDER, Result, WriterId};
use crate::store::Location;

impl FilePublisher {
    pub fn clean_up(&self) -> Result<()> {
        let known = self.writer.snapshot();
        let own_areas = known.writers.get(self.writer.id()).map(|member| &member.areas);
        // The folders are listed before the ledger is read. A writer registers before it creates a staging folder, so a
        // writer whose folder is listed here, and which is not live afterwards, is gone for good.
        let mut listings = Vec::new();
        let mut failure = None;
        for area in known.orphan_areas.iter().chain(own_areas.into_iter().flatten()).collect::<BTreeSet<_>>() {
            match self.writer.store(area).list(area) {
                Ok(names) => listings.push((area, names)),
                Err(error) => failure = Some(error.into()),
            }
        }
        let head = self.writer.current_head()?;
        let still_needed: BTreeSet<Location> =
            head.snapshot.files.values().flat_map(|file| &file.candidate_paths).map(Location::parent).collect();
        let mut cleared = BTreeSet::new();
        for (area, mut names) in listings {
            if names.extract_if(.., |name| name == BACKUP_FOLDER).count() > 0
                && !self.writer.ledger().may_clean(area, &head.snapshot)?
            {
                continue;
            }
            let is_dead = |name: &&String| !head.snapshot.writers.contains_key(&WriterId((*name).clone()));
            let (needed, orphans): (Vec<_>, Vec<_>) =
                names.iter().filter(is_dead).map(|name| area.join(name)).partition(|path| still_needed.contains(path));
            // Release 0.1.0 left staging folders readable by all. Another user's folder can be neither made private nor
            // removed.
            let closed = needed.iter().map(|folder| self.writer.store(folder).make_private(folder));
            let removed = orphans.iter().map(|folder| self.writer.store(folder).remove(folder));
            if let Some(error) = closed.chain(removed).filter_map(|outcome| outcome.err()).last() {
                failure = Some(error.into());
                continue;
            }
            // A staging area that is in use is listed anyway, so only one that no sink uses any more is worth a commit.
            if needed.is_empty() && orphans.len() == names.len() && own_areas.is_some_and(|own| !own.contains(area)) {
                cleared.insert(area);
            }
        }
        self.writer.ledger().remove_orphans(&head)?;
        if !cleared.is_empty() {
            self.writer.change(|snapshot| snapshot.orphan_areas.retain(|area| !cleared.contains(area)))?;
        }
        failure.map_or(Ok(()), Err)
    }
}

//! Opens tables for a writer, and backs up each of the writer's commits in all its open tables.

use std::collections::BTreeSet;

use super::backup::{Backup, Backups, FOLDER, Series};
use super::snapshot::Snapshot;
use super::{LedgerError, Result, Writer, staging_area};
use crate::store::{Location, in_parallel};

/// The backups that a table held just before a commit.
pub(super) struct Listing {
    root: Location,
    series: Series,
}

impl Writer {
    /// Makes sure that the ledger matches the table. Nothing in a table may be written, moved or removed before this
    /// call.
    pub fn open_table(&self, root: &Location) -> Result<()> {
        if self.open_tables.lock().contains(root) {
            return Ok(());
        }
        self.ledger.reconcile(root, self.instance.as_ref())?;
        if !self.is_live()? {
            return Err(LedgerError::Fenced);
        }
        let backups = Backups::of(&self.ledger.stores, root, &self.ledger_id);
        backups.make_folder()?;
        self.prepare_staging(root)?;
        let mut former = Vec::new();
        for backup in backups.newest()?.into_iter().filter(|backup| backup.root != *root) {
            former.extend(self.former_root(backup)?);
        }
        self.change_opening(Some(root), |snapshot| {
            for FormerRoot { root: former, has_files_too } in &former {
                snapshot.rename_table(former, root, *has_files_too);
            }
            snapshot
                .writers
                .entry(self.id.clone())
                .and_modify(|it| _ = it.areas.insert(staging_area(root, &self.ledger_id)));
        })?;
        for FormerRoot { root: former, .. } in &former {
            tracing::info!("the table {former} is now at {root}");
            backups.remove_series_of(former)?;
        }
        Ok(())
    }

    /// A backup that was made under another root shows that the table has been renamed, unless that root is still in
    /// use.
    fn former_root(&self, backup: Backup) -> Result<Option<FormerRoot>> {
        let (ledger, old) = (self.read_latest()?, staging_area(&backup.root, &self.ledger_id));
        let is_named_by = |own: bool| {
            ledger.writers.iter().any(|(id, member)| (*id == self.id) == own && member.areas.contains(&old))
        };
        if is_named_by(true) {
            return Ok(None);
        }
        let is_gone = !self.store(&old).exists(&old).unwrap_or(false);
        // A crash can come between a commit and its backup. A copy of the table whose backup is any older lacks the
        // files.
        let is_current = backup.mark().number + 1 >= ledger.backup_mark(&backup.root).number;
        let former = FormerRoot { root: backup.root, has_files_too: is_gone || is_current };
        Ok((is_gone || !is_named_by(false)).then_some(former))
    }

    /// Call this before the head is read, so that another agent's latest backup is never newer than the head.
    pub(super) fn list_backups(&self, opening: Option<&Location>) -> Result<Vec<Listing>> {
        let roots: BTreeSet<_> = self.open_tables.lock().iter().chain(opening).cloned().collect();
        let list = |root: Location| {
            let series = Backups::of(&self.ledger.stores, &root, &self.ledger_id).own_series()?;
            Ok(Listing { root, series })
        };
        in_parallel(roots, list).into_iter().collect()
    }

    /// Gives `next` the numbers of its backups. Fails if a table has been moved away while this writer runs, or has a
    /// backup that the ledger does not know of.
    pub(super) fn count_backups(&self, listings: &[Listing], next: &mut Snapshot) -> Result<()> {
        for Listing { root, series } in listings {
            let is_as_left = match series.names.last() {
                Some(newest) => newest.number <= next.backup_mark(root).number,
                None => self.store(root).exists(&self.staging(root).parent().join(FOLDER))?,
            };
            if !is_as_left {
                return Err(LedgerError::TableChanged(root.clone()));
            }
            next.count_backup(root, self.instance.as_ref());
        }
        Ok(())
    }

    pub(super) fn back_up(&self, listings: &[Listing], snapshot: &Snapshot) -> Result<()> {
        let back_up = |Listing { root, series }: &Listing| {
            Backups::of(&self.ledger.stores, root, &self.ledger_id).add(snapshot, series)
        };
        in_parallel(listings, back_up).into_iter().collect()
    }
}

struct FormerRoot {
    root: Location,
    /// The unpublished files have moved with the table.
    has_files_too: bool,
}

impl Snapshot {
    pub fn tables_with_files(&self) -> BTreeSet<Location> {
        self.files.values().filter_map(|file| file.table()).collect()
    }

    pub fn has_written_a_table(&self) -> bool {
        !self.backups.is_empty()
    }

    fn rename_table(&mut self, from: &Location, to: &Location, has_files_too: bool) {
        let old = staging_area(from, &self.ledger);
        let writers = self.writers.iter().filter(|(_, member)| member.areas.contains(&old));
        Vec::from_iter(writers.map(|(id, _)| id.clone())).iter().for_each(|writer| self.fence(writer));
        if let Some(written) = self.past.tables.remove(from) {
            *self.past.tables.entry(to.clone()).or_default() += written;
        }
        self.pending.rename_table(from, to);
        if has_files_too {
            // A ledger that is kept in the table has its dead letters there too.
            let is_inside = |area: &Location| area.below(&from.join("_weir")).is_some();
            self.move_areas(from, to, is_inside);
        }
    }

    /// Changes the recorded paths from `from` to `to`, for the staging areas for which `has_moved` holds and for their
    /// files.
    pub(super) fn move_areas(&mut self, from: &Location, to: &Location, has_moved: impl Fn(&Location) -> bool) {
        let moved = |path: &Location| path.below(from).map_or_else(|| path.clone(), |rest| to.join(rest));
        for file in self.files.values_mut().filter(|file| has_moved(&file.staging_area())) {
            file.candidate_paths.iter_mut().chain([&mut file.published]).for_each(|path| *path = moved(path));
        }
        self.orphan_areas =
            self.orphan_areas.iter().map(|area| if has_moved(area) { moved(area) } else { area.clone() }).collect();
    }
}

//! Adds what commits have recorded to the tables' manifests.
//!
//! Every manifest file has the flow's totals as of a commit that had recorded its data files as closed. So the latest
//! totals in a manifest cover all the files that it lists. A writer need not be live to add entries, since a fenced
//! writer only repeats what is committed.

use std::collections::{BTreeMap, HashMap, HashSet};

use weir_core::failpoint::crash_point;

use super::FilePublisher;
use crate::ledger::{FileId, FileRecord, LedgerError, Result, Snapshot, Unwritten};
use crate::manifest::{Counts, Entry, Manifest, Share, Totals, now};
use crate::store::{Location, in_parallel};

type Files = Vec<(FileId, FileRecord)>;

/// What one publisher has added to the manifests.
#[derive(Default)]
pub(super) struct ManifestProgress {
    /// The last totals that were added to each table's manifest.
    totals: HashMap<Location, (Counts, Share)>,
    /// The tables that have new manifest files.
    grown: HashSet<Location>,
}

impl FilePublisher {
    /// Groups files by the table to whose manifest they must be added before they move. The files under `None` need no
    /// entry.
    pub fn group_by_manifest(&self, files: Files) -> BTreeMap<Option<Location>, Files> {
        let mut groups = BTreeMap::<_, Files>::new();
        for (id, file) in files {
            groups.entry(self.manifest_needed_by(&id, &file)).or_default().push((id, file));
        }
        groups
    }

    /// Adds one group of [`Self::group_by_manifest`] as one manifest file. After an error the call can be tried again.
    pub fn add_to_manifest(&self, table: &Location, files: &[(FileId, FileRecord)]) -> Result<()> {
        self.writer.open_table(table)?;
        let snapshot = self.writer.snapshot();
        let entries = files.iter().filter_map(|(_, file)| {
            let path = file.published.path().strip_prefix(table.path())?.trim_start_matches('/');
            Some(Entry::File(file.entry.as_ref()?.closed(path, file.length, &snapshot.ledger)))
        });
        let ids: HashSet<_> = files.iter().map(|(id, _)| id).collect();
        self.add_manifest_file(table, self.totals(&snapshot, table, &ids), entries)?;
        crash_point("after-booking");
        self.files.lock().in_manifest.extend(ids.into_iter().cloned());
        Ok(())
    }

    /// Adds one file to its table's manifest, unless it has been added or needs no entry.
    pub(super) fn add_file_to_manifest(&self, id: &FileId, file: &FileRecord) -> Result<()> {
        self.manifest_needed_by(id, file)
            .map_or(Ok(()), |table| self.add_to_manifest(&table, &[(id.clone(), file.clone())]))
    }

    /// Adds the totals, the epochs' entries and the queued entries to the manifest of each table that lacks any of
    /// them.
    pub fn add_totals_to_manifests(&self, tables: &[Location]) -> Result<()> {
        tables.iter().try_for_each(|table| self.writer.open_table(table))?;
        let snapshot = self.writer.snapshot();
        let unwritten = self.writer.unwritten(&snapshot);
        let add = |table: &Location| {
            let totals = self.totals(&snapshot, table, &HashSet::new());
            let last_added = self.manifests.lock().totals.get(table).copied().unwrap_or_default();
            let has_queued = !self.queue.entries(table).is_empty();
            if last_added != (totals.counts, totals.here) || unwritten.contains_key(table) || has_queued {
                self.add_manifest_file(table, totals, entries_for(table, &unwritten))?;
                self.writer.note_in_manifest(table, &snapshot);
            }
            Ok(())
        };
        in_parallel(tables, add).into_iter().collect()
    }

    /// Adds the epochs' entries for the tables that are not among the flow's `own`: those behind a file channel, and
    /// those that the flow wrote earlier. A table that is not there gets nothing, since its disk may be unmounted.
    pub fn add_entries_to_other_manifests(&self, own: &[Location]) -> Result<()> {
        let (snapshot, stores) = (self.writer.snapshot(), self.writer.stores());
        let unwritten = self.writer.unwritten(&snapshot);
        for table in unwritten.keys().filter(|table| !own.contains(table)) {
            if stores.of(table).exists(&table.join("_weir"))? {
                let added = Manifest::of(stores, table).add(entries_for(table, &unwritten));
                added.map_err(|error| LedgerError::Manifest(table.clone(), error.into()))?;
                self.writer.note_in_manifest(table, &snapshot);
                self.manifests.lock().grown.insert(table.clone());
            }
        }
        Ok(())
    }

    /// The manifests that this publisher has added to since the last call.
    pub fn take_grown_manifests(&self) -> Vec<Manifest> {
        self.manifests.lock().grown.drain().map(|table| Manifest::of(self.writer.stores(), &table)).collect()
    }

    fn manifest_needed_by(&self, id: &FileId, file: &FileRecord) -> Option<Location> {
        file.table().filter(|_| file.is_closed() && !self.files.lock().in_manifest.contains(id))
    }

    fn add_manifest_file(&self, table: &Location, totals: Totals, entries: impl Iterator<Item = Entry>) -> Result<()> {
        let stated = (totals.counts, totals.here);
        let queued = self.queue.entries(table);
        let entries = entries.chain([Entry::Totals(totals)]).chain(queued.iter().cloned());
        let added = Manifest::of(self.writer.stores(), table).add(entries);
        added.map_err(|error| LedgerError::Manifest(table.clone(), error.into()))?;
        let mut progress = self.manifests.lock();
        self.queue.remove_written(table, &queued);
        progress.totals.insert(table.clone(), stated);
        progress.grown.insert(table.clone());
        Ok(())
    }

    fn totals(&self, snapshot: &Snapshot, table: &Location, being_added: &HashSet<&FileId>) -> Totals {
        let mut counts = snapshot.past.clone();
        snapshot.writers.values().for_each(|member| counts.add(&member.counts));
        let mut here = Share { written: counts.tables.get(table).copied().unwrap_or(0), ..Share::default() };
        let in_manifest = self.files.lock().in_manifest.clone();
        for (id, file) in snapshot.files.iter().filter(|(_, file)| file.table().as_ref() == Some(table)) {
            let events = file.events();
            if !file.is_closed() {
                here.open += events;
            } else if !in_manifest.contains(id) && !being_added.contains(id) {
                here.closing += events;
            }
        }
        let (ledger, sequence) = (snapshot.ledger.clone(), snapshot.sequence);
        Totals { ledger, sequence, added_at: now(), flow: counts.flow, counts: counts.counts, here }
    }
}

fn entries_for(table: &Location, unwritten: &Unwritten) -> impl Iterator<Item = Entry> {
    unwritten.get(table).into_iter().flat_map(BTreeMap::values).map(|entry| Entry::clone(entry))
}

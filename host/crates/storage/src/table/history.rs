//! A table's manifest together with what its ledgers have committed since: the truth as of the latest checkpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use weir_core::event::Epoch;

use super::Table;
use crate::ledger::{Snapshot, WriterId, backups_in};
use crate::manifest::{Entry, EpochRecord, ManifestContents};
use crate::store::{Location, folder_of};

pub struct History {
    pub contents: ManifestContents,
    /// The committed files that are not in the table yet.
    pub unpublished: Vec<UnpublishedFile>,
    /// The final names of the files of dead letters that are not published yet.
    pub unpublished_letters: BTreeSet<Location>,
    ledgers: BTreeMap<String, Arc<Snapshot>>,
}

pub struct UnpublishedFile {
    /// The future path below the table's root.
    pub path: String,
    pub epochs: BTreeSet<Epoch>,
    /// The file's agent is known to be down.
    pub is_unattended: bool,
}

impl Table {
    /// `upstream` are the ledgers of flows that reach the table through a file channel, and so have no backup in it.
    pub fn history(&self, upstream: Vec<Arc<Snapshot>>) -> Result<History> {
        let mut all = Vec::from_iter(upstream.into_iter().map(|snapshot| (self.root.clone(), snapshot, false)));
        for backup in backups_in(&self.stores, &self.root)? {
            let is_unattended = backup.is_unattended();
            all.push((backup.root, Arc::new(backup.snapshot), is_unattended));
        }
        all.sort_by_key(|(_, snapshot, _)| snapshot.sequence);
        let newest = BTreeMap::from_iter(all.into_iter().map(|it| (it.1.ledger.clone(), it)));
        // Entries move from the ledgers to the manifest, so none is missed if the manifest is read second.
        let (mut contents, mut unpublished, mut letters) = (self.manifest().read()?, Vec::new(), BTreeSet::new());
        for (root, snapshot, is_unattended) in newest.values() {
            let entries = snapshot.unwritten.get(root).into_iter().flat_map(BTreeMap::values);
            entries.for_each(|entry| _ = contents.insert(Entry::clone(entry)));
            for file in snapshot.files.values() {
                let Some((entry, path)) = file.entry.as_ref().zip(file.published.below(root)) else {
                    let is_letters = crate::dead_letters::is_file(&file.published);
                    if is_letters && !(file.is_closed() && self.stores.of(&file.published).exists(&file.published)?) {
                        letters.insert(file.published.clone());
                    }
                    continue;
                };
                // A ledger lists a published file until its next commit.
                let has_left = contents.is_retired(path) || contents.expired().partitions.contains_key(folder_of(path));
                if file.table().as_ref() == Some(root)
                    && !(file.is_closed() && (has_left || self.store().exists(&self.root.join(path))?))
                {
                    let epochs = entry.rows.iter().filter_map(|rows| rows.1).collect();
                    unpublished.push(UnpublishedFile { path: path.to_owned(), epochs, is_unattended: *is_unattended });
                }
            }
        }
        let ledgers = newest.into_iter().map(|(id, (_, snapshot, _))| (id, snapshot)).collect();
        Ok(History { contents, unpublished, unpublished_letters: letters, ledgers })
    }
}

impl History {
    /// Whether an agent may still add events to the epoch.
    pub fn is_open(&self, epoch: &EpochRecord) -> bool {
        let Some((ledger, writer)) = epoch.reader().and_then(|reader| reader.open_in.as_ref()) else { return false };
        let is_live = |it: &Arc<Snapshot>| it.writers.contains_key(&WriterId(writer.clone())) && !it.has_ended();
        self.ledgers.get(ledger).is_none_or(is_live)
    }

    /// The epochs whose events are not all in published files or dead letters yet.
    pub fn unsettled(&self) -> BTreeSet<Epoch> {
        let is_unsettled = |record: &EpochRecord| self.is_open(record) || record.counts().taken < record.counts().sent;
        let unsettled =
            self.contents.epochs().iter().filter(|(_, record)| is_unsettled(record)).map(|(epoch, _)| epoch);
        unsettled.chain(self.unpublished.iter().flat_map(|file| &file.epochs)).copied().collect()
    }

    /// The folders of the files that the ledgers still list. An agent that restarts adds those files' entries again.
    pub fn listed_folders(&self) -> BTreeSet<Location> {
        self.ledgers.values().flat_map(|ledger| ledger.files.values()).map(|file| file.published.parent()).collect()
    }

    /// Whether an agent may be writing the table.
    pub fn has_writers(&self) -> bool {
        self.ledgers.values().any(|ledger| !ledger.writers.is_empty() && !ledger.has_ended())
    }
}

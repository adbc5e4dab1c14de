//! The union of a table's manifest files, in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use weir_core::event::Lineage;

use super::{Acknowledged, Dropped, Entry, FileEntry, Gap, Retired, SourceEntry, Totals};

#[derive(Clone, Debug, Default)]
pub struct ManifestContents {
    files: BTreeMap<String, FileEntry>,
    retired: BTreeMap<String, Retired>,
    /// The paths that rewritten files came from.
    replaced: HashSet<String>,
    totals: BTreeMap<String, Totals>,
    dropped: BTreeMap<String, Dropped>,
    /// By ledger and source.
    sources: BTreeMap<(String, String), SourceEntry>,
    gaps: BTreeMap<String, Gap>,
    acknowledged: BTreeMap<String, Acknowledged>,
    /// Many files have equal lineages, and share one copy through this set.
    lineages: HashSet<Arc<Lineage>>,
    /// The manifest files that have been read, and that were still there at the last listing.
    pub(super) manifest_files: BTreeSet<String>,
}

impl ManifestContents {
    /// The entry of the file with this path, even if the file is retired.
    pub fn file(&self, path: &str) -> Option<&FileEntry> {
        self.files.get(path)
    }

    /// All the files, including retired ones, in the order of their paths.
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.files.values()
    }

    /// The files that the table should hold, in the order of their paths.
    pub fn live_files(&self) -> impl Iterator<Item = &FileEntry> {
        self.files().filter(|file| !self.is_retired(&file.path))
    }

    /// Whether a rewrite has put the file's events in other files. A file that is retired and not replaced was
    /// forgotten by the operator, and counts again if it comes back.
    pub fn is_replaced(&self, path: &str) -> bool {
        self.replaced.contains(path)
    }

    pub(crate) fn is_retired(&self, path: &str) -> bool {
        self.retired.contains_key(path)
    }

    /// The totals of each ledger that has written to the table.
    pub fn totals(&self) -> impl Iterator<Item = &Totals> {
        self.totals.values()
    }

    pub fn dropped(&self) -> impl Iterator<Item = &Dropped> {
        self.dropped.values()
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceEntry> {
        self.sources.values()
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.values()
    }

    pub fn is_acknowledged(&self, key: &str) -> bool {
        self.acknowledged.contains_key(key)
    }

    /// For each ledger, the events in the files that its agents have added, including files that have been retired
    /// since.
    pub(crate) fn events_added_by(&self) -> BTreeMap<&str, u64> {
        let mut sums = BTreeMap::new();
        for (ledger, events) in self.files().filter_map(|file| Some((file.ledger.as_deref()?, file.events))) {
            let sum: &mut u64 = sums.entry(ledger).or_default();
            *sum = sum.saturating_add(events);
        }
        sums
    }

    /// Returns whether the entry changed the contents.
    pub fn insert(&mut self, entry: Entry) -> bool {
        match entry {
            Entry::File(mut file) => {
                file.lineage_runs.iter_mut().for_each(|run| self.share(&mut run.lineage));
                self.replaced.extend(file.rewrite.iter().flat_map(|rewrite| &rewrite.from).cloned());
                keep_winner(&mut self.files, file.path.clone(), file, |new, old| new < old)
            }
            Entry::Retired(retired) => {
                keep_winner(&mut self.retired, retired.path.clone(), retired, |new, old| new < old)
            }
            Entry::Totals(totals) => {
                let rank = |totals: &Totals| (totals.sequence, Reverse(totals.here.closing));
                keep_winner(&mut self.totals, totals.ledger.clone(), totals, |new, old| {
                    (rank(new), new) > (rank(old), old)
                })
            }
            Entry::Dropped(mut dropped) => {
                self.share(&mut dropped.lineage);
                let is_longer = |new: &Dropped, old: &Dropped| (new.range.events, new) > (old.range.events, old);
                keep_winner(&mut self.dropped, dropped.id.clone(), dropped, is_longer)
            }
            Entry::Source(source) => {
                let key = (source.ledger.clone(), source.source.clone());
                keep_winner(&mut self.sources, key, source, |new, old| (new.revision, new) > (old.revision, old))
            }
            Entry::Gap(gap) => {
                keep_winner(&mut self.gaps, gap.id.clone(), gap, |new, old| (new.revision, new) > (old.revision, old))
            }
            Entry::Acknowledged(known) => {
                keep_winner(&mut self.acknowledged, known.key.clone(), known, |new, old| new < old)
            }
        }
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Entry> {
        (self.files.into_values().map(Entry::File))
            .chain(self.retired.into_values().map(Entry::Retired))
            .chain(self.totals.into_values().map(Entry::Totals))
            .chain(self.dropped.into_values().map(Entry::Dropped))
            .chain(self.sources.into_values().map(Entry::Source))
            .chain(self.gaps.into_values().map(Entry::Gap))
            .chain(self.acknowledged.into_values().map(Entry::Acknowledged))
    }

    fn share(&mut self, lineage: &mut Arc<Lineage>) {
        match self.lineages.get(lineage) {
            Some(known) => *lineage = known.clone(),
            None => _ = self.lineages.insert(lineage.clone()),
        }
    }
}

fn keep_winner<K: Ord, T>(entries: &mut BTreeMap<K, T>, key: K, new: T, wins: impl Fn(&T, &T) -> bool) -> bool {
    let is_new = entries.get(&key).is_none_or(|old| wins(&new, old));
    if is_new {
        entries.insert(key, new);
    }
    is_new
}

//! The union of a table's manifest files, in memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use weir_core::event::{Epoch, Lineage};

use super::{
    Acknowledged, Dropped, Entry, EpochRecord, Expired, ExpiredPartition, FileEntry, Gap, Retired, Rewritten,
    SourceEntry, StretchEntry, Totals, VersionCounts, VersionSummary, now,
};
use crate::store::folder_of;

/// For how long an expired partition is named, so that a merge which was under way cannot bring its entries back.
const EXPIRED_NAMED_MILLIS: i64 = 86_400_000;

#[derive(Clone, Debug, Default)]
pub struct ManifestContents {
    files: BTreeMap<String, FileEntry>,
    retired: BTreeMap<String, Retired>,
    /// The paths of the files that rewrites have taken out.
    replaced: HashSet<String>,
    totals: BTreeMap<String, Totals>,
    dropped: BTreeMap<String, Dropped>,
    /// By ledger and source.
    sources: BTreeMap<(String, String), SourceEntry>,
    gaps: BTreeMap<String, Gap>,
    acknowledged: BTreeMap<String, Acknowledged>,
    epochs: BTreeMap<Epoch, EpochRecord>,
    rewritten: BTreeSet<Rewritten>,
    expired: Expired,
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

    /// Whether a rewrite has taken the file out of the table. A file that is retired and not replaced was
    /// forgotten by the operator, and counts again if it comes back.
    pub fn is_replaced(&self, path: &str) -> bool {
        self.replaced.contains(path)
    }

    pub fn is_retired(&self, path: &str) -> bool {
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

    /// The epochs, oldest first.
    pub fn epochs(&self) -> &BTreeMap<Epoch, EpochRecord> {
        &self.epochs
    }

    /// The versions that have read events, in the order in which they first did. The first has the number 1.
    pub fn versions(&self) -> Vec<VersionSummary> {
        let mut versions = self.expired.versions.clone();
        self.epochs.iter().for_each(|(epoch, record)| record.add_to(&mut versions, self.counts_of(*epoch)));
        versions.sort_by(|one, other| (one.first, &one.version).cmp(&(other.first, &other.version)));
        versions
    }

    /// Whether a redo has passed the epoch's events through the same version again, so that they must not count twice.
    pub fn is_repeated(&self, epoch: Epoch) -> bool {
        let version = |epoch| Some(&self.epochs.get(&epoch)?.reader()?.version);
        let redone = std::iter::successors(Some(epoch), |it| self.epochs.get(it)?.redone.as_ref().map(|_| it.redone()));
        redone.skip(1).any(|later| version(later) == version(epoch))
    }

    fn counts_of(&self, epoch: Epoch) -> VersionCounts {
        self.epochs.get(&epoch).filter(|_| !self.is_repeated(epoch)).map(EpochRecord::counts).unwrap_or_default()
    }

    /// The rewrites that a redo must repeat, oldest first.
    pub fn rewritten(&self) -> &BTreeSet<Rewritten> {
        &self.rewritten
    }

    pub fn expired(&self) -> &Expired {
        &self.expired
    }

    /// The entry that stands for all files of these partitions, and for the epochs that began before `epochs_before`,
    /// as well as for all that has expired earlier. `None` if no further entry would be removed.
    pub fn expire(&self, is_gone: impl Fn(&str) -> bool, epochs_before: i64) -> Option<Expired> {
        let (mut next, at) = (self.expired.clone(), now());
        next.partitions.retain(|_, partition| at - partition.at < EXPIRED_NAMED_MILLIS);
        let times =
            self.files().map(|it| (&it.path, it.added_at)).chain(self.retired.values().map(|it| (&it.path, it.at)));
        let mut is_new = false;
        // A file may have been entered again since the entry that has won, so the present is covered too.
        for (path, until) in times.filter(|(path, _)| is_gone(folder_of(path))) {
            let known = next.partitions.entry(folder_of(path).to_owned()).or_insert(ExpiredPartition { until, at });
            (*known, is_new) = (ExpiredPartition { until: known.until.max(until).max(at), at }, true);
        }
        for file in self.files().filter(|file| is_gone(file.partition())) {
            file.ledger.iter().for_each(|ledger| *next.events.entry(ledger.clone()).or_default() += file.events);
        }
        for (epoch, record) in self.epochs.iter().take_while(|(epoch, _)| epoch.began() < epochs_before) {
            record.add_to(&mut next.versions, self.counts_of(*epoch));
            (next.epochs_before, is_new) = (epoch.began() + 1, true);
        }
        is_new.then_some(Expired { revision: next.revision + 1, ..next })
    }

    /// For each ledger, the events in the files that its agents have added, including files that have been retired or
    /// have expired since.
    pub(crate) fn events_added_by(&self) -> BTreeMap<&str, u64> {
        let mut sums = BTreeMap::from_iter(self.expired.events.iter().map(|(ledger, events)| (&**ledger, *events)));
        for (ledger, events) in self.files().filter_map(|file| Some((file.ledger.as_deref()?, file.events))) {
            let sum: &mut u64 = sums.entry(ledger).or_default();
            *sum = sum.saturating_add(events);
        }
        sums
    }

    /// Returns whether the entry changed the contents.
    pub fn insert(&mut self, entry: Entry) -> bool {
        match entry {
            _ if entry.has_expired(&self.expired) => false,
            Entry::File(mut file) => {
                file.lineage_runs.iter_mut().for_each(|run| self.share(&mut run.lineage));
                self.replaced.extend(file.rewrite.iter().flat_map(|rewrite| &rewrite.from).cloned());
                keep_winner(&mut self.files, file.path.clone(), file, |new, old| new < old)
            }
            Entry::Retired(retired) => {
                self.replaced.extend(retired.is_replaced.then(|| retired.path.clone()));
                let rank = |it: &Retired| (!it.is_replaced, it.at);
                keep_winner(&mut self.retired, retired.path.clone(), retired, |new, old| rank(new) < rank(old))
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
            Entry::Tally(mut tally) => {
                tally.reader.iter_mut().for_each(|reader| self.share(&mut reader.version));
                let tallies = &mut self.epochs.entry(tally.epoch).or_default().tallies;
                keep_winner(tallies, tally.id.clone(), tally, |new, old| new > old)
            }
            Entry::Stretch(entry) => {
                let rank = |it: &StretchEntry| (it.stretch.end, it.stretch.events);
                let stretches = &mut self.epochs.entry(entry.epoch).or_default().stretches;
                keep_winner(stretches, entry.number, entry, |new, old| rank(new) > rank(old))
            }
            Entry::Redone(redone) => {
                let known = &mut self.epochs.entry(redone.epoch).or_default().redone;
                let is_new = known.as_ref().is_none_or(|known| redone < *known);
                *known = if is_new { Some(redone) } else { known.take() };
                is_new
            }
            Entry::Rewritten(rewritten) => self.rewritten.insert(rewritten),
            Entry::Expired(expired) if expired == self.expired => false,
            Entry::Expired(expired) => {
                let manifest_files = std::mem::take(&mut self.manifest_files);
                let earlier = std::mem::replace(self, Self { expired, manifest_files, ..Self::default() });
                earlier.into_entries().for_each(|entry| _ = self.insert(entry));
                true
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
            .chain(self.epochs.into_values().flat_map(|EpochRecord { tallies, stretches, redone }| {
                let read = tallies.into_values().map(Entry::Tally).chain(stretches.into_values().map(Entry::Stretch));
                read.chain(redone.map(Entry::Redone))
            }))
            .chain(self.rewritten.into_iter().map(Entry::Rewritten))
            .chain((self.expired.revision > 0).then_some(Entry::Expired(self.expired)))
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

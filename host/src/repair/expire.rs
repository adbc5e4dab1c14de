//! Deletes old partitions, with their originals, dead letters and manifest entries.
//!
//! The order of the steps leaves a sound table after a kill at any of them: agents stop writing to the partitions, Hive
//! forgets them, their files leave, and only then does the manifest forget those files.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use weir_core::event::{Batch, Packed};
use weir_core::failpoint::crash_point;
use weir_storage::dead_letters::{Edit, Letter};
use weir_storage::manifest::{Entry, ManifestContents};
use weir_storage::store::{folder_of, in_parallel};
use weir_storage::table::rewrites::area::OLD;
use weir_storage::table::rewrites::plan::OldFile;
use weir_storage::table::summary::Summary;
use weir_storage::table::{File, History, Partition, Selection, TableSink};

use super::Rewriter;
use super::draft::{Changes, Draft};
use super::redo::Letters;
use super::settle::{Waiting, notice_interval};

pub const COMMAND: &str = "expire";
/// An epoch is kept for this long beyond the horizon, since it may have lasted as long.
const EPOCH_MILLIS: i64 = 86_400_000;

pub struct Expiry<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub letters: &'a dyn Fn() -> Result<Vec<Letters>>,
    /// A partition whose period ends at or before this time expires.
    pub horizon: i64,
    pub applies: bool,
}

#[derive(Default, Serialize)]
pub struct ExpiryReport {
    pub partitions: Vec<ExpiredPartition>,
    pub originals: u64,
    pub letters: u64,
}

#[derive(Serialize)]
pub struct ExpiredPartition {
    pub partition: String,
    #[serde(flatten)]
    pub summary: Summary,
}

impl Expiry<'_> {
    pub fn run(&self) -> Result<ExpiryReport> {
        let Self { rewriter, applies, .. } = *self;
        let (table, mut report) = (rewriter.table, ExpiryReport::default());
        applies.then(|| rewriter.recover()).transpose()?;
        let mut partitions = self.partitions()?;
        if applies && !partitions.is_empty() {
            self.stop_writers()?;
            partitions = self.partitions()?;
        }
        let contents = table.manifest().read()?;
        let summary =
            |it: &Partition| ExpiredPartition { partition: it.path.clone(), summary: Summary::of(it, &contents) };
        report.partitions = partitions.iter().filter(|it| it.files().next().is_some()).map(summary).collect();
        if applies {
            self.delete(&partitions, &contents)?;
        }
        report.originals = self.delete_originals()?;
        report.letters = self.delete_letters()?;
        if applies {
            crash_point("expire-before-manifest");
            self.forget()?;
        }
        Ok(report)
    }

    fn has_expired(&self, partition: &str) -> bool {
        let partitioning = self.rewriter.table.sink_of(partition).and_then(|sink| sink.partitioning.as_ref());
        partitioning.and_then(|it| it.period(partition)).is_some_and(|period| period.end <= self.horizon)
    }

    fn partitions(&self) -> Result<Vec<Partition>> {
        let mut partitions = self.rewriter.table.partitions(&Selection::default())?;
        partitions.retain(|partition| self.has_expired(&partition.path));
        Ok(partitions)
    }

    fn stop_writers(&self) -> Result<()> {
        let table = self.rewriter.table;
        table.read_notices()?;
        let knows = |sink: &TableSink| sink.partitioning.as_ref().is_some_and(|it| it.horizon() >= Some(self.horizon));
        let is_news = !table.sinks.iter().all(|sink| knows(sink));
        table.announce_expiry(self.horizon)?;
        crash_point("expire-after-notice");
        if is_news && table.history(Vec::new())?.has_writers() {
            self.rewriter.show_progress("telling the agents", 1);
            // That leaves each agent the time to read the notice, and to commit what it had written before.
            std::thread::sleep(notice_interval(table) * 2);
        }
        let mut waiting = Waiting::default();
        let awaited = |history: &History| {
            waiting.for_files(history.unpublished.iter().filter(|it| self.has_expired(folder_of(&it.path))), [].iter())
        };
        self.rewriter.settle(&[], awaited).map(drop)
    }

    fn delete(&self, partitions: &[Partition], contents: &ManifestContents) -> Result<()> {
        let (rewriter, table) = (self.rewriter, self.rewriter.table);
        let paths = Vec::from_iter(partitions.iter().map(|partition| partition.path.as_str()));
        table.sinks.iter().try_for_each(|sink| sink.unregister(&paths))?;
        crash_point("expire-after-metastore");
        let old = |File { path, length }: &File| {
            let (events, checksum) = contents.file(path).map_or((0, 0), |entry| (entry.events, entry.checksum));
            OldFile { path: path.clone(), events, length: *length, checksum }
        };
        let files = Vec::from_iter(partitions.iter().flat_map(|partition| &partition.published).cloned());
        for round in rewriter.rounds(&files) {
            Draft::begin(rewriter, COMMAND)?
                .commit(Changes { old: round.iter().map(old).collect(), ..Changes::default() })?;
        }
        crash_point("expire-before-folders");
        // A subfolder may be another sink's partition, so no folder is removed with its contents.
        let others = partitions.iter().flat_map(|partition| partition.hidden.iter().chain(&partition.in_use));
        let removed = in_parallel(others, |file| table.store().remove(&table.root.join(&file.path)));
        removed.into_iter().collect::<Result<(), _>>()?;
        let parents = paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        for folder in BTreeSet::from_iter(parents.chain(paths.iter().copied())).into_iter().rev() {
            table.store().remove_if_empty(&table.root.join(folder));
        }
        Ok(())
    }

    fn delete_originals(&self) -> Result<u64> {
        let (area, mut deleted) = (&self.rewriter.area, 0);
        for rewrite in area.done()? {
            let (gone, kept): (Vec<_>, Vec<_>) = rewrite.plan.losing().into_iter().partition(|it| self.has_expired(it));
            let is_counted = rewrite.plan.command != COMMAND;
            for folder in gone.iter().map(|partition| rewrite.folder.join(OLD).join(partition)) {
                deleted += area
                    .store()
                    .list(&folder)?
                    .iter()
                    .filter(|name| is_counted && !name.starts_with(['.', '_']))
                    .count() as u64;
                self.applies.then(|| area.store().remove(&folder)).transpose()?;
            }
            if self.applies && kept.is_empty() && !gone.is_empty() {
                area.delete_originals(&rewrite.id)?;
            }
        }
        Ok(deleted)
    }

    /// A letter goes if it is as old as the partitions, or if its headers lead to one of them.
    fn delete_letters(&self) -> Result<u64> {
        let is_old = |letter: &Letter| {
            let mut batch = Batch::numbered(Packed::from_iter([b""]));
            letter.headers.iter().for_each(|(name, value)| batch.header_mut(name).set(0, value));
            let folders = self.rewriter.sink.folders.iter().flat_map(|folders| folders.sort(&batch));
            letter.time < self.horizon || folders.filter_map(|(folder, _)| folder).any(|it| self.has_expired(&it))
        };
        let delete = |letters: Letters| {
            // Another table may be kept for longer, and a replay of a source's letter feeds that table too.
            let is_own = |it: &Letter| letters.own_sinks.contains(&it.refused_by) || !letters.serves_others;
            let edit = |letter: Result<&Letter, &[u8]>| {
                Ok(if letter.is_ok_and(|it| is_own(it) && is_old(it)) { Edit::Remove } else { Edit::Keep })
            };
            letters.store.edit(self.applies, edit)
        };
        (self.letters)()?.into_iter().map(delete).sum()
    }

    fn forget(&self) -> Result<()> {
        let (table, manifest) = (self.rewriter.table, self.rewriter.table.manifest());
        let contents = manifest.read()?;
        // A partition keeps its entries until the next expiry, if a file has come meanwhile or a ledger still lists
        // one.
        let back =
            BTreeSet::from_iter(self.partitions()?.into_iter().filter(|it| !it.published.is_empty()).map(|it| it.path));
        let listed = table.history(Vec::new())?.listed_folders();
        let listed = BTreeSet::from_iter(listed.iter().map(|folder| folder.path()));
        let is_gone = |partition: &str| {
            self.has_expired(partition)
                && !back.contains(partition)
                && !listed.contains(table.root.join(partition).path())
        };
        let next = contents.expire(is_gone, self.horizon.saturating_sub(EPOCH_MILLIS));
        next.iter().try_for_each(|next| manifest.add([Entry::Expired(next.clone())]))?;
        crash_point("expire-before-removal");
        let expired = next.as_ref().unwrap_or(contents.expired());
        Ok((expired.revision > 0).then(|| manifest.remove_expired(expired)).transpose().map(drop)?)
    }
}

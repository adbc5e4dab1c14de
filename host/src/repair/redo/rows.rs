//! Finds the rows that a redo replaces, and keeps the other rows of their files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use parking_lot::Mutex;
use weir_core::event::Epoch;
use weir_storage::manifest::{FileEntry, ManifestContents};
use weir_storage::store::{folder_of, in_parallel};
use weir_storage::table::File;
use weir_storage::table::rewrites::plan::OldFile;

use super::difference::Comparison;
use super::{Epochs, RedoReport};
use crate::repair::Rewriter;
use crate::repair::original::{LeftAlone, Original, Piece};
use crate::repair::output::Trace;
use crate::repair::outputs::Outputs;

pub struct OldRows<'a> {
    rewriter: &'a Rewriter<'a>,
    contents: &'a ManifestContents,
    epochs: BTreeSet<Epoch>,
    /// The files that hold only such rows. They need not be read.
    whole: Vec<OldFile>,
    mixed: Vec<Original<'a>>,
    pub rows: u64,
}

impl<'a> OldRows<'a> {
    /// Takes out the epochs whose rows cannot all be replaced, and says why in `report`.
    pub fn find(
        rewriter: &'a Rewriter<'a>,
        contents: &'a ManifestContents,
        chosen: &mut Epochs,
        report: &mut RedoReport,
    ) -> Result<Self> {
        loop {
            // A dead letter may have been replayed during an earlier redo, or since the redo of another table. Its row
            // then has an epoch that is redone, or the epoch that this redo is about to make.
            let redone =
                contents.epochs().iter().filter(|(_, record)| record.redone.is_some()).map(|(epoch, _)| *epoch);
            let epochs = chosen.keys().flat_map(|epoch| [*epoch, epoch.redone()]).chain(redone).collect();
            let mut found = Self { rewriter, contents, epochs, whole: Vec::new(), mixed: Vec::new(), rows: 0 };
            let before = chosen.len();
            for (file, reason) in found.sort_files()? {
                let blocked = Vec::from_iter(file.epochs().filter_map(|epoch| chosen.remove(&epoch)));
                report.left_out += blocked.iter().map(|record| record.counts().read).sum::<u64>();
                report.left_alone.extend(blocked.first().map(|_| LeftAlone { file: file.path.clone(), reason }));
            }
            if chosen.len() == before {
                return Ok(found);
            }
        }
    }

    fn affected<'c>(&self, contents: &'c ManifestContents) -> impl Iterator<Item = &'c FileEntry> {
        let has_old_rows = |file: &&FileEntry| file.epochs().any(|epoch| self.epochs.contains(&epoch));
        let files = contents.files().filter(|file| !contents.is_replaced(&file.path)).filter(has_old_rows);
        files.filter(|file| !self.rewriter.table.has_expired(file.partition()))
    }

    fn is_old(&self, epoch: Option<Epoch>) -> bool {
        epoch.is_some_and(|epoch| self.epochs.contains(&epoch))
    }

    /// Returns the files that cannot be replaced, each with the reason.
    fn sort_files(&mut self) -> Result<Vec<(&'a FileEntry, String)>> {
        let (rewriter, contents) = (self.rewriter, self.contents);
        let (files, mut lengths) = (Vec::from_iter(self.affected(contents)), HashMap::new());
        let partitions = BTreeSet::from_iter(files.iter().map(|file| file.partition()));
        for listed in in_parallel(partitions, |partition| rewriter.table.partition(partition)) {
            lengths.extend(listed?.published.into_iter().map(|file| (file.path, file.length)));
        }
        let (mut obstacles, mut mixed) = (Vec::new(), BTreeMap::new());
        for file in files {
            let FileEntry { path, events, length, checksum, .. } = file;
            match lengths.get(path) {
                None => obstacles
                    .push((file, "it is gone, and another program may have put its rows in other files".into())),
                Some(found) if found != length => {
                    obstacles.push((file, "it has been altered since it was published".into()))
                }
                Some(_) if file.traced_rows().iter().all(|rows| self.is_old(rows.epoch)) => {
                    self.whole.push(OldFile {
                        path: path.clone(),
                        events: *events,
                        length: *length,
                        checksum: *checksum,
                    });
                }
                Some(_) => _ = mixed.insert(path, file),
            }
        }
        rewriter.show_progress("reading the table", mixed.values().map(|file| file.length).sum());
        let survey = |file: &FileEntry| {
            rewriter.survey(&File { path: file.path.clone(), length: file.length }, contents, |_, _| Ok(()))
        };
        for found in in_parallel(mixed.values().copied(), survey) {
            match found?.and_then(Original::with_one_record_each) {
                Ok(original) => self.mixed.push(original),
                Err(LeftAlone { file, reason }) => obstacles.push((mixed[&file], reason)),
            }
        }
        self.mixed.sort_by(|one, other| one.file.path.cmp(&other.file.path));
        let rows = self.files().filter_map(|file| contents.file(&file.path)).flat_map(FileEntry::traced_rows);
        self.rows = rows.filter(|rows| self.is_old(rows.epoch)).map(|rows| rows.events).sum();
        Ok(obstacles)
    }

    pub fn files(&self) -> impl Iterator<Item = &OldFile> {
        self.whole.iter().chain(self.mixed.iter().map(|original| &original.file))
    }

    /// Whether `now` has no file with such rows that was not there when they were looked for.
    pub fn is_all_in(&self, now: &ManifestContents) -> bool {
        self.affected(now).all(|file| self.contents.file(&file.path).is_some())
    }

    pub fn copy_others(&'a self, outputs: &mut Outputs<'a>) -> Result<()> {
        self.rewriter.show_progress("copying the other rows", self.mixed.iter().map(|it| it.file.length).sum());
        self.mixed.iter().try_for_each(|original| {
            self.rewriter.read_again(original, |piece| {
                let trace = Trace { run: piece.run, epoch: piece.epoch, original: Some(original) };
                let partition = folder_of(&original.file.path);
                if self.is_old(piece.epoch) {
                    Ok(())
                } else {
                    outputs.add_like(original, partition, piece.records, &trace)
                }
            })
        })
    }

    pub fn compare(&self, comparison: &mut Comparison) -> Result<()> {
        self.rewriter.show_progress("comparing", self.files().map(|file| file.length).sum());
        let comparison = Mutex::new(comparison);
        let compare = |OldFile { path, length, .. }: &OldFile| {
            let file = File { path: path.clone(), length: *length };
            let add = |kind: &_, piece: Piece| match self.is_old(piece.epoch) {
                true => comparison.lock().add_old(folder_of(path), kind, &piece.records),
                false => Ok(()),
            };
            self.rewriter.survey(&file, self.contents, add).map(drop)
        };
        in_parallel(self.files(), compare).into_iter().collect()
    }
}

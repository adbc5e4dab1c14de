//! `weir repartition`: moves each event to the partition where it now belongs, in one rewrite.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Serialize;
use weir_core::event::Guest;
use weir_core::sequencer::Cancelled;
use weir_storage::manifest::{FileEntry, ManifestContents};
use weir_storage::store::{folder_of, in_parallel};
use weir_storage::table::File;
use weir_storage::table::layout::Folders;
use weir_wasm::chain::Chain;

use super::draft::Draft;
use super::original::{LeftAlone, Original};
use super::output::{EncoderInput, Output};
use super::placing::Placer;
use super::routes::{RecordsByTarget, Routes, Target};
use super::{Rewriter, UNCHANGED};

const COMMAND: &str = "repartition";

pub struct Repartition<'a> {
    pub chain: &'a Chain,
    pub folders: &'a Folders,
    pub applies: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repartitioned {
    pub moves: Vec<Move>,
    /// The events in the files that could be read.
    pub events: u64,
    pub moved: u64,
    /// The events that stay because they lack a header or a time that the path needs.
    pub unplaced: u64,
    /// The files from which at least one event moves.
    pub old_files: u64,
    pub new_files: u64,
    pub left_alone: Vec<LeftAlone>,
}

#[derive(Serialize)]
pub struct Move {
    pub from: String,
    pub to: String,
    pub events: u64,
}

/// How many events move, by their old and their new partition.
type Moves = BTreeMap<(String, String), u64>;

struct Surveyed<'a> {
    original: Original<'a>,
    moves: Moves,
    unplaced: u64,
}

impl Repartition<'_> {
    pub fn run(&self, rewriter: &Rewriter, files: &[File], contents: &ManifestContents) -> Result<Repartitioned> {
        let (mut report, mut originals, mut moves) = (Repartitioned::default(), Vec::new(), Moves::new());
        for found in self.survey(rewriter, files, contents).context(UNCHANGED)? {
            match found {
                Ok(file) => {
                    report.events += file.original.records;
                    report.unplaced += file.unplaced;
                    originals.extend((!file.moves.is_empty()).then_some(file.original));
                    file.moves.into_iter().for_each(|(way, events)| *moves.entry(way).or_default() += events);
                }
                Err(file) => report.left_alone.push(file),
            }
        }
        originals.sort_by(|one, other| one.file.path.cmp(&other.file.path));
        if self.applies && !originals.is_empty() {
            let (draft, new);
            draft = Draft::begin(rewriter)?;
            (new, moves) = self.write(&draft, &originals).context(UNCHANGED)?;
            report.new_files = new.len() as u64;
            draft.commit(COMMAND, originals.iter().map(|original| original.file.clone()).collect(), new)?;
        }
        (report.old_files, report.moved) = (originals.len() as u64, moves.values().sum());
        report.moves = moves.into_iter().map(|((from, to), events)| Move { from, to, events }).collect();
        Ok(report)
    }

    fn survey<'a>(
        &self,
        rewriter: &Rewriter,
        files: &[File],
        contents: &'a ManifestContents,
    ) -> Result<Vec<Result<Surveyed<'a>, LeftAlone>>> {
        rewriter.show_progress("reading", files.iter().map(|file| file.length).sum());
        let (placer, has_failed) = (Placer::new(self.chain, self.folders, rewriter.sink), AtomicBool::new(false));
        let survey = |file: &File| {
            let (values, mut moves, mut before, mut unplaced) =
                (rewriter.table.values_of(&file.path), Moves::new(), 0, 0);
            let found = rewriter.survey(file, contents, |kind, records| {
                let placed = placer.place(&file.path, &values, kind, &records, before)?;
                before += records.values.len() as u64;
                unplaced += placed.unplaced;
                placed.partitions.iter().for_each(|(to, records)| note(&mut moves, &file.path, to, records.len()));
                Ok(())
            })?;
            Ok(found.and_then(|original| match original.records == original.file.events {
                true => Ok(Surveyed { original, moves, unplaced }),
                false => Err(LeftAlone {
                    file: file.path.clone(),
                    reason: "its events are not one to a line, so they cannot be told apart".into(),
                }),
            }))
        };
        let mut surveyed: Vec<Result<_>> = in_parallel(files, |file| match has_failed.load(Ordering::Relaxed) {
            true => Err(Cancelled.into()),
            false => survey(file).inspect_err(|_| has_failed.store(true, Ordering::Relaxed)),
        });
        // The first failure cancels the other files, so it is sorted ahead of the cancellations.
        surveyed.sort_by_key(|found| found.as_ref().is_err_and(|error| error.is::<Cancelled>()));
        surveyed.into_iter().collect()
    }

    /// The guests are started again, and their answers in this run are the ones that count.
    fn write<'a>(&self, draft: &Draft, originals: &'a [Original<'a>]) -> Result<(Vec<FileEntry>, Moves)> {
        let rewriter = draft.rewriter;
        rewriter.show_progress("writing", originals.iter().map(|original| original.file.length).sum());
        let through = self.chain.describe().into_iter().map(|it| Guest::new(&it.name, &it.digest, &it.settings));
        let (through, open, closed) = (through.collect(), BTreeMap::new(), Vec::new());
        let mut outputs = Outputs { draft, through, open, closed };
        let (placer, mut moves) = (Placer::new(self.chain, self.folders, rewriter.sink), Moves::new());
        let mut routes = Routes::default();
        for original in originals {
            let (path, mut before, mut late) = (&original.file.path, 0, late_in(original));
            let values = rewriter.table.values_of(path);
            rewriter.read_again(original, |records| {
                let mut by_target = RecordsByTarget::new();
                for (partition, records) in placer.place(path, &values, &original.kind, &records, before)?.partitions {
                    note(&mut moves, path, &partition, records.len());
                    by_target.insert(routes.target(partition, original), records);
                }
                let (by_target, input) = (routes.defer(original, before, by_target)?, EncoderInput::of(records));
                before += input.len() as u64;
                outputs.append(&routes, original, &input, by_target, &mut late)
            })?;
        }
        outputs.close_all()?;
        for pass in 1..routes.passes() {
            let deferred_files = routes.deferred_files.iter().filter(|deferred| deferred.passes.contains(&pass));
            rewriter.show_progress(
                "writing more partitions",
                deferred_files.clone().map(|deferred| deferred.original.file.length).sum(),
            );
            for deferred in deferred_files {
                let (mut before, mut late) = (0, late_in(deferred.original));
                rewriter.read_again(deferred.original, |records| {
                    let input = EncoderInput::of(records);
                    let by_target = routes.read_deferred(deferred, pass, before, input.len() as u64)?;
                    before += input.len() as u64;
                    outputs.append(&routes, deferred.original, &input, by_target, &mut late)
                })?;
            }
            outputs.close_all()?;
        }
        Ok((outputs.closed, moves))
    }
}

fn late_in(original: &Original) -> u64 {
    original.entry.map_or(0, |entry| entry.late)
}

fn note(moves: &mut Moves, path: &str, to: &str, events: usize) {
    if folder_of(path) != to {
        *moves.entry((folder_of(path).to_owned(), to.to_owned())).or_default() += events as u64;
    }
}

struct Outputs<'a, 'd> {
    draft: &'d Draft<'d>,
    through: Vec<Guest>,
    open: BTreeMap<Target, Output<'a>>,
    closed: Vec<FileEntry>,
}

impl<'a> Outputs<'a, '_> {
    /// `late` is what remains of the original's count of late events.
    fn append(
        &mut self,
        routes: &Routes,
        from: &'a Original<'a>,
        input: &EncoderInput,
        by_target: RecordsByTarget,
        late: &mut u64,
    ) -> Result<()> {
        for (target, records) in by_target {
            let (partition, events) = (routes.partition(target), records.len() as u64);
            let mut output = match self.open.remove(&target) {
                Some(output) => output,
                None => Output::create(self.draft, partition, &from.pattern, &from.kind)?,
            };
            output.append(self.draft, from, input, records.iter().map(|&record| record as usize))?;
            output.entry.events += events;
            // Nothing says which of the original's events were late, so the count goes with the events that stay.
            let staying_late = if partition == folder_of(&from.file.path) { events.min(*late) } else { 0 };
            output.entry.late += staying_late;
            *late -= staying_late;
            if output.length() < self.draft.rewriter.size {
                self.open.insert(target, output);
            } else {
                self.closed.push(output.close(self.draft, COMMAND, &self.through)?);
            }
        }
        Ok(())
    }

    fn close_all(&mut self) -> Result<()> {
        while let Some((_, output)) = self.open.pop_first() {
            self.closed.push(output.close(self.draft, COMMAND, &self.through)?);
        }
        Ok(())
    }
}

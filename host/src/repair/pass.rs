//! Passes published files through guests, and replaces the files in which anything changes.
//!
//! A first reading finds those files. A second reading, with fresh guests, writes their replacements, and only its
//! answers count. So guests that answer differently each time cannot make an event be written twice, or never.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};
use weir_core::event::{DeadLetter, Guest, Lineage};
use weir_core::sequencer::{Cancelled, SequenceNumber};
use weir_storage::format::read::{Kind, Records};
use weir_storage::manifest::{FileEntry, LineageRun, ManifestContents};
use weir_storage::store::{in_parallel, in_parallel_on};
use weir_storage::table::File;
use weir_wasm::chain::{Chain, ChainRun};

use super::draft::{Changes, Draft};
use super::original::{LeftAlone, Original, Piece};
use super::output::Trace;
use super::outputs::Outputs;
use super::{Rewriter, UNCHANGED, pipeline};

const EXAMPLES_OF_A_KIND: usize = 3;
const EXAMPLE_CHARACTERS: usize = 300;

/// What a command does to the events of published files.
pub trait Transform: Sync {
    fn command(&self) -> &'static str;

    fn chain(&self) -> &Chain;

    /// Why events with this lineage may not be passed through the guests.
    fn obstacle(&self, _lineage: &Lineage) -> Option<String> {
        None
    }

    /// The lineage that events have afterwards.
    fn lineage_after(&self, lineage: &Arc<Lineage>) -> Arc<Lineage> {
        lineage.clone()
    }

    /// The guests that choose the events' partitions.
    fn placers(&self) -> Vec<Guest> {
        Vec::new()
    }

    /// Must give `number` to `guests` exactly once.
    fn apply(&self, guests: &ChainRun, number: SequenceNumber, input: Input) -> Result<Transformed>;
}

/// The records that each partition gets.
pub type Transformed = (Vec<(String, Records)>, Effects);

pub struct Input<'a> {
    pub path: &'a str,
    pub kind: &'a Kind,
    pub piece: Piece,
}

/// What has become of some events.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effects {
    /// The events in the files that could be read.
    pub events: u64,
    /// How many events move, by their old and their new partition.
    #[serde(serialize_with = "as_list")]
    pub moves: BTreeMap<(String, String), u64>,
    pub moved: u64,
    /// The events that stay because they lack a header or a time that the path needs, or their partition has expired.
    pub unplaced: u64,
    pub changed: u64,
    pub dropped: u64,
    /// The events that guests have added, by splitting others.
    pub added: u64,
    /// The events that stay as they were, because a guest or the file's format has refused them.
    pub rejected: u64,
    /// The events that stay, although they hold a value that a filter excludes.
    pub mentions: u64,
    pub examples: Vec<Example>,
    /// The events that a protective guest has rejected in a redo.
    #[serde(skip)]
    pub unmasked: Vec<DeadLetter>,
}

#[derive(Serialize)]
pub struct Example {
    /// Such as `changed`.
    pub kind: &'static str,
    pub partition: String,
    pub event: String,
    /// What the event becomes, or why it is refused.
    pub outcome: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    #[serde(flatten)]
    pub effects: Effects,
    /// The files in which anything changes.
    pub old_files: u64,
    pub new_files: u64,
    pub left_alone: Vec<LeftAlone>,
}

pub struct Pass<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub transform: &'a dyn Transform,
    pub applies: bool,
}

impl Example {
    pub fn new(kind: &'static str, partition: &str, event: &[u8], outcome: Option<&[u8]>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).chars().take(EXAMPLE_CHARACTERS).collect();
        Self { kind, partition: partition.to_owned(), event: text(event), outcome: outcome.map(text) }
    }
}

impl Effects {
    pub fn wants_example(&self, kind: &str) -> bool {
        self.examples.iter().filter(|example| example.kind == kind).count() < EXAMPLES_OF_A_KIND
    }

    fn has_changes(&self) -> bool {
        self.moved + self.changed + self.dropped + self.added > 0
    }

    fn add(&mut self, other: Self) {
        let Self { events, moves, moved, unplaced, changed, dropped, added, rejected, mentions, examples, .. } = other;
        self.events += events;
        self.moved += moved;
        self.unplaced += unplaced;
        self.changed += changed;
        self.dropped += dropped;
        self.added += added;
        self.rejected += rejected;
        self.mentions += mentions;
        moves.into_iter().for_each(|(way, events)| *self.moves.entry(way).or_default() += events);
        for example in examples {
            self.examples.extend(self.wants_example(example.kind).then_some(example));
        }
    }
}

fn as_list<S: Serializer>(moves: &BTreeMap<(String, String), u64>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        moves.iter().map(|((from, to), events)| serde_json::json!({"from": from, "to": to, "events": events})),
    )
}

impl Pass<'_> {
    /// Makes one rewrite of the files. Returns whether it has committed `changes`, which it does only if a file
    /// changes.
    pub fn run(
        &self,
        files: &[File],
        contents: &ManifestContents,
        changes: Changes,
        report: &mut PassReport,
    ) -> Result<bool> {
        let mut surveyed = Vec::new();
        for found in self.survey(files, contents).context(UNCHANGED)? {
            match found {
                Ok(file) => surveyed.push(file),
                Err(file) => report.left_alone.push(file),
            }
        }
        surveyed.sort_by(|one, other| one.0.file.path.cmp(&other.0.file.path));
        let has_state = self.has_state();
        let mut originals = Vec::new();
        for (original, effects) in surveyed {
            let is_replaced = effects.has_changes();
            report.effects.add(if is_replaced && self.applies { Effects::default() } else { effects });
            // A guest with state must see again all the events that it saw in the first reading.
            originals.extend((is_replaced || has_state).then_some((original, is_replaced)));
        }
        let old = Vec::from_iter(originals.iter().filter(|(_, is_replaced)| *is_replaced).map(|it| it.0.file.clone()));
        let (old_files, commits) = (old.len() as u64, self.applies && !old.is_empty());
        if commits {
            let draft = Draft::begin(self.rewriter, self.transform.command())?;
            let (new, effects) = self.write(&draft, &originals).context(UNCHANGED)?;
            let new_files = new.len() as u64;
            draft.commit(Changes { old, new, ..changes })?;
            report.new_files += new_files;
            report.effects.add(effects);
        }
        report.old_files += old_files;
        Ok(commits)
    }

    pub fn has_state(&self) -> bool {
        self.transform.chain().describe().iter().any(|guest| !guest.stateless)
    }

    fn survey<'a>(
        &self,
        files: &[File],
        contents: &'a ManifestContents,
    ) -> Result<Vec<Result<(Original<'a>, Effects), LeftAlone>>> {
        let Self { rewriter, transform, .. } = *self;
        rewriter.show_progress("reading", files.iter().map(|file| file.length).sum());
        let (guests, numbers, has_failed) = (transform.chain().start(), AtomicU64::new(0), AtomicBool::new(false));
        let survey = |file: &File| {
            let (path, mut effects) = (file.path.as_str(), Effects::default());
            let rows = contents.file(path).into_iter().flat_map(FileEntry::traced_rows);
            if let Some(reason) = rows.into_iter().find_map(|rows| transform.obstacle(&rows.run.lineage)) {
                return Ok(Err(LeftAlone { file: path.to_owned(), reason }));
            }
            let found = rewriter.survey(file, contents, |kind, piece| {
                let number = SequenceNumber(numbers.fetch_add(1, Ordering::Relaxed));
                transform.apply(&guests, number, Input { path, kind, piece }).map(|(_, more)| effects.add(more))
            })?;
            Ok(found.and_then(Original::with_one_record_each).map(|original| (original, effects)))
        };
        let survey = |file| match has_failed.load(Ordering::Relaxed) {
            true => Err(Cancelled.into()),
            false => survey(file).inspect_err(|_| {
                has_failed.store(true, Ordering::Relaxed);
                guests.cancel();
            }),
        };
        let mut surveyed: Vec<Result<_>> =
            if self.has_state() { in_parallel_on(1, files, survey) } else { in_parallel(files, survey) };
        // The first failure cancels the other files, so it is sorted ahead of the cancellations.
        surveyed.sort_by_key(|found| found.as_ref().is_err_and(|error| error.is::<Cancelled>()));
        surveyed.into_iter().collect()
    }

    /// Each original comes with whether it is replaced.
    fn write<'a>(&self, draft: &'a Draft, originals: &'a [(Original<'a>, bool)]) -> Result<(Vec<FileEntry>, Effects)> {
        let Self { rewriter, transform, .. } = *self;
        rewriter.show_progress("writing", originals.iter().map(|(original, _)| original.file.length).sum());
        let (guests, mut outputs, mut effects) = (transform.chain().start(), Outputs::new(draft), Effects::default());
        let read = |send: &mut dyn FnMut(_) -> Result<()>| {
            originals.iter().try_for_each(|(original, is_replaced)| {
                let mut runs = Vec::<(Arc<LineageRun>, Arc<LineageRun>)>::new();
                rewriter.read_again(original, |piece| {
                    if !runs.iter().any(|(old, _)| Arc::ptr_eq(old, &piece.run)) {
                        let lineage = transform.lineage_after(&piece.run.lineage);
                        runs.push((piece.run.clone(), LineageRun { lineage, ..LineageRun::clone(&piece.run) }.into()));
                    }
                    let run = runs.iter().find(|(old, _)| Arc::ptr_eq(old, &piece.run)).filter(|_| *is_replaced);
                    let trace =
                        run.map(|(_, run)| Trace { run: run.clone(), epoch: piece.epoch, original: Some(original) });
                    send((original, piece, trace))
                })
            })
        };
        let work = |number, (original, piece, trace): (&'a Original<'a>, Piece, Option<Trace<'a>>)| {
            let input = Input { path: &original.file.path, kind: &original.kind, piece };
            Ok((original, trace, transform.apply(&guests, number, input)?))
        };
        let write = |(original, trace, (parts, more)): (_, Option<Trace<'a>>, Transformed)| {
            let Some(trace) = trace else { return Ok(()) };
            effects.add(more);
            parts
                .into_iter()
                .try_for_each(|(partition, records)| outputs.add_like(original, &partition, records, &trace))
        };
        pipeline::run(read, || work, write, || guests.cancel())?;
        Ok((outputs.finish(&transform.placers())?, effects))
    }
}

//! Reads the dead letters that are committed, whether or not their files are published yet.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{EXTENSION, Folders, Letter};
use crate::ledger::{Position, Snapshot};
use crate::store::{Kind, Location, Stores};

/// The ledger treats the dead letters as a source, with a partition for each file. No real source has a space in its
/// name.
pub const LEDGER_KEY: &str = "dead letters";

/// Which letters a command is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The ids of the letters. An empty set selects all letters.
    pub ids: BTreeSet<String>,
    /// The component that refused the events, such as `k1` or `r1.i1`, or just `i1`.
    pub refused_by: Option<String>,
}

impl Selection {
    pub fn has(&self, letter: &Letter) -> bool {
        let is_refuser = |name: &String| *name == letter.refused_by || letter.refused_by.ends_with(&format!(".{name}"));
        (self.ids.is_empty() || self.ids.contains(&letter.id)) && self.refused_by.as_ref().is_none_or(is_refuser)
    }
}

/// The lines of one file that have been replayed. The ledger stores them as ranges: `[[first, last], …]`.
#[derive(Clone, Default)]
pub struct Replayed(pub BTreeSet<u64>);

impl Replayed {
    pub fn recorded(snapshot: &Snapshot, stem: &str) -> Result<Self> {
        let Some(partition) = snapshot.partitions(LEDGER_KEY).get(stem) else { return Ok(Self::default()) };
        let runs = Vec::<(u64, u64)>::deserialize(&*partition.position)?;
        Ok(Self(runs.into_iter().flat_map(|(first, last)| first..=last).collect()))
    }

    pub fn to_record(&self) -> Position {
        let lines: Vec<u64> = self.0.iter().copied().collect();
        let runs = lines.chunk_by(|one, next| one + 1 == *next).map(|run| vec![run[0], run[run.len() - 1]]);
        Arc::new(runs.collect())
    }
}

/// A flow's files of dead letters, as they were at one moment.
pub struct DeadLetterStore {
    pub(super) stores: Stores,
    pub folders: Folders,
    pub snapshot: Arc<Snapshot>,
    /// The files' names without their extension, oldest first.
    pub stems: BTreeSet<String>,
}

impl DeadLetterStore {
    /// The snapshot is read before the folders are listed, so a file that is published meanwhile is in one or the
    /// other.
    pub fn open(stores: &Stores, folders: Folders, snapshot: Arc<Snapshot>) -> Result<Self> {
        let mut names = Vec::new();
        for folder in folders.all() {
            names.extend(stores.of(folder).list(folder)?);
            names.extend(snapshot.unpublished_in(folder).map(str::to_owned));
        }
        let stems = names.iter().filter_map(|name| name.strip_suffix(EXTENSION)).map(str::to_owned).collect();
        Ok(Self { stores: stores.clone(), folders, snapshot, stems })
    }

    /// Calls `visit` with each letter and its line's number. A damaged letter is reported and passed over. Returns the
    /// numbers of the lines that are not blank, if no more can come.
    pub fn read(&self, stem: &str, mut visit: impl FnMut(u64, Letter) -> Result<()>) -> Result<Option<BTreeSet<u64>>> {
        let (places, lengths): (Vec<_>, Vec<_>) =
            self.folders.all().map(|folder| self.snapshot.whereabouts(&path(folder, stem))).unzip();
        let committed = lengths.into_iter().flatten().next();
        let mut opened = places.iter().flatten().map(|place| (place, self.stores.of(place).read(place)));
        let Some((path, file)) = opened.find(|(_, file)| !file.as_ref().is_err_and(|it| it.kind == Kind::NotFound))
        else {
            return Ok(None);
        };
        let mut numbers = BTreeSet::new();
        let lines = BufReader::with_capacity(1 << 20, file?.take(committed.unwrap_or(u64::MAX))).split(b'\n');
        for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(Vec::is_empty)) {
            numbers.insert(number);
            match Letter::decode(&line.with_context(|| format!("cannot read {path}"))?) {
                Ok(letter) => visit(number, letter)?,
                Err(error) => {
                    tracing::error!("{path}:{number}: this dead letter is damaged, and is passed over: {error}")
                }
            }
        }
        Ok((committed.is_none() && self.is_settled(stem)?).then_some(numbers))
    }

    /// Calls `visit` with each selected letter that has not been replayed.
    pub fn each_waiting(&self, selection: &Selection, mut visit: impl FnMut(Letter) -> Result<()>) -> Result<()> {
        for stem in &self.stems {
            let replayed = Replayed::recorded(&self.snapshot, stem)?;
            let is_waiting = |number, letter: &Letter| !replayed.0.contains(&number) && selection.has(letter);
            self.read(stem, |number, letter| if is_waiting(number, &letter) { visit(letter) } else { Ok(()) })?;
        }
        Ok(())
    }

    pub fn remove(&self, stem: &str) -> Result<()> {
        let path = path(&self.folders.current, stem);
        Ok(self.stores.of(&path).remove(&path)?)
    }

    /// Whether the file is in the current folder, and no former folder has a copy that could bring it back.
    fn is_settled(&self, stem: &str) -> Result<bool> {
        for folder in self.folders.all() {
            if self.stores.of(folder).exists(&path(folder, stem))? != (*folder == self.folders.current) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn path(folder: &Location, stem: &str) -> Location {
    folder.join(&format!("{stem}{EXTENSION}"))
}

//! Removes or changes published dead letters, for the commands that repair a table.
//!
//! A letter that is removed leaves a blank line, because the ledger knows the replayed letters by their lines' numbers.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use weir_core::event::DeadLetter;
use weir_core::ids::random_name;

use super::reader::path;
use super::{DeadLetterStore, Letter};
use crate::store::{Access, Kind, Location, OpenFile};

const WRITE_BYTES: usize = 1 << 20;

/// What becomes of a letter.
pub enum Edit {
    Keep,
    Remove,
    Replace(Box<Letter>),
}

/// A private file of letters that is being written, under a name that no reader takes for letters.
pub struct LetterDraft {
    file: Box<dyn OpenFile>,
    stem: String,
    lines: u64,
    unwritten: Vec<u8>,
}

impl LetterDraft {
    pub fn add(&mut self, letter: &DeadLetter) -> Result<()> {
        self.add_line(Letter::new(format!("{}-{}", self.stem, self.lines + 1), letter).encode().trim_end().as_bytes())
    }

    pub fn close(mut self) -> Result<()> {
        self.file.write(self.unwritten.into())?;
        Ok(self.file.close()?)
    }

    fn add_line(&mut self, line: &[u8]) -> Result<()> {
        self.lines += 1;
        self.unwritten.extend([line, b"\n"].concat());
        if self.unwritten.len() >= WRITE_BYTES {
            self.file.write(std::mem::take(&mut self.unwritten).into())?;
        }
        Ok(())
    }
}

impl DeadLetterStore {
    /// Begins a file whose letters have the ids of the file `stem`.
    pub fn draft(&self, place: &Location, stem: &str) -> Result<LetterDraft> {
        let store = self.stores.of(place);
        store.make_folder(&place.parent(), Access::Owner)?;
        Ok(LetterDraft {
            file: store.create(place, Access::Owner)?,
            stem: stem.to_owned(),
            lines: 0,
            unwritten: Vec::new(),
        })
    }

    /// The final name of the file `stem`.
    pub fn file(&self, stem: &str) -> Location {
        path(&self.folders.current, stem)
    }

    /// Edits the letters of the published files, including those that have been replayed, and returns how many it has
    /// removed or replaced. `edit` gets a damaged line as its bytes, and may be called twice for a letter.
    pub fn edit(&self, applies: bool, mut edit: impl FnMut(Result<&Letter, &[u8]>) -> Result<Edit>) -> Result<u64> {
        let mut edited = 0;
        for (stem, folder) in self.stems.iter().flat_map(|stem| self.folders.all().map(move |folder| (stem, folder))) {
            let file = path(folder, stem);
            let (changed, left) = self.edit_lines(&file, &mut edit, |_| Ok(()))?;
            edited += changed;
            match (changed > 0 && applies, left) {
                (false, _) => {}
                (true, 0) => self.stores.of(&file).remove(&file)?,
                (true, _) => {
                    let place = folder.join(&format!(".edit-{}", random_name()));
                    let mut draft = self.draft(&place, stem)?;
                    self.edit_lines(&file, &mut edit, |line| draft.add_line(line))?;
                    draft.close()?;
                    // A replay that has finished the file has also made the ledger forget which letters it replayed.
                    let store = self.stores.of(&file);
                    if store.exists(&file)? { store.replace(&place, &file) } else { store.remove(&place) }?;
                }
            }
        }
        Ok(edited)
    }

    /// Removes the drafts that killed commands and agents have left.
    pub fn remove_drafts(&self) -> Result<()> {
        for folder in self.folders.all() {
            let (store, is_draft) =
                (self.stores.of(folder), |name: &String| [".edit-", ".draft-"].iter().any(|it| name.starts_with(it)));
            store.list(folder)?.into_iter().filter(is_draft).try_for_each(|name| store.remove(&folder.join(&name)))?;
        }
        Ok(())
    }

    /// Returns how many letters are changed, and how many are left.
    fn edit_lines(
        &self,
        file: &Location,
        edit: &mut impl FnMut(Result<&Letter, &[u8]>) -> Result<Edit>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(u64, u64)> {
        let reader = match self.stores.of(file).read(file) {
            Err(error) if error.kind == Kind::NotFound => return Ok((0, 0)),
            reader => BufReader::with_capacity(WRITE_BYTES, reader?),
        };
        let (mut changed, mut left) = (0, 0);
        for line in reader.split(b'\n') {
            let line = line.with_context(|| format!("cannot read {file}"))?;
            let outcome =
                if line.is_empty() { Edit::Keep } else { edit(Letter::decode(&line).as_ref().map_err(|_| &line[..]))? };
            changed += u64::from(!matches!(outcome, Edit::Keep));
            left += u64::from(!line.is_empty() && !matches!(outcome, Edit::Remove));
            match outcome {
                Edit::Keep => write(&line),
                Edit::Remove => write(b""),
                Edit::Replace(letter) => write(letter.encode().trim_end().as_bytes()),
            }?;
        }
        Ok((changed, left))
    }
}

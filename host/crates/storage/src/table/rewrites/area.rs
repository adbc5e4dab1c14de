//! A table's `_weir/rewrites`, which holds the head and a folder for each rewrite, under the name of its phase.
//!
//! A rewrite changes phase by a rename of its folder, and only moves forward. Every path that a step uses contains the
//! phase, so a frozen process that wakes late can move nothing. The head is a [`Cell`] that names the only rewrite that
//! may leave staging.
//!
//! A rewrite's name is its id, after a dot if a query could otherwise read the folder. The name may gain that dot at
//! any time. Anyone who can read the table can read a plan, but the events are in the private folders `new` and `old`.

use anyhow::{Result, bail};

use super::plan::Plan;
use crate::store::{Access, Cell, Kind, Location, Store, StoreError, Stores, hidden, unhidden};

const HEAD: &str = "head";
pub const NEW: &str = "new";
pub const OLD: &str = "old";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The new files are being written. The table is as it was.
    Staging,
    /// The originals are moving out.
    Leaving,
    /// An original could not be moved, so the others are moving back.
    Returning,
    /// All the originals are out, and the new files are moving in.
    Entering,
    /// The rewrite is done, and its folder holds the originals.
    Done,
    Trash,
}

impl Phase {
    /// The phases in the order in which a rewrite passes them, so that a search in this order cannot miss a rewrite.
    const ALL: [Self; 6] = [Self::Staging, Self::Leaving, Self::Returning, Self::Entering, Self::Done, Self::Trash];

    fn name(self) -> &'static str {
        match self {
            Self::Staging => "staging",
            Self::Leaving => "leaving",
            Self::Returning => "returning",
            Self::Entering => "entering",
            Self::Done => "done",
            Self::Trash => "trash",
        }
    }
}

/// A rewrite that has a plan.
pub struct Recorded {
    pub id: String,
    /// The rewrite's folder. The originals are under its `old/`, by their paths in the table.
    pub folder: Location,
    pub plan: Plan,
}

#[derive(Clone)]
pub struct RewriteArea {
    pub stores: Stores,
    pub root: Location,
}

impl RewriteArea {
    pub fn of(stores: &Stores, root: &Location) -> Self {
        Self { stores: stores.clone(), root: root.clone() }
    }

    /// The rewrites that have begun to change the table, and have not ended. There is at most one at a time.
    pub fn unfinished(&self) -> Result<Vec<Recorded>> {
        self.recorded(&[Phase::Leaving, Phase::Returning, Phase::Entering])
    }

    /// Whether the rewrite has begun, and has neither ended nor been discarded.
    pub fn is_under_way(&self, id: &str) -> Result<bool> {
        for phase in [Phase::Staging, Phase::Leaving, Phase::Returning, Phase::Entering] {
            if self.ids(phase)?.iter().any(|name| unhidden(name) == id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The finished rewrites whose originals are still kept, oldest first.
    pub fn done(&self) -> Result<Vec<Recorded>> {
        let mut done = self.recorded(&[Phase::Done])?;
        done.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(done)
    }

    pub fn delete_originals(&self, id: &str) -> Result<()> {
        let store = self.store();
        for name in [unhidden(id), &hidden(id)] {
            // This is checked first, because originals that cannot be removed would stay in the trash unnoticed.
            store.check_writable(&self.folder(Phase::Done, name).join(OLD)).map_err(of_another_user)?;
            self.discard(name, Phase::Done)?;
        }
        Ok(())
    }

    pub fn make_private(&self) -> Result<(), StoreError> {
        let (store, mut outcome) = (self.store(), Ok(()));
        for folder in Phase::ALL.map(|phase| self.path(phase.name())) {
            for rewrite in store.list(&folder)?.iter().map(|name| folder.join(name)) {
                outcome =
                    outcome.and(store.make_private(&rewrite.join(OLD))).and(store.make_private(&rewrite.join(NEW)));
            }
        }
        outcome
    }

    pub fn hide(&self) -> Result<(), StoreError> {
        let mut folders = Phase::ALL.map(Phase::name).into_iter().chain([HEAD]);
        folders.try_for_each(|folder| self.store().hide_contents(&self.path(folder)))
    }

    fn recorded(&self, phases: &[Phase]) -> Result<Vec<Recorded>> {
        let mut found = Vec::new();
        for &phase in phases {
            for name in self.ids(phase)? {
                let (id, folder) = (unhidden(&name).to_owned(), self.folder(phase, &name));
                found.extend(self.plan(phase, &name)?.map(|plan| Recorded { id, folder, plan }));
            }
        }
        Ok(found)
    }

    pub fn store(&self) -> &dyn Store {
        self.stores.of(&self.root)
    }

    fn path(&self, below: &str) -> Location {
        self.root.join("_weir/rewrites").join(below)
    }

    pub fn folder(&self, phase: Phase, id: &str) -> Location {
        self.path(phase.name()).join(id)
    }

    pub fn ids(&self, phase: Phase) -> Result<Vec<String>> {
        let mut ids = self.store().list(&self.path(phase.name()))?;
        ids.sort();
        Ok(ids)
    }

    /// `None` unless the rewrite is in this phase.
    pub fn plan(&self, phase: Phase, id: &str) -> Result<Option<Plan>> {
        let folder = self.folder(phase, id);
        let path = folder.join("plan");
        match self.store().exists(&folder)?.then(|| self.store().read_whole(&path)) {
            None => Ok(None),
            Some(Ok(bytes)) => Plan::decode(&bytes, &path).map(Some),
            Some(Err(error)) if self.store().exists(&folder)? => Err(error.into()),
            Some(Err(_)) => Ok(None),
        }
    }

    /// Moves the rewrite to another phase. False if it was not in the phase `from`.
    pub fn advance(&self, id: &str, from: Phase, to: Phase) -> Result<bool> {
        self.rename_creating_folder(&self.folder(from, id), &self.folder(to, id))
    }

    /// Renames, and creates the target's folder if it is missing. False if the source is not there.
    pub fn rename_creating_folder(&self, from: &Location, to: &Location) -> Result<bool> {
        let store = self.store();
        let moved = store.rename(from, to).or_else(|error| {
            if error.kind != Kind::NotFound || !store.exists(from)? {
                return Err(error);
            }
            store.make_folder(&to.parent(), Access::Everyone)?;
            store.rename(from, to)
        });
        match moved {
            Ok(()) => Ok(true),
            Err(error) if store.exists(from)? => Err(error.into()),
            Err(_) => Ok(false),
        }
    }

    /// Removes a rewrite. Its folder is first renamed into the trash, so that no process finds it half removed.
    pub fn discard(&self, id: &str, phase: Phase) -> Result<()> {
        self.advance(id, phase, Phase::Trash)?;
        Ok(self.store().remove(&self.folder(Phase::Trash, id))?)
    }

    /// The name of the rewrite that may leave staging. `None` until the table's first rewrite is about to commit.
    pub fn head(&self) -> Result<Option<String>> {
        let folder = self.path(HEAD);
        if !self.store().exists(&folder)? {
            return Ok(None);
        }
        if let Some(name) = self.head_cell().read(|names| names.first().filter(|_| names.len() == 1))? {
            return Ok(Some(name));
        }
        bail!("{folder} should hold exactly one file\n  help: remove any that Weir did not put there")
    }

    /// Renames a prepared folder into place, so that of several rewrites exactly one creates the head.
    pub fn make_head(&self, staging: &Location) -> Result<()> {
        let (store, prepared) = (self.store(), staging.join(HEAD));
        let made =
            Cell::at(store, prepared.clone()).create(".none").and_then(|()| store.rename(&prepared, &self.path(HEAD)));
        match made {
            Err(error) if self.head()?.is_none() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Does nothing if the head is no longer `seen`.
    pub fn move_head(&self, seen: &str, id: &str) -> Result<()> {
        Ok(self.head_cell().compare_and_swap(seen, id).map(drop)?)
    }

    fn head_cell(&self) -> Cell<'_> {
        Cell::at(self.store(), self.path(HEAD))
    }
}

pub fn of_another_user(error: StoreError) -> StoreError {
    match error.kind {
        Kind::Forbidden => error.with_help("run this as the user who began that rewrite, or as a superuser"),
        _ => error,
    }
}

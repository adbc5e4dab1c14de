//! Where a flow's dead letters are written, and where earlier dead letters may still be.
//!
//! Files only move from a former folder to the current folder, and keep their names. So the ledger's record of the
//! replayed letters stays valid, and a reader that looks in the former folders first cannot miss a file.

use weir_core::ids::random_name;

use super::EXTENSION;
use crate::ledger::Snapshot;
use crate::publish::copy_into;
use crate::store::{Access, Kind, Location, Result, Stores};

const NAME: &str = "dead-letters";

/// The name of the folder under a table. In a table with no partitions, Impala reads every folder whose name has no
/// dot.
const HIDDEN_NAME: &str = ".dead-letters";

#[derive(Clone, Debug, PartialEq)]
pub struct Folders {
    /// The parent of the current folder, which also holds the staging area for its files.
    pub root: Location,
    pub current: Location,
    pub former: Vec<Location>,
}

impl Folders {
    /// The first of `roots` is the current one.
    pub fn under(roots: &[Location], is_hidden: bool) -> Self {
        let (root, current) = (roots[0].clone(), roots[0].join(if is_hidden { HIDDEN_NAME } else { NAME }));
        let all = roots.iter().flat_map(|root| [NAME, HIDDEN_NAME].map(|name| root.join(name)));
        Self { former: all.filter(|folder| *folder != current).collect(), root, current }
    }

    /// All the folders, in the order in which a reader must look.
    pub fn all(&self) -> impl Iterator<Item = &Location> {
        self.former.iter().chain([&self.current])
    }

    /// Whether the ledger has files that will be published in a former folder.
    pub fn expects_files_in_former(&self, snapshot: &Snapshot) -> bool {
        self.former.iter().any(|folder| snapshot.unpublished_in(folder).next().is_some())
    }

    /// Moves the files of the former folders to the current folder, and returns their number. Other agents may be
    /// moving them at the same time.
    pub fn gather(&self, stores: &Stores) -> Result<u64> {
        let mut moved = 0;
        for folder in &self.former {
            for name in stores.of(folder).list(folder)?.iter().filter(|name| name.ends_with(EXTENSION)) {
                let (from, to) = (folder.join(name), self.current.join(name));
                stores.of(&to).make_folder(&self.current, Access::Owner)?;
                // A rename cannot leave its file system, or an encryption zone.
                if from.site() != to.site() || stores.of(&to).rename(&from, &to).is_err() {
                    move_by_copy(stores, &from, &to)?;
                }
                moved += 1;
            }
        }
        Ok(moved)
    }
}

fn move_by_copy(stores: &Stores, from: &Location, to: &Location) -> Result<()> {
    let (origin, target) = (stores.of(from), stores.of(to));
    let draft = to.parent().join(&format!(".draft-{}", random_name()));
    let copy = || {
        let (source, mut file) = (origin.read(from)?, target.create(&draft, Access::Owner)?);
        copy_into(source, from, &mut *file)?;
        file.close()?;
        // If another agent has moved the file, its letters may since have been replayed and removed.
        if origin.exists(from)? && !target.exists(to)? { target.rename(&draft, to) } else { Ok(()) }
    };
    let copied = copy();
    target.remove(&draft)?;
    match copied {
        Err(error) if error.kind == Kind::NotFound && !origin.exists(from)? => Ok(()),
        Err(error) => Err(error),
        // If the folders are two spellings of one folder, the file is its own copy and must not be removed.
        Ok(()) if is_same_folder(stores, &from.parent(), &to.parent())? => Ok(()),
        Ok(()) => origin.remove(from),
    }
}

fn is_same_folder(stores: &Stores, one: &Location, other: &Location) -> Result<bool> {
    let name = format!(".probe-{}", random_name());
    stores.of(other).create(&other.join(&name), Access::Owner)?.close()?;
    let is_seen = stores.of(one).exists(&one.join(&name));
    stores.of(other).remove(&other.join(&name))?;
    is_seen
}

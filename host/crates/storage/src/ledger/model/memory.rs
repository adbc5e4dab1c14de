//! A file system in memory, with the faults that HDFS and a local disk can show.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;

use super::scheduler::Scheduler;
use crate::store::{Access, Inheritance, Kind, Location, OpenFile, Permissions, Result, Sealed, Store, StoreError};

#[derive(Clone, Copy, PartialEq)]
pub enum Fencing {
    /// As on HDFS: a writer can be stopped, and a file cannot be cut.
    Lease,
    /// As on a local disk: a file can be cut, and a frozen writer cannot be stopped.
    Lock,
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    synced: usize,
    is_held: bool,
}

/// `None` is a folder.
type Node = Option<Arc<Mutex<Contents>>>;

#[derive(Default)]
struct Tree {
    nodes: BTreeMap<String, Node>,
    /// Renames that timed out, and may yet happen.
    late: Vec<(Location, Location)>,
    /// The published files that a reader has taken away, with their text.
    taken: Vec<(String, String)>,
}

pub struct FileSystem {
    pub scheduler: Scheduler,
    fencing: Fencing,
    tree: Mutex<Tree>,
}

impl FileSystem {
    pub fn new(seed: u64, agents: usize, fencing: Fencing) -> Self {
        let tree = Tree { nodes: [("/".to_owned(), None)].into(), ..Tree::default() };
        Self { scheduler: Scheduler::new(seed, agents), fencing, tree: Mutex::new(tree) }
    }

    /// The published files with their text, and the files that should not be there.
    pub fn outcome(&self) -> (Vec<(String, String)>, Vec<String>) {
        let mut tree = self.tree.lock();
        for (from, to) in std::mem::take(&mut tree.late) {
            tree.rename(&from, &to).ok();
        }
        tree.take_published();
        let mut files: Vec<_> =
            tree.nodes.iter().filter(|(_, node)| node.is_some()).map(|(path, _)| path.clone()).collect();
        files.retain(|path| !path.starts_with("/table/_weir/accounts/") && !path.contains("/backup/"));
        for kept in ["/home/ledger/head/", "/home/ledger/snapshots/"] {
            files.iter().position(|path| path.starts_with(kept)).map(|index| files.remove(index));
        }
        (std::mem::take(&mut tree.taken), files)
    }
}

impl Tree {
    fn under(&mut self, path: &Location) -> Vec<(String, Node)> {
        let inside = format!("{path}/");
        self.nodes.extract_if(.., |other, _| other == path.path() || other.starts_with(&inside)).collect()
    }

    fn check_free(&self, path: &Location) -> std::result::Result<(), Kind> {
        match (self.nodes.contains_key(path.parent().path()), self.nodes.contains_key(path.path())) {
            (false, _) => Err(Kind::NotFound),
            (_, true) => Err(Kind::Exists),
            _ => Ok(()),
        }
    }

    fn rename(&mut self, from: &Location, to: &Location) -> std::result::Result<(), Kind> {
        self.nodes.get(from.path()).ok_or(Kind::NotFound)?;
        self.check_free(to)?;
        let moved = self.under(from).into_iter().map(|(path, node)| (path.replacen(from.path(), to.path(), 1), node));
        self.nodes.extend(moved);
        Ok(())
    }

    fn take_published(&mut self) {
        for (path, node) in self.nodes.extract_if(.., |path, _| path.ends_with(".done")) {
            self.taken.push((path, String::from_utf8_lossy(&node.unwrap().lock().bytes).into_owned()));
        }
    }

    fn file(&self, path: &Location) -> std::result::Result<Arc<Mutex<Contents>>, Kind> {
        self.nodes.get(path.path()).cloned().flatten().ok_or(Kind::NotFound)
    }
}

/// One agent's view of the file system. If it has no agent's number, no call fails.
#[derive(Clone)]
pub struct Disk {
    file_system: Arc<FileSystem>,
    agent: Option<usize>,
    /// From a crash until the agent starts again, the agent's calls have no effect.
    pub is_dead: Arc<AtomicBool>,
}

impl Disk {
    pub fn new(file_system: &Arc<FileSystem>, agent: Option<usize>) -> Self {
        Self { file_system: file_system.clone(), agent, is_dead: Arc::default() }
    }

    fn fails_once_in(&self, one_in: u32) -> bool {
        self.agent.is_some() && fastrand::u32(..one_in) == 0
    }

    fn call<T>(&self, path: &Location, work: impl FnOnce(&mut Tree) -> std::result::Result<T, Kind>) -> Result<T> {
        self.agent.inspect(|&agent| self.file_system.scheduler.perhaps_freeze(agent));
        let mut tree = self.file_system.tree.lock();
        if !tree.late.is_empty() && fastrand::u8(..15) == 0 {
            let index = fastrand::usize(..tree.late.len());
            let (from, to) = tree.late.swap_remove(index);
            tree.rename(&from, &to).ok();
        }
        if fastrand::u8(..10) == 0 {
            tree.take_published();
        }
        let is_dead = self.is_dead.fetch_or(self.fails_once_in(150), Ordering::Relaxed);
        let outcome = if is_dead || self.fails_once_in(300) { Err(Kind::Unreachable) } else { work(&mut tree) };
        // The answer can be lost too.
        let outcome = if self.fails_once_in(300) { Err(Kind::Unreachable) } else { outcome };
        outcome.map_err(|kind| StoreError::new(kind, "use", path, format!("{kind:?}")))
    }
}

impl Store for Disk {
    fn create(&self, file: &Location, _: Access) -> Result<Box<dyn OpenFile>> {
        self.call(file, |tree| {
            tree.check_free(file)?;
            let contents = Arc::new(Mutex::new(Contents { is_held: true, ..Contents::default() }));
            tree.nodes.insert(file.to_string(), Some(contents.clone()));
            Ok(Box::new(Handle { disk: self.clone(), path: file.clone(), contents }) as Box<dyn OpenFile>)
        })
    }

    fn read(&self, file: &Location) -> Result<Box<dyn Read>> {
        self.call(file, |tree| Ok(Box::new(Cursor::new(tree.file(file)?.lock().bytes.clone())) as Box<dyn Read>))
    }

    fn exists(&self, path: &Location) -> Result<bool> {
        self.call(path, |tree| Ok(tree.nodes.contains_key(path.path())))
    }

    fn list(&self, folder: &Location) -> Result<Vec<String>> {
        let inside = format!("{folder}/");
        self.call(folder, |tree| {
            let names = tree.nodes.keys().filter_map(|path| path.strip_prefix(&inside));
            Ok(names.filter(|name| !name.contains('/')).map(str::to_owned).collect())
        })
    }

    fn items(&self, _: &Location) -> Result<Vec<crate::store::Item>> {
        unreachable!("a ledger needs only names")
    }

    fn inheritance(&self, _: &Location) -> Result<Inheritance> {
        Ok(Inheritance::default())
    }

    fn permissions(&self, _: &Location) -> Result<Permissions> {
        Ok(Permissions::default())
    }

    fn set_mode(&self, _: &Location, _: u32) -> Result<()> {
        Ok(())
    }

    fn copy_permissions(&self, _: &Location, _: &Location) -> Result<()> {
        Ok(())
    }

    fn make_folder(&self, folder: &Location, _: Access) -> Result<()> {
        self.call(folder, |tree| {
            let ancestors = std::iter::successors(Some(folder.clone()), |it| (it.path() != "/").then(|| it.parent()));
            tree.nodes.extend(ancestors.map(|path| (path.to_string(), None)));
            Ok(())
        })
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        self.call(to, |tree| {
            if self.fails_once_in(15) {
                tree.late.push((from.clone(), to.clone()));
                return Err(Kind::Unreachable);
            }
            tree.rename(from, to)
        })
    }

    fn replace(&self, from: &Location, to: &Location) -> Result<()> {
        self.call(to, |tree| {
            tree.nodes.get(from.path()).ok_or(Kind::NotFound)?;
            tree.under(to);
            tree.rename(from, to)
        })
    }

    fn touch(&self, _: &Location) -> Result<()> {
        Ok(())
    }

    fn remove(&self, path: &Location) -> Result<()> {
        self.call(path, |tree| Ok(tree.under(path))).map(drop)
    }

    fn seal(&self, file: &Location, length: u64) -> Result<Sealed> {
        self.call(file, |tree| {
            let contents = tree.file(file)?;
            let mut contents = contents.lock();
            let kept = match self.file_system.fencing {
                Fencing::Lock if contents.is_held => return Ok(Sealed::Held(contents.bytes.len() as u64)),
                Fencing::Lock => contents.bytes.len().min(length as usize),
                // Any part of what was not synced may have reached the DataNodes.
                Fencing::Lease => fastrand::usize(contents.synced..=contents.bytes.len()),
            };
            contents.bytes.truncate(kept);
            (contents.synced, contents.is_held) = (kept, false);
            Ok(Sealed::Final(kept as u64))
        })
    }
}

struct Handle {
    disk: Disk,
    path: Location,
    contents: Arc<Mutex<Contents>>,
}

impl Handle {
    fn change(&self, change: impl FnOnce(&mut Contents)) -> Result<()> {
        self.disk.call(&self.path, |_| {
            let mut contents = self.contents.lock();
            contents.is_held.then(|| change(&mut contents)).ok_or(Kind::Other)
        })
    }
}

impl OpenFile for Handle {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.change(|contents| contents.bytes.extend_from_slice(&bytes))
    }

    fn sync(&mut self) -> Result<()> {
        self.change(|contents| contents.synced = contents.bytes.len())
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.sync()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.contents.lock().is_held = false;
    }
}

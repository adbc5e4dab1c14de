//! One interface over HDFS and the local file system.
//!
//! Calls block, and each call to HDFS has a deadline. A call that fails may still take effect later. The effect of a
//! call that has succeeded survives a power cut, except for writes that have not been synced.

mod cell;
mod error;
mod hdfs;
mod hidden;
mod inheritance;
mod local;
mod local_acl;
mod location;
pub mod lock;
mod parallel;
mod permissions;
mod relative;
mod whole;

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use cell::Cell;
pub use error::{Kind, Result, StoreError};
pub(crate) use hdfs::with_host;
pub use hdfs::{HadoopConf, Hdfs, HdfsOptions, Login};
pub use hidden::{hidden, unhidden};
pub use inheritance::Inheritance;
pub use local::Local;
pub use location::Location;
#[cfg(test)]
pub use parallel::work_serially;
pub use parallel::{in_parallel, in_parallel_on};
pub use permissions::Permissions;
pub use relative::{folder_of, name_of, path_in};

/// Who may read a new file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Everyone,
    Owner,
}

impl Access {
    /// The mode of a new folder, before the umask or the parent's default ACL narrows it.
    fn folder_mode(self) -> u32 {
        if self == Self::Owner { 0o700 } else { 0o777 }
    }

    fn file_mode(self) -> u32 {
        self.folder_mode() & 0o666
    }
}

/// A file's state after [`Store::seal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sealed {
    /// The file has this length, and can no longer grow.
    Final(u64),
    /// The file has this length, but a frozen writer still holds the file and could append to it.
    Held(u64),
}

/// A file's modification time and length, which show whether the file has been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    modified: u64,
    length: u64,
}

/// A file or folder in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub name: String,
    /// The file's length, or `None` for a folder. On HDFS, the length of an open file may lag.
    pub length: Option<u64>,
}

pub trait Store: Send + Sync {
    /// Creates a file. Fails if the file exists, or if its folder does not.
    fn create(&self, file: &Location, access: Access) -> Result<Box<dyn OpenFile>>;

    /// Creates a file that inherits its group and ACL from `template`, which is a folder beside the file.
    fn create_through(&self, template: &Location, file: &Location) -> Result<Box<dyn OpenFile>> {
        let first = template.join(file.name());
        let created = self.create(&first, Access::Everyone)?;
        self.rename(&first, file).map(|()| created)
    }

    fn read(&self, file: &Location) -> Result<Box<dyn Read>>;

    fn exists(&self, path: &Location) -> Result<bool>;

    /// Lists the names in a folder. A missing folder is listed as empty.
    fn list(&self, folder: &Location) -> Result<Vec<String>>;

    /// Like [`Self::list`], but with each file's length. On HDFS this costs no extra call.
    fn items(&self, folder: &Location) -> Result<Vec<Item>>;

    /// Makes a folder and its parents. The folder may exist already.
    fn make_folder(&self, folder: &Location, access: Access) -> Result<()>;

    /// Fails if the folder could not be made or written to, as far as the store can tell without writing.
    fn check_writable(&self, _folder: &Location) -> Result<()> {
        Ok(())
    }

    /// What new files inherit from the folder. Fails with `NotFound` if the path is not a folder.
    fn inheritance(&self, folder: &Location) -> Result<Inheritance>;

    fn permissions(&self, path: &Location) -> Result<Permissions>;

    fn set_mode(&self, path: &Location, mode: u32) -> Result<()>;

    /// Copies a file's group, mode and ACL to another file, and also the owner if this user may change owners.
    fn copy_permissions(&self, from: &Location, to: &Location) -> Result<()>;

    /// Renames atomically, and fails if the target exists. A missing source and a missing target folder are both
    /// `NotFound`.
    fn rename(&self, from: &Location, to: &Location) -> Result<()>;

    /// Like [`Self::rename`], but replaces a file at the target.
    fn replace(&self, from: &Location, to: &Location) -> Result<()>;

    /// Sets a file's modification time to now.
    fn touch(&self, file: &Location) -> Result<()>;

    /// Removes a file, or a folder with all its contents. A missing path is not an error.
    fn remove(&self, path: &Location) -> Result<()>;

    /// Removes a folder if it is empty. The store may leave it there.
    fn remove_if_empty(&self, _folder: &Location) {}

    /// Takes a file away from a dead or frozen writer, and truncates the file to `length` if the store can.
    fn seal(&self, file: &Location, length: u64) -> Result<Sealed>;
}

/// A file that is being written. The handle survives a rename of the file, and must not be used after an error.
pub trait OpenFile: Send {
    fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// How many more bytes the file should take, if the store wants the file closed early.
    fn room(&self) -> Option<u64> {
        None
    }

    /// Makes every byte written so far durable, and visible to readers.
    fn sync(&mut self) -> Result<()>;

    /// Syncs and closes the file.
    fn close(self: Box<Self>) -> Result<()>;
}

/// Picks the store for a location.
#[derive(Clone)]
pub struct Stores {
    pub local: Arc<dyn Store>,
    pub hdfs: Arc<dyn Store>,
}

impl Stores {
    pub fn new(hdfs: Hdfs) -> Self {
        Self { local: Arc::new(Local), hdfs: Arc::new(hdfs) }
    }

    pub fn of(&self, location: &Location) -> &dyn Store {
        if location.is_local() { &*self.local } else { &*self.hdfs }
    }
}

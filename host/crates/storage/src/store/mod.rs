//! One interface over HDFS and the local file system.
//!
//! Calls block, and each one to HDFS has a deadline. A call that fails may still take effect later.
//! What a call has done when it returns survives a power cut, except for writes that are not synced.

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

pub use error::{Kind, Result, StoreError};
pub use hdfs::{HadoopConf, Hdfs, HdfsOptions, Login};
pub use hidden::{hidden, unhidden};
pub use inheritance::Inheritance;
pub use local::Local;
pub use location::Location;
pub use parallel::in_parallel;
#[cfg(test)]
pub use parallel::work_serially;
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
    /// The umask, or the folder's default ACL, narrows it.
    fn folder_mode(self) -> u32 {
        if self == Self::Owner { 0o700 } else { 0o777 }
    }

    fn file_mode(self) -> u32 {
        self.folder_mode() & 0o666
    }
}

/// A file after its writer has been stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sealed {
    /// It has this length for good.
    Final(u64),
    /// It has this length, but a frozen writer could still add to it.
    Held(u64),
}

/// Differs whenever a file has been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    modified: u64,
    length: u64,
}

/// Something in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub name: String,
    /// `None` for a folder. On HDFS, that of an open file may lag.
    pub length: Option<u64>,
}

pub trait Store: Send + Sync {
    /// Fails if the file exists, or its folder does not.
    fn create(&self, file: &Location, access: Access) -> Result<Box<dyn OpenFile>>;

    /// Creates a file that inherits its group and ACL from `template`, which is a folder beside it.
    fn create_through(&self, template: &Location, file: &Location) -> Result<Box<dyn OpenFile>> {
        let first = template.join(file.name());
        let created = self.create(&first, Access::Everyone)?;
        self.rename(&first, file).map(|()| created)
    }

    fn read(&self, file: &Location) -> Result<Box<dyn Read>>;

    fn exists(&self, path: &Location) -> Result<bool>;

    /// The names in a folder. A missing folder has none.
    fn list(&self, folder: &Location) -> Result<Vec<String>>;

    /// Likewise, with what each name is. On HDFS it costs no more.
    fn items(&self, folder: &Location) -> Result<Vec<Item>>;

    /// Also makes its parents. It may exist already.
    fn make_folder(&self, folder: &Location, access: Access) -> Result<()>;

    /// Fails if the folder could not be made or added to, as far as the store can tell without writing.
    fn check_writable(&self, _folder: &Location) -> Result<()> {
        Ok(())
    }

    /// `NotFound` unless it is a folder.
    fn inheritance(&self, folder: &Location) -> Result<Inheritance>;

    fn permissions(&self, path: &Location) -> Result<Permissions>;

    fn set_mode(&self, path: &Location, mode: u32) -> Result<()>;

    /// Gives a file the group, the mode and the ACL of another, and its owner if this user may.
    fn copy_permissions(&self, from: &Location, to: &Location) -> Result<()>;

    /// Atomic. Fails if the target exists. A missing source and a missing target folder are both `NotFound`.
    fn rename(&self, from: &Location, to: &Location) -> Result<()>;

    /// Like a rename, but it takes the place of a file that is there.
    fn replace(&self, from: &Location, to: &Location) -> Result<()>;

    /// Sets the time of a file's last change to now.
    fn touch(&self, file: &Location) -> Result<()>;

    /// Removes a file, or a folder with all that it holds. It may be gone already.
    fn remove(&self, path: &Location) -> Result<()>;

    /// Takes a file away from a dead or frozen writer, and cuts it down to `length` if the store can.
    fn seal(&self, file: &Location, length: u64) -> Result<Sealed>;
}

/// A file being written. It survives a rename, and must not be used after an error.
pub trait OpenFile: Send {
    fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// How many more bytes it should be given, if the store has a reason to want it closed early.
    fn room(&self) -> Option<u64> {
        None
    }

    /// Makes all that was written durable, and visible to readers.
    fn sync(&mut self) -> Result<()>;

    /// Syncs too.
    fn close(self: Box<Self>) -> Result<()>;
}

/// The store for any location.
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

//! Keeps a position from being more durable than the bytes before it.
//!
//! Loggers leave their lines in the page cache. If a power cut took lines that the ledger counts as read, the file
//! would no longer be the one that the ledger knows.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use weir_storage::store::in_parallel;

/// With more files than this, syncing their whole file systems is quicker than syncing each file.
const MANY: usize = 256;

/// The files that a checkpoint must sync before it commits, each with its inode.
#[derive(Default)]
pub struct Unsynced(BTreeSet<(PathBuf, u64)>);

impl Unsynced {
    pub fn add(&mut self, path: &Path, inode: u64) {
        self.0.insert((path.to_owned(), inode));
    }

    /// Syncs the files. A failure is only a warning, because one file must not keep all the others from being
    /// delivered.
    pub fn sync(self, source: &str) {
        let is_missed = |(path, inode): &&(PathBuf, u64)| sync_file(path, *inode).is_err();
        let missed = match self.0.len() {
            ..=MANY => in_parallel(&self.0, |file| Some(file).filter(is_missed)).into_iter().flatten().collect(),
            _ => Vec::from_iter(&self.0),
        };
        let mut devices = BTreeSet::new();
        for folder in BTreeSet::from_iter(missed.iter().filter_map(|(path, _)| path.parent())) {
            let synced = File::open(folder).and_then(|folder| match devices.insert(folder.metadata()?.dev()) {
                true => Ok(rustix::fs::syncfs(&folder)?),
                false => Ok(()),
            });
            if let Some(error) = synced.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
                tracing::warn!(
                    "{source}: cannot sync the files in {folder:?}, so a power cut may repeat them: {error}"
                );
            }
        }
    }
}

/// Fails if the file has been renamed since it was read.
fn sync_file(path: &Path, inode: u64) -> Result<(), Errno> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    if rustix::fs::fstat(&file)?.st_ino != inode {
        return Err(Errno::NOENT);
    }
    match rustix::fs::fdatasync(&file) {
        // Such a file system has nothing to sync.
        Err(Errno::INVAL | Errno::ROFS | Errno::NOTSUP) => Ok(()),
        outcome => outcome,
    }
}

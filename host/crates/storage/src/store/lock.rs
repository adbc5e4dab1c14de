//! Keeps two agents from using the same state folder.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};

use super::{Access, Local, Location, Store};

/// Whether a running agent holds the folder's lock.
pub fn is_taken(folder: &Path) -> bool {
    File::open(folder.join("lock")).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Makes the folder, private to this user, and locks it until the returned file is dropped or the process dies.
pub fn take(folder: &Path, what: &str, help: &str) -> anyhow::Result<File> {
    Local.make_folder(&Location::local(folder), Access::Owner)?;
    let path = folder.join("lock");
    let failed = || format!("cannot lock {path:?}");
    let mut file = File::options().write(true).create(true).truncate(false).open(&path).with_context(failed)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            let holder = fs::read_to_string(&path).ok().and_then(|text| text.trim().parse::<u32>().ok());
            let holder = holder.map(|id| format!(" (process {id})")).unwrap_or_default();
            bail!("another agent{holder} is already running with {what}\n  help: {help}")
        }
        locked => locked.with_context(failed)?,
    }
    // The process id serves only the message above, so a full disk must not stop the agent here.
    file.set_len(0).and_then(|()| write!(file, "{}", std::process::id())).ok();
    Ok(file)
}

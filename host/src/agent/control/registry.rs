//! Lets commands find a user's running agents, wherever their state folders are. Each agent puts a link to its state
//! folder in one well-known folder.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

const FOLDER: &str = "running";

/// An agent's link, which is removed on drop. A link that a crash leaves behind is harmless, since its socket does not
/// answer.
pub struct Registration(PathBuf);

impl Registration {
    /// Registers the state folder `state`. `base` is the folder for the state of all this user's agents.
    pub fn new(base: &Path, state: &Path) -> io::Result<Self> {
        let folder = base.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let link = folder.join(&weir_wasm::sandbox::digest(state.as_os_str().as_bytes())[..16]);
        for old in links(base).filter(|old| *old == link || !old.exists()) {
            fs::remove_file(old).ok();
        }
        symlink(state, &link)?;
        Ok(Self(link))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

/// The state folders of the agents that may be running.
pub fn registered(base: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = links(base).filter_map(|link| link.canonicalize().ok()).collect();
    folders.sort();
    folders.dedup();
    folders
}

fn links(base: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(base.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path())
}

//! Reads and writes the journals, the saved chains and the module cache in an agent's state folder.
//!
//! The cache holds each module that a journal or a chain names, under the module's digest.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use weir_core::event::Guest;

use super::journal::{Journal, PURGED, SavedGuest};
use super::module_file::ModuleFile;
use super::saved_chain::SavedChain;
use super::stored::Stored;
use crate::sandbox::digest;

pub struct StateFolder {
    journals: PathBuf,
    chains: PathBuf,
    modules: PathBuf,
    /// Without this lock, one interceptor's clean-up could remove a module that another is about to name.
    writing: Mutex<()>,
}

impl StateFolder {
    pub fn in_folder(state: &Path) -> Self {
        let [journals, chains, modules] = ["swaps", "chains", "modules"].map(|name| state.join(name));
        Self { journals, chains, modules, writing: Mutex::default() }
    }

    pub fn journal(&self, interceptor: &str) -> Journal {
        read(&self.journals, interceptor).unwrap_or_default()
    }

    pub fn chain(&self, source: &str) -> Option<SavedChain> {
        read(&self.chains, source)
    }

    /// Reads a module from the cache. `None` if the module is gone or damaged.
    pub fn module(&self, saved_guest: &SavedGuest) -> Option<ModuleFile> {
        let bytes = fs::read(self.module_path(&saved_guest.digest)).ok()?;
        Some(ModuleFile::new(saved_guest.module.clone(), bytes.into())).filter(|file| file.digest == saved_guest.digest)
    }

    /// Saves a journal. `module` is a module that the journal names and that may not be cached yet.
    pub fn save(&self, interceptor: &str, journal: &Journal, module: Option<&ModuleFile>) -> Result<()> {
        let _writing = self.writing.lock();
        module.map(|module| write(&self.module_path(&module.digest), &module.bytes)).transpose()?;
        write(&path_in(&self.journals, interceptor), &journal.encode()?)?;
        self.remove_unused_modules();
        Ok(())
    }

    /// The modules that `chain` names must already have been saved with their journals.
    pub fn save_chain(&self, source: &str, chain: &SavedChain) -> Result<()> {
        let _writing = self.writing.lock();
        write(&path_in(&self.chains, source), &chain.encode()?)?;
        self.remove_unused_modules();
        Ok(())
    }

    pub fn forget(&self, interceptor: &str) {
        let _writing = self.writing.lock();
        fs::remove_file(path_in(&self.journals, interceptor)).ok();
        self.remove_unused_modules();
    }

    /// Removes the modules that no journal or chain names. Errors are ignored, since an unused module only takes space.
    fn remove_unused_modules(&self) {
        let files = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let read_all = |folder| files(folder).map(fs::read).collect::<Result<Vec<_>, _>>();
        let (Ok(journals), Ok(chains)) = (read_all(&self.journals), read_all(&self.chains)) else { return };
        let journals = journals.iter().flat_map(|bytes| Journal::decode(bytes));
        let named = journals.flat_map(|journal| [journal.live, journal.earlier]).flatten();
        let chains = chains.iter().flat_map(|bytes| SavedChain::decode(bytes));
        let named = named.chain(chains.flat_map(|chain| chain.interceptors).map(|interceptor| interceptor.guest));
        let needed: BTreeSet<_> = named.map(|saved_guest| self.module_path(&saved_guest.digest)).collect();
        for unneeded in files(&self.modules).filter(|path| !needed.contains(path)) {
            fs::remove_file(unneeded).ok();
        }
    }

    fn module_path(&self, digest: &str) -> PathBuf {
        self.modules.join(format!("{digest}.wasm"))
    }
}

/// Makes the agent's next start accept its configured interceptors without a start check, as a first start does.
pub fn forget_saved_chains(state: &Path) -> Result<()> {
    let folder = StateFolder::in_folder(state).chains;
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {folder:?}")),
    }
}

/// Takes the settings of these salted guests out of an agent's state folder, and all reasons for refusals. A journal or
/// a chain that has such a guest live is removed, so the next start runs what is configured without a start check.
pub fn purge_saved_swaps(state: &Path, guests: &[Guest]) -> Result<()> {
    let StateFolder { journals, chains, .. } = StateFolder::in_folder(state);
    purge(&journals, |mut journal: Journal| {
        journal.forget(guests);
        Some(journal).filter(|journal| journal.live.as_ref().is_none_or(|live| !live.is_among(guests)))
    })?;
    purge(&chains, |mut chain: SavedChain| {
        chain.refused.iter_mut().for_each(|refused| PURGED.clone_into(&mut refused.reason));
        Some(chain).filter(|chain| chain.interceptors.iter().all(|it| !it.guest.is_among(guests)))
    })
}

fn purge<T: Stored>(folder: &Path, keep: impl Fn(T) -> Option<T>) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        let bytes = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
        match T::decode(&bytes).ok().and_then(&keep) {
            Some(kept) => write(&path, &kept.encode()?)?,
            None => fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))?,
        }
    }
    Ok(())
}

/// The name of an interceptor or a source may hold any character, so it cannot be the file's name as it is.
fn path_in(folder: &Path, name: &str) -> PathBuf {
    let plain: String = name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    folder.join(format!("{plain}-{:.12}", digest(name.as_bytes())))
}

/// Returns `None` if there is no such file. A file that cannot be read gives a warning and `None`.
fn read<T: Stored>(folder: &Path, name: &str) -> Option<T> {
    let path = path_in(folder, name);
    let content = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        read => read.map_err(Into::into).and_then(|bytes| T::decode(&bytes)),
    };
    content
        .inspect_err(|error| tracing::warn!("{name}: earlier swaps are forgotten: cannot read {path:?}: {error}"))
        .ok()
}

/// Writes atomically and durably. Only this user can read the file, because settings may be secret.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("new"));
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {path:?}"))
}

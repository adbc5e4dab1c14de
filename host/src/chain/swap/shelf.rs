//! The journals in an agent's state folder, and the modules that they name, each under its digest.
//!
//! A module is on disk before a journal names it. Losing either loses no event: the configuration's module runs.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::journal::{Journal, Kept};
use crate::chain::origin::ModuleFile;
use crate::sandbox::digest;

pub struct Shelf {
    journals: PathBuf,
    modules: PathBuf,
    /// Or one interceptor's tidying would take the module that another is about to name.
    writing: Mutex<()>,
}

impl Shelf {
    pub fn in_folder(state: &Path) -> Self {
        Self { journals: state.join("swaps"), modules: state.join("modules"), writing: Mutex::default() }
    }

    pub fn journal(&self, interceptor: &str) -> Journal {
        let path = self.journal_path(interceptor);
        let journal = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Journal::default(),
            read => read.map_err(Into::into).and_then(|bytes| Journal::decode(&bytes)),
        };
        let warn =
            |error: &_| tracing::warn!("{interceptor}: earlier swaps are forgotten: cannot read {path:?}: {error}");
        journal.inspect_err(warn).unwrap_or_default()
    }

    /// `None` if it is gone or damaged.
    pub fn module(&self, kept: &Kept) -> Option<ModuleFile> {
        let bytes = fs::read(self.module_path(&kept.digest)).ok()?;
        Some(ModuleFile::new(kept.module.clone(), bytes.into())).filter(|file| file.digest == kept.digest)
    }

    /// `module` is one that the journal names, and that may not be here yet.
    pub fn save(&self, interceptor: &str, journal: &Journal, module: Option<&ModuleFile>) -> Result<()> {
        let _writing = self.writing.lock();
        module.map(|module| write(&self.module_path(&module.digest), &module.bytes)).transpose()?;
        write(&self.journal_path(interceptor), &journal.encode()?)?;
        self.tidy();
        Ok(())
    }

    pub fn forget(&self, interceptor: &str) {
        let _writing = self.writing.lock();
        fs::remove_file(self.journal_path(interceptor)).ok();
        self.tidy();
    }

    /// Removes the modules that no journal names. What it cannot remove only takes space.
    fn tidy(&self) {
        let files = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let Ok(journals) = files(&self.journals).map(fs::read).collect::<Result<Vec<_>, _>>() else { return };
        let journals = journals.iter().flat_map(|bytes| Journal::decode(bytes));
        let named = journals.flat_map(|journal| [journal.live, journal.earlier]).flatten();
        let needed: BTreeSet<_> = named.map(|kept| self.module_path(&kept.digest)).collect();
        for unneeded in files(&self.modules).filter(|path| !needed.contains(path)) {
            fs::remove_file(unneeded).ok();
        }
    }

    /// An interceptor's name may hold anything, so it is not the file's.
    fn journal_path(&self, interceptor: &str) -> PathBuf {
        let plain: String = interceptor.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        self.journals.join(format!("{plain}-{:.12}", digest(interceptor.as_bytes())))
    }

    fn module_path(&self, digest: &str) -> PathBuf {
        self.modules.join(format!("{digest}.wasm"))
    }
}

/// Atomic and durable, and for this user alone, since settings may be secret.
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

//! Keeps compiled code on disk, so that a large guest restarts quickly.
//!
//! An entry is native code that runs outside the sandbox's checks, so only files that no other user could have written
//! are trusted. A problem with the cache costs a compilation and nothing else.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{anyhow, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_ENTRIES: usize = 32;
const SUFFIX: &str = ".compiled";

pub struct Cache {
    folder: PathBuf,
    /// A hash of everything besides the module that affects the code: this release, the compiler and the processor.
    compiler: u64,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> Option<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let trouble = match made.and_then(|()| fs::metadata(&folder)) {
            Ok(metadata) if is_private(&metadata) => None,
            Ok(_) => Some("it is open to other users; give it to the agent's user, with mode 700".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        if let Some(trouble) = trouble {
            tracing::warn!("{}: compiled guests will not be kept here: {trouble}", folder.display());
            return None;
        }
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        Some(Self { folder, compiler: hasher.finish() })
    }

    pub fn get(&self, digest: &str, engine: &Engine) -> Option<Component> {
        let mut file = File::open(self.path(digest)).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let (code, stored) = entry.split_last_chunk()?;
        if *stored != checksum(digest, code) {
            return None;
        }
        // Eviction goes by the modification time. If setting it fails, the worst result is another compilation.
        let _ = file.set_modified(SystemTime::now());
        // SAFETY: these are the bytes that `put` had from `Component::serialize`: only this user can write the file,
        // and the checksum shows that it is whole. wasmtime itself refuses code made for another engine.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn put(&self, digest: &str, component: &Component) {
        if let Err(error) = self.write(digest, component).and_then(|()| self.evict()) {
            tracing::warn!("{}: cannot keep a compiled guest for the next start: {error:#}", self.folder.display());
        }
    }

    fn write(&self, digest: &str, component: &Component) -> anyhow::Result<()> {
        ensure!(is_private(&fs::metadata(&self.folder)?), "the folder is open to other users");
        let code = component.serialize().map_err(|error| anyhow!("{error:#}"))?;
        // The temporary file has the suffix too, so that it is evicted in time if a crash leaves it behind.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&code)?;
        file.write_all(&checksum(digest, &code))?;
        file.persist(self.path(digest))?;
        Ok(())
    }

    fn evict(&self) -> anyhow::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))
            .filter_map(|entry| Some((Reverse(entry.metadata().ok()?.modified().ok()?), entry.path())))
            .collect();
        entries.sort();
        Ok(entries.iter().skip(MAX_ENTRIES).try_for_each(|(_, path)| fs::remove_file(path))?)
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}{SUFFIX}", self.compiler))
    }
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// The checksum covers the digest too, so that an entry that was renamed is not taken for another module's code.
fn checksum(digest: &str, code: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(digest.as_bytes()), code).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::sandbox::compiler::engine;
    use crate::sandbox::test_guest::{TestGuest, agent_info};
    use crate::sandbox::{Sandbox, digest};

    /// Loads the module in a new sandbox, as a restart does, and returns the inode of its entry.
    fn load(folder: &tempfile::TempDir, module: &[u8]) -> (PathBuf, u64) {
        let sandbox = Sandbox::new(agent_info(), Some(folder.path().join("cache"))).unwrap();
        sandbox.load(module).unwrap();
        let entry = Cache::open(folder.path().join("cache"), &engine().unwrap()).unwrap().path(&digest(module));
        let inode = fs::metadata(&entry).unwrap().ino();
        (entry, inode)
    }

    #[test]
    fn a_module_is_compiled_once_unless_its_entry_is_damaged_or_open_to_others() {
        let (folder, module) = (tempfile::tempdir().unwrap(), TestGuest::packed("").core_module());
        let (entry, first) = load(&folder, &module);
        assert_eq!(fs::metadata(&entry).unwrap().mode() & 0o077, 0);
        assert_eq!(load(&folder, &module).1, first);

        let mut bytes = fs::read(&entry).unwrap();
        bytes[5000] ^= 1;
        fs::write(&entry, bytes).unwrap();
        let second = load(&folder, &module).1;
        assert_ne!(second, first);

        fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
        assert_ne!(load(&folder, &module).1, second);
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        let sandbox = Sandbox::new(agent_info(), Some(folder.path().to_owned())).unwrap();
        sandbox.load(&TestGuest::packed("").core_module()).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn the_entries_that_went_longest_unused_make_way() {
        let folder = tempfile::tempdir().unwrap();
        let (used, _) = load(&folder, &TestGuest::packed("").core_module());
        for old in 0..MAX_ENTRIES {
            let file = File::create(used.with_file_name(format!("{old}{SUFFIX}"))).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        load(&folder, &TestGuest::plain("").core_module());
        assert_eq!(fs::read_dir(used.parent().unwrap()).unwrap().count(), MAX_ENTRIES);
        assert!(used.exists());
    }
}

//! The store for the local file system. A writer holds a `flock` on each open file, in place of an HDFS lease.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::num::NonZeroU64;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use rustix::fs::{Advice, CWD, Mode, RenameFlags};
use rustix::io::Errno;

use super::{
    Access, Inheritance, Item, Kind, Location, OpenFile, Permissions, Result, Sealed, Store, StoreError, local_acl,
};

/// Write-back is started after this many bytes, so that a sync has little left to wait for.
const WRITE_BACK_EVERY: u64 = 2 * 1024 * 1024;

pub struct Local;

impl Store for Local {
    fn create(&self, location: &Location, access: Access) -> Result<Box<dyn OpenFile>> {
        let file = File::options().write(true).create_new(true).mode(access.file_mode()).open(location.path());
        let file = file.and_then(|file| file.lock().map(|()| file)).map_err(StoreError::io("create", location))?;
        Ok(Box::new(LocalFile { file, location: location.clone(), written: 0, written_back: 0, is_new: true }))
    }

    fn read(&self, file: &Location) -> Result<Box<dyn Read>> {
        Ok(Box::new(File::open(file.path()).map_err(StoreError::io("read", file))?))
    }

    fn exists(&self, path: &Location) -> Result<bool> {
        let found = fs::symlink_metadata(path.path()).map(|_| true);
        unless_missing(found).map_err(StoreError::io("look for", path))
    }

    fn list(&self, folder: &Location) -> Result<Vec<String>> {
        let names = fs::read_dir(folder.path())
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect());
        unless_missing(names).map_err(StoreError::io("list", folder))
    }

    fn items(&self, folder: &Location) -> Result<Vec<Item>> {
        let item = |name: String| {
            let path = folder.join(&name);
            let found =
                unless_missing(fs::metadata(path.path()).map(Some)).map_err(StoreError::io("look for", &path))?;
            Ok(found.map(|found| Item { name, length: (!found.is_dir()).then_some(found.len()) }))
        };
        self.list(folder)?.into_iter().filter_map(|name| item(name).transpose()).collect()
    }

    fn make_folder(&self, folder: &Location, access: Access) -> Result<()> {
        if Path::new(folder.path()).is_dir() {
            return Ok(());
        }
        self.make_folder(&folder.parent(), Access::Everyone)?;
        match DirBuilder::new().mode(access.folder_mode()).create(folder.path()) {
            Err(error) if !Path::new(folder.path()).is_dir() => Err(error),
            _ => sync_parent(folder),
        }
        .map_err(StoreError::io("make the folder", folder))
    }

    fn check_writable(&self, folder: &Location) -> Result<()> {
        let nearest = Path::new(folder.path()).ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
        let allowed = rustix::fs::access(nearest.join("."), rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK);
        allowed.map_err(io::Error::from).map_err(StoreError::io("write to", folder))
    }

    fn inheritance(&self, folder: &Location) -> Result<Inheritance> {
        let read = || {
            // With the dot, the call fails if the path is a file.
            let found = fs::metadata(Path::new(folder.path()).join("."))?;
            let group = if found.mode() & Mode::SGID.bits() == 0 { String::new() } else { found.gid().to_string() };
            Ok(Inheritance::of(&group, &local_acl::get(folder.path(), local_acl::DEFAULT)?))
        };
        read().map_err(StoreError::io("look into", folder))
    }

    fn permissions(&self, path: &Location) -> Result<Permissions> {
        let read = || {
            let (found, acl) = (fs::metadata(path.path())?, local_acl::get(path.path(), local_acl::ACCESS)?);
            let [owner, group] = [found.uid(), found.gid()].map(|id| id.to_string());
            Ok(Permissions { owner, group, mode: found.mode() & 0o7777, acl: local_acl::readers(&acl) })
        };
        read().map_err(StoreError::io("look for", path))
    }

    fn set_mode(&self, path: &Location, mode: u32) -> Result<()> {
        fs::set_permissions(path.path(), fs::Permissions::from_mode(mode)).map_err(StoreError::io("restrict", path))
    }

    fn copy_permissions(&self, from: &Location, to: &Location) -> Result<()> {
        let copy = || {
            let model = fs::metadata(from.path())?;
            chown(to.path(), None, Some(model.gid()))?;
            local_acl::set(to.path(), local_acl::ACCESS, &local_acl::get(from.path(), local_acl::ACCESS)?)?;
            fs::set_permissions(to.path(), fs::Permissions::from_mode(model.mode() & 0o777))?;
            // Only root can change a file's owner.
            chown(to.path(), Some(model.uid()), None).ok();
            Ok(())
        };
        copy().map_err(StoreError::io("copy the permissions of", from))
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let renamed = match rustix::fs::renameat_with(CWD, from.path(), CWD, to.path(), RenameFlags::NOREPLACE) {
            // Old kernels and some file systems lack the flag. Names are never reused, so checking first is enough.
            Err(Errno::INVAL | Errno::NOSYS) if self.exists(to)? => Err(Errno::EXIST.into()),
            Err(Errno::INVAL | Errno::NOSYS) => fs::rename(from.path(), to.path()),
            renamed => renamed.map_err(io::Error::from),
        };
        renamed.and_then(|()| sync_parent(to)).map_err(StoreError::io("move a file to", to))
    }

    fn replace(&self, from: &Location, to: &Location) -> Result<()> {
        fs::rename(from.path(), to.path()).and_then(|()| sync_parent(to)).map_err(StoreError::io("replace", to))
    }

    fn touch(&self, file: &Location) -> Result<()> {
        File::open(file.path()).and_then(|it| it.set_modified(SystemTime::now())).map_err(StoreError::io("touch", file))
    }

    fn remove(&self, path: &Location) -> Result<()> {
        let removed = match fs::remove_file(path.path()) {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => fs::remove_dir_all(path.path()),
            removed => removed,
        };
        unless_missing(removed).map_err(StoreError::io("remove", path))
    }

    fn remove_if_empty(&self, folder: &Location) {
        fs::remove_dir(folder.path()).ok();
    }

    fn seal(&self, location: &Location, length: u64) -> Result<Sealed> {
        let seal = || {
            let file = File::options().write(true).open(location.path())?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(Sealed::Held(file.metadata()?.len())),
                locked => locked?,
            }
            let length = length.min(file.metadata()?.len());
            file.set_len(length)?;
            file.sync_all()?;
            Ok(Sealed::Final(length))
        };
        seal().map_err(StoreError::io("cut", location))
    }
}

fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if Kind::from(error.kind()) == Kind::NotFound { Ok(T::default()) } else { Err(error) })
}

fn sync_parent(path: &Location) -> io::Result<()> {
    File::open(path.parent().path())?.sync_all()
}

struct LocalFile {
    file: File,
    /// Where the file was created. The file may have been renamed since.
    location: Location,
    written: u64,
    written_back: u64,
    is_new: bool,
}

impl LocalFile {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        // Simulates a full disk for as long as the file that the failpoint names exists.
        fail::fail_point!("disk-full", |sign: Option<String>| {
            let is_full = sign.is_some_and(|sign| Path::new(&sign).exists());
            self.file.write_all(if is_full { &bytes[..bytes.len() / 2] } else { bytes })?;
            if is_full { Err(Errno::NOSPC.into()) } else { Ok(()) }
        });
        self.file.write_all(bytes)
    }
}

impl OpenFile for LocalFile {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.write_all(&bytes).map_err(StoreError::io("write", &self.location))?;
        self.written += bytes.len() as u64;
        let waiting = self.written - self.written_back;
        if waiting >= WRITE_BACK_EVERY {
            // The advice only starts write-back. The next sync reports any failure.
            rustix::fs::fadvise(&self.file, self.written_back, NonZeroU64::new(waiting), Advice::DontNeed).ok();
            self.written_back = self.written;
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let mut sync = || {
            self.file.sync_data()?;
            if self.file.metadata()?.nlink() == 0 {
                return Err(io::Error::new(io::ErrorKind::NotFound, "something deleted it while it was being written"));
            }
            if std::mem::take(&mut self.is_new) { sync_parent(&self.location) } else { Ok(()) }
        };
        sync().map_err(StoreError::io("sync", &self.location))
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.sync()
    }
}

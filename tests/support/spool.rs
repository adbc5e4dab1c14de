//! A folder into which a test puts files for the `spooldir` source.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

pub struct Spool {
    pub folder: PathBuf,
}

impl Spool {
    pub fn at(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        Self { folder }
    }

    /// Writes a file under a hidden name and renames it, so that the source never sees a partial file.
    pub fn put(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let (draft, path) = (self.folder.join(".draft"), self.folder.join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Like [`Self::put`], and sets the file's modification time, in seconds since 1970.
    pub fn put_dated(&self, name: &str, bytes: impl AsRef<[u8]>, seconds: u64) {
        self.put(name, bytes);
        File::open(self.folder.join(name)).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }

    /// The sorted paths of the files in the folder, without the state that Weir or Flume keeps there.
    pub fn names(&self) -> Vec<String> {
        let (mut names, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let name = entry.path().strip_prefix(&self.folder).unwrap().to_string_lossy().into_owned();
                match entry.file_type().unwrap().is_dir() {
                    _ if name.ends_with(".weir") || name.contains(".flumespool-main.meta") => {}
                    true => folders.push(entry.path()),
                    false => names.push(name),
                }
            }
        }
        names.sort();
        names
    }
}

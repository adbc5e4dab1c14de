//! A log file that a test writes as an application does, and rotates as logrotate does.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug)]
pub enum Rotation {
    Rename,
    CopyTruncate,
}

pub struct Log {
    pub path: PathBuf,
}

impl Log {
    /// Opens the file for appending, and creates it if it is missing.
    pub fn open(&self) -> File {
        File::options().create(true).append(true).open(&self.path).unwrap()
    }

    pub fn append(&self, bytes: impl AsRef<[u8]>) {
        self.open().write_all(bytes.as_ref()).unwrap();
    }

    /// Replaces the content and keeps the inode.
    pub fn rewrite(&self, bytes: impl AsRef<[u8]>) {
        fs::write(&self.path, bytes).unwrap();
    }

    /// Shifts `a.log.1` to `a.log.2` and so on, puts the content in `a.log.1`, and leaves `a.log` empty.
    pub fn rotate(&self, rotation: Rotation) {
        let generations = (1..).take_while(|&age| self.generation(age).exists()).count();
        for age in (1..=generations).rev() {
            fs::rename(self.generation(age), self.generation(age + 1)).unwrap();
        }
        match rotation {
            Rotation::Rename => fs::rename(&self.path, self.generation(1)).unwrap(),
            Rotation::CopyTruncate => drop(fs::copy(&self.path, self.generation(1)).unwrap()),
        }
        self.rewrite("");
    }

    /// The path of a rotated file, such as `a.log.2` for an `age` of 2.
    pub fn generation(&self, age: usize) -> PathBuf {
        self.path.with_added_extension(age.to_string())
    }

    pub fn size(&self) -> u64 {
        self.path.metadata().unwrap().len()
    }

    pub fn inode(&self) -> u64 {
        self.path.metadata().unwrap().ino()
    }
}

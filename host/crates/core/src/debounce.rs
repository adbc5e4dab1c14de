//! Tells when a file has changed and then been left alone, so that it is seldom read half written.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Default)]
pub struct Debounce {
    /// The file's device, inode, length and time of change. Unlike the time of modification, no program can set that.
    seen: Option<(u64, u64, u64, i64, i64)>,
    /// How many looks in a row have found that.
    looks: u32,
}

impl Debounce {
    /// It finds only the changes that are yet to come.
    pub fn from_now(path: &Path) -> Self {
        let mut settling = Self::default();
        settling.has_changed(path, 0);
        Self { looks: u32::MAX, ..settling }
    }

    pub fn is_quiet(&self, quiet_looks: u32) -> bool {
        self.looks > quiet_looks
    }

    /// True once for each change, when this many further looks have found no other. By default the first look finds one.
    pub fn has_changed(&mut self, path: &Path, quiet_looks: u32) -> bool {
        let found = fs::metadata(path).ok().map(|it| (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        self.looks = if found == self.seen { self.looks.saturating_add(1) } else { 1 };
        self.seen = found;
        self.looks == quiet_looks + 1
    }
}

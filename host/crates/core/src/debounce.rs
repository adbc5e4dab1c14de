//! Detects by polling that a file has changed and then stopped changing, so that the file is seldom read half written.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Default)]
pub struct Debounce {
    /// The file's device, inode, length and ctime at the last poll. Unlike the mtime, the ctime cannot be set by a
    /// program.
    seen: Option<(u64, u64, u64, i64, i64)>,
    /// How many polls in a row have found the file as `seen` describes it.
    polls: u32,
}

impl Debounce {
    /// Starts from the file's present state, so that only later changes are reported.
    pub fn from_now(path: &Path) -> Self {
        let mut settling = Self::default();
        settling.has_changed(path, 0);
        Self { polls: u32::MAX, ..settling }
    }

    pub fn is_quiet(&self, quiet_polls: u32) -> bool {
        self.polls > quiet_polls
    }

    /// Polls the file. Returns true once for each change, after `quiet_polls` further polls have found no other change.
    /// A `Debounce::default()` counts the file's first state as a change.
    pub fn has_changed(&mut self, path: &Path, quiet_polls: u32) -> bool {
        let found = fs::metadata(path).ok().map(|it| (it.dev(), it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        self.polls = if found == self.seen { self.polls.saturating_add(1) } else { 1 };
        self.seen = found;
        self.polls == quiet_polls + 1
    }
}

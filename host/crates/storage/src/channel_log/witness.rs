//! A second note of how far a log has been delivered, kept outside the log's folder.
//!
//! It is written after the folder's own, so a folder that is behind it has been restored from an older copy.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::folder::{Position, position};

#[derive(Clone)]
pub struct Witness(pub PathBuf);

impl Witness {
    /// It is not synced, and a failure is not reported: a note that is missing or behind accuses no folder.
    pub fn note(&self, Position { segment, offset, event }: Position) {
        let file = File::options().write(true).create(true).truncate(false).open(&self.0);
        file.and_then(|file| file.write_all_at(format!("{segment:020}-{offset:020}-{event:020}").as_bytes(), 0)).ok();
    }

    pub fn read(&self) -> Option<Position> {
        position(&fs::read_to_string(&self.0).ok()?)
    }
}

//! A second copy of a log's delivered position, kept outside the log's folder.
//!
//! The copy is written after the folder's own record. So a folder that is behind the copy has been restored from a
//! backup.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::folder::{Position, position};

#[derive(Clone)]
pub struct PositionCopy(pub PathBuf);

impl PositionCopy {
    /// The file is not synced and a failure is not reported, since a copy that is missing or behind raises no false
    /// alarm.
    pub fn note(&self, Position { segment, offset, event }: Position) {
        let file = File::options().write(true).create(true).truncate(false).open(&self.0);
        file.and_then(|file| file.write_all_at(format!("{segment:020}-{offset:020}-{event:020}").as_bytes(), 0)).ok();
    }

    pub fn read(&self) -> Option<Position> {
        position(&fs::read_to_string(&self.0).ok()?)
    }
}

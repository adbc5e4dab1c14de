//! Tells a file that was read from another file that has since taken its name.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::connector::source::file::{Fingerprint, SPAN};

/// What a file looked like when it was opened. Ledgers store this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    /// The creation time in nanoseconds, if the file system keeps one. It is needed because inode numbers are reused at
    /// once.
    created: Option<u64>,
    modified: (i64, i64),
    start: Fingerprint,
    end: Fingerprint,
}

impl Identity {
    pub fn of(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        let fingerprint =
            |offset| Fingerprint::at(file, offset)?.ok_or_else(|| io::Error::other("it shrank while it was opened"));
        let (start, end) = (fingerprint(found.len().min(SPAN))?, fingerprint(found.len())?);
        Ok(Self { inode: found.ino(), created: created(&found), modified: modified(&found), start, end })
    }

    pub fn inode(&self) -> u64 {
        self.inode
    }

    pub fn size(&self) -> u64 {
        self.end.offset
    }

    /// Whether the file is the identified file, which may have grown, or an exact copy, as after a move to another
    /// disk.
    pub fn fits(&self, file: &File) -> io::Result<bool> {
        let found = file.metadata()?;
        let is_itself = (found.ino(), created(&found)) == (self.inode, self.created);
        let is_copy = (found.len(), modified(&found)) == (self.size(), self.modified);
        Ok((is_itself || is_copy) && self.start.fits(file)? == Some(true) && self.end.fits(file)? == Some(true))
    }
}

fn created(found: &Metadata) -> Option<u64> {
    found.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

fn modified(found: &Metadata) -> (i64, i64) {
    (found.mtime(), found.mtime_nsec())
}

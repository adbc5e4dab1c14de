//! What the ledger keeps about a generation.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

use super::clock::Time;
use super::listing::Stat;
use super::signature::Signature;
use crate::connector::source::file::Fingerprint;

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Its log: the path under which it was first followed. It is read only while a file group has this path.
    #[serde(serialize_with = "lossy")]
    pub name: PathBuf,
    /// Where its name led then, if that is a symbolic link.
    #[serde(default, skip_serializing_if = "is_default", serialize_with = "lossy")]
    pub target: PathBuf,
    /// Where it was last seen.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub stat: Stat,
    /// Its modification time when it was first seen. No later generation is older.
    pub since: Time,
    /// When it got its first text, if that was while it was out of sight. Other generations may have come in between.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_written: Time,
    /// There may be generations of its name that nobody saw.
    pub rotates: bool,
    /// Covers its first bytes.
    pub head: Fingerprint,
    pub cursor: Cursor,
    /// Checksums of the text before the cursor, as of the last checkpoint. A rotated generation has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<Signature>>,
    /// The length of its text, where that is not the file's size.
    #[serde(default, skip_serializing_if = "is_default")]
    length: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    /// It is not read, whatever its name: it is a copy of another generation, or is no text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_skipped: bool,
    /// Its file was emptied under the writer, so its last line may go on in the next generation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_truncated: bool,
    /// Its file was deleted or moved out of sight, and can be read only through the agent's descriptor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_held: bool,
    /// It has grown since this time, although its file's own time is earlier.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grew_after: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub absence: Option<Absence>,
}

/// Where the next event starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cursor {
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut: Cut,
}

/// A bit for each stream whose next line is only the rest of one. A file of plain lines has one stream.
pub type Cut = u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Form {
    #[default]
    Plain,
    /// Its text may be longer than its length says.
    Compressed,
    /// It is compressed, and its end has been found.
    Measured,
}

/// No file that Weir can reach holds the generation. It is remembered, in case one comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Absence {
    pub since: Time,
    /// Its folder has gone too.
    pub with_folder: bool,
}

impl Record {
    pub fn length(&self) -> u64 {
        self.length.unwrap_or(self.stat.size)
    }

    /// Both are set together, since the length is stored only where it differs from the size.
    pub fn set_extent(&mut self, stat: Stat, length: u64) {
        (self.stat, self.length) = (stat, Some(length).filter(|&length| length != stat.size));
    }

    pub fn offset(&self) -> u64 {
        self.cursor.fingerprint.offset
    }

    /// The file that its log's writer opens.
    pub fn live_path(&self) -> &Path {
        if is_default(&self.target) { &self.name } else { &self.target }
    }

    pub fn is_at_live_path(&self) -> bool {
        self.path == self.live_path()
    }

    /// It has had no text, and so has nothing to be known by.
    pub fn is_blank(&self) -> bool {
        self.head.offset == 0 && self.offset() == 0 && self.form == Form::Plain
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Files are found again by inode and content, so a name that is not UTF-8 need not survive.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

//! What the ledger keeps about a generation.
//!
//! These types are a stored format. A field keeps its name, and a new field must be optional.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

use super::clock::Time;
use super::listing::Stat;
use super::signature::Signature;
use crate::connector::source::file::Fingerprint;

#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The name of its log: the path under which it was first followed. It is read only while a group matches this
    /// name.
    #[serde(serialize_with = "lossy")]
    pub name: PathBuf,
    /// Where the name led at that time, if the name is a symbolic link. Otherwise empty.
    #[serde(default, skip_serializing_if = "is_default", serialize_with = "lossy")]
    pub target: PathBuf,
    /// Where its file was last seen.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub stat: Stat,
    /// The file's modification time when the generation was first seen. No later generation of the log is older.
    pub since: Time,
    /// When a blank generation got its first text, if its file was held at the time. Other generations may have come
    /// since it was first seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_written: Time,
    /// The log may have generations that no scan has seen.
    pub rotates: bool,
    /// The fingerprint of its first KiB, or of all its text if that is shorter.
    pub head: Fingerprint,
    pub cursor: Cursor,
    /// Checksums of the text before the cursor, as of the last checkpoint. A rotated generation has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<Signature>>,
    /// The length of its text, if that differs from the file's size because of padding or compression.
    #[serde(default, skip_serializing_if = "is_default")]
    length: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    /// The file is not read, whatever its name, because it is a copy of another generation or is not text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_skipped: bool,
    /// Its file was truncated under the writer, so its last line may continue in the next generation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_truncated: bool,
    /// Its file was deleted or moved out of sight, and can be read only through the agent's descriptor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_held: bool,
    /// The file has grown since this time, although its own modification time is earlier.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grew_after: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub absence: Option<Absence>,
}

/// The offset at which the next event starts, with the fingerprint of the KiB before that offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cursor {
    #[serde(flatten)]
    pub fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut: Cut,
}

/// A bit for each stream in which the next text is the rest of a line whose start was already sent or lost. A
/// container's log has two streams, and any other log has one.
pub type Cut = u8;

/// How a generation's file stores its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Form {
    #[default]
    Plain,
    /// The file is compressed, and the text may be longer than the record says.
    Compressed,
    /// The file is compressed, and the length of its text is known.
    Measured,
}

/// Says that no reachable file holds a generation. The generation is remembered, in case its file comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Absence {
    pub since: Time,
    /// Its folder has gone too.
    pub with_folder: bool,
}

impl Record {
    /// The length of the text, as far as it is known.
    pub fn length(&self) -> u64 {
        self.length.unwrap_or(self.stat.size)
    }

    /// Sets the file's metadata and the text's length together, because the length is stored only if it differs from
    /// the size.
    pub fn set_extent(&mut self, stat: Stat, length: u64) {
        (self.stat, self.length) = (stat, Some(length).filter(|&length| length != stat.size));
    }

    pub fn offset(&self) -> u64 {
        self.cursor.fingerprint.offset
    }

    /// The path that the log's writer opens: the log's name, or the target if the name is a link.
    pub fn live_path(&self) -> &Path {
        if is_default(&self.target) { &self.name } else { &self.target }
    }

    /// Whether the file was last seen at [`Self::live_path`], and so has not been rotated away.
    pub fn is_at_live_path(&self) -> bool {
        self.path == self.live_path()
    }

    /// Whether the generation has never had any text, and so has no fingerprint to be found by.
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

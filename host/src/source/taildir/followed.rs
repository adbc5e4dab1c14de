//! One generation of a log: a file's contents from when it began until it is truncated or deleted.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize, Serializer};

use super::fingerprint::{Mark, SPAN};
use super::joining::Unfinished;
use super::listing::{self, Entry, Stat, Time};
use crate::accounts::{Reads, Stream, Unit};
use crate::descriptors::{Descriptor, TAILED_FILES};
use crate::machine;

/// How long a deleted file stays open after its last write, for a writer that has not noticed.
const DELETED_GRACE: Duration = Duration::from_secs(5);

/// What the ledger keeps about a generation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The path under which it was first followed. It is read only while a file group has this path.
    #[serde(serialize_with = "lossy")]
    pub name: PathBuf,
    /// Where it was last seen.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub stat: Stat,
    /// Its modification time when it was first seen. No later generation is older.
    pub since: Time,
    /// There may be generations of its name that nobody saw.
    pub rotates: bool,
    /// Covers its first bytes.
    pub head: Mark,
    /// After the last line that was read.
    pub cursor: Mark,
}

/// Files are found again by inode, so a name that is not UTF-8 need not survive.
fn lossy<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Listed,
    /// Deleted or moved elsewhere, and still readable through our descriptor.
    Held,
    /// Truncated or deleted, with no copy.
    Gone,
}

pub struct Followed {
    pub record: Record,
    pub group: Option<usize>,
    pub presence: Presence,
    /// The cursor that the ledger has, or would have had from the start.
    pub committed: Mark,
    /// No event ends between the cursor and this offset.
    pub searched: u64,
    /// Where lines are joined, what is there instead.
    pub unfinished: Unfinished,
    /// Where a drain stops.
    pub limit: Option<u64>,
    /// Its contents did not fit, or it could not be opened. It is not read until the next scan has looked.
    pub is_suspect: bool,
    /// When it was last seen to change.
    pub changed: Instant,
    /// When it was first followed, or last seen empty.
    pub began: Instant,
    /// Its size when it was truncated, if it goes on in a copy. The copy may be shorter.
    size_of_original: u64,
    /// It was being written to at the last stop, and has been replaced since with no copy.
    pub has_unseen_end: bool,
    handle: Option<Handle>,
}

impl Followed {
    /// It is suspect until a scan has found it.
    pub fn recorded(record: Record, group: Option<usize>) -> Self {
        Self {
            committed: record.cursor,
            record,
            group,
            presence: Presence::Listed,
            searched: 0,
            unfinished: Unfinished::default(),
            limit: None,
            is_suspect: true,
            changed: Instant::now(),
            began: Instant::now(),
            size_of_original: 0,
            has_unseen_end: false,
            handle: None,
        }
    }

    pub fn new(entry: &Entry, name: PathBuf, group: Option<usize>, rotates: bool) -> io::Result<Self> {
        let (path, stat, nothing) = (entry.path.clone(), entry.stat, Mark::default());
        let rotates = rotates || stat.size == 0;
        let record = Record { name, path, stat, since: stat.modified, rotates, head: nothing, cursor: nothing };
        let mut followed = Self::recorded(record, group);
        followed.is_suspect = group.is_some() && !followed.verify()?;
        Ok(followed)
    }

    /// Fails with `NotFound` if its path has become another file's.
    pub fn file(&mut self) -> io::Result<&File> {
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None => Handle::new(open(&Entry { path: self.record.path.clone(), stat: self.record.stat })?),
        };
        Ok(&self.handle.insert(handle).0)
    }

    pub fn is_open(&self) -> bool {
        self.handle.is_some()
    }

    pub fn close(&mut self) {
        self.handle = None;
    }

    /// An open file can still be read after it is deleted, but the sinks need descriptors too.
    pub fn close_if_scarce(&mut self) {
        if self.presence == Presence::Listed && !TAILED_FILES.has_room() {
            self.close();
        }
    }

    /// The state of the open file, and whether it has been deleted.
    pub fn held(&self) -> Option<(Stat, bool)> {
        let metadata = self.handle.as_ref()?.0.metadata().ok()?;
        let is_deleted = metadata.nlink() == 0;
        Some((metadata.into(), is_deleted))
    }

    /// Takes note of the file's state. False if it no longer holds this generation.
    pub fn update(&mut self, stat: Stat) -> io::Result<bool> {
        if self.record.head.offset == 0 {
            self.began = Instant::now();
        }
        if stat == self.record.stat && !self.is_suspect {
            return Ok(true);
        }
        let before = std::mem::replace(&mut self.record.stat, stat);
        if stat != before {
            self.changed = Instant::now();
        }
        let is_intact = if self.group.is_some() { self.verify() } else { Ok(true) };
        self.is_suspect = !matches!(is_intact, Ok(true));
        if self.is_suspect {
            self.record.stat = before;
        }
        is_intact
    }

    /// Whether the file still has the bytes that were seen in it. The head grows with the file, up to its span.
    pub fn verify(&mut self) -> io::Result<bool> {
        let Record { head, cursor, stat, .. } = self.record;
        let file = self.file()?;
        // Taken before the checks, so that a truncation in between is caught by them.
        let longer = if head.offset < stat.size.min(SPAN) { Mark::at(file, stat.size.min(SPAN))? } else { Some(head) };
        let is_intact = head.fits(file)? == Some(true) && cursor.fits(file)? == Some(true);
        self.record.head = longer.filter(|_| is_intact).unwrap_or(head);
        Ok(is_intact && longer.is_some())
    }

    /// Goes on in a copy of the file, which may end before the cursor.
    pub fn move_to_copy(&mut self, entry: &Entry, copy: File) -> io::Result<()> {
        let within =
            |mark: Mark| Ok::<_, io::Error>(Mark::at(&copy, mark.offset.min(entry.stat.size))?.unwrap_or(mark));
        let (head, cursor, committed) =
            (within(self.record.head)?, within(self.record.cursor)?, within(self.committed)?);
        self.size_of_original = self.record.stat.size;
        self.record =
            Record { path: entry.path.clone(), stat: entry.stat, rotates: true, head, cursor, ..self.record.clone() };
        (self.committed, self.presence, self.is_suspect) = (committed, Presence::Listed, false);
        self.handle = Some(Handle::new(copy));
        Ok(())
    }

    pub fn seek(&mut self, cursor: Mark) {
        (self.record.cursor, self.searched, self.unfinished) = (cursor, 0, Unfinished::default());
    }

    /// Makes this the place where reading starts, or the start of the file if it is shorter.
    pub fn start_at(&mut self, offset: u64) -> io::Result<()> {
        self.committed = Mark::at(self.file()?, offset)?.unwrap_or_default();
        self.seek(self.committed);
        self.close_if_scarce();
        Ok(())
    }

    pub fn end(&self) -> u64 {
        self.record.stat.size.min(self.limit.unwrap_or(u64::MAX))
    }

    pub fn unread(&self) -> u64 {
        if self.group.is_some() { self.end().saturating_sub(self.record.cursor.offset) } else { 0 }
    }

    /// A line with no end yet has not arrived. A record that only waits for its timeout has.
    pub fn is_read_to(&self, offset: u64) -> bool {
        let is_past = self.record.cursor.offset >= offset || (self.searched >= offset && !self.unfinished.can_time_out);
        is_past || self.unread() == 0 || self.presence == Presence::Gone
    }

    pub fn is_committed(&self) -> bool {
        self.committed == self.record.cursor
    }

    /// The ledger has this cursor. The generation may since have moved to a copy that ends before it.
    pub fn commit(&mut self, cursor: Mark) {
        if cursor.offset > self.committed.offset {
            self.committed = std::cmp::min_by_key(cursor, self.record.cursor, |mark| mark.offset);
        }
    }

    pub fn stream(&self, number: u64) -> Stream {
        let Record { path, stat, head, .. } = &self.record;
        // Inodes are reused, and copytruncate keeps one for every generation.
        let identity = || format!("{} {}", machine::hostname(), serde_json::json!([stat.inode, stat.born, head]));
        let name = path.display().to_string();
        Stream { key: number.to_string(), name, identity: (head.offset > 0).then(identity), unit: Unit::Byte }
    }

    /// Tells a checkpoint where it stands, and what of it can never be read.
    pub fn account(&self, number: u64, reads: &mut Reads) {
        let (stream, cursor, size) = (self.stream(number), self.record.cursor.offset, self.record.stat.size);
        reads.position(&stream, cursor);
        if self.presence == Presence::Gone {
            reads.lose(&stream, cursor..size, "the log was truncated or deleted, and no copy was found");
        }
        if self.size_of_original > size {
            reads.lose(&stream, size..self.size_of_original, "the log was truncated, and its copy lacks them");
        }
        if self.has_unseen_end {
            reads.lose_rest(&stream, size, "the log was replaced while the agent was down, and no copy was found");
        }
    }

    pub fn set_presence(&mut self, presence: Presence) {
        if self.presence != presence {
            (self.presence, self.changed) = (presence, Instant::now());
        }
    }

    /// Whether it is the generation that its log is being written to.
    pub fn is_current(&self) -> bool {
        self.presence == Presence::Listed && self.record.path == self.record.name
    }

    /// Whether its writer seems to have finished.
    pub fn is_quiet(&self, idle_timeout: Duration) -> bool {
        if self.presence == Presence::Held {
            let is_deleted = self.held().is_some_and(|(_, is_deleted)| is_deleted);
            return self.changed.elapsed() >= if is_deleted { DELETED_GRACE.min(idle_timeout) } else { idle_timeout };
        }
        let by_file = Duration::from_nanos(listing::time(SystemTime::now()).saturating_sub(self.record.stat.modified));
        by_file.max(self.changed.elapsed()) >= idle_timeout
    }
}

/// Fails with `NotFound` if the path has become another file's since it was listed.
pub fn open(entry: &Entry) -> io::Result<File> {
    let file = File::open(&entry.path)?;
    let is_listed_file = Stat::from(file.metadata()?).is_same_file(&entry.stat);
    if is_listed_file { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

struct Handle(File, #[expect(dead_code, reason = "it counts for as long as the file is open")] Descriptor);

impl Handle {
    fn new(file: File) -> Self {
        Self(file, TAILED_FILES.take())
    }
}

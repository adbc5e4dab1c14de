//! One generation of a log while the source runs: its record for the ledger, its open file, and how far it is read.
//!
//! A generation notices when its file no longer holds its text, and is not read again until a scan has found that text.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use weir_core::os::descriptors::{Descriptor, TAILED_FILES};
use weir_core::os::machine;
use weir_storage::manifest::{Reads, Stream, Unit};

use super::clock::{self, ROUNDING, Time};
use super::keys::Taildir;
use super::lines::Search;
use super::listing::{Entry, Stat};
use super::padding::end_of_text;
use super::record::{Absence, Cursor, Form, Record};
use super::signature::Signature;
use crate::connector::source::file::{Contents, Ending, Fingerprint, SPAN, Text, is_open_for_writing};

/// What [`Generation::look`] has found in the generation's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileState {
    /// The file still holds the generation, and may have grown.
    Intact,
    /// The file was blank or skipped, and has changed. It must be classified like a new file.
    Unclassified,
    /// The file no longer holds this generation.
    Replaced,
}

pub struct Generation {
    pub record: Record,
    /// The index of its file group. A generation that no group matches is remembered, and not read.
    pub group: Option<usize>,
    /// It is the log's newest generation: the log's name leads to its file.
    pub is_current: bool,
    /// Its file could not be opened, or did not fit its fingerprints. Reading waits until a scan has checked the file.
    pub needs_check: bool,
    /// The next generation of its log.
    pub successor: Option<u64>,
    /// The cursor of the last checkpoint, to which a rewind goes back. Before any checkpoint, the cursor's first
    /// position.
    pub committed: Cursor,
    /// The version of its record that the ledger has. `None` before its first checkpoint.
    pub recorded: Option<Recorded>,
    /// How far the last read got without finding a whole event.
    pub search: Search,
    /// NUL bytes before this offset have stayed unchanged for long enough to count as a hole.
    pub settled_to: u64,
    /// When its file was last seen to change.
    pub changed: Instant,
    /// When the generation was first followed, or else when it was last seen blank or held.
    pub began: Instant,
    /// The offset at which a drain stops reading.
    pub limit: Option<u64>,
    /// The last line of its text has no line feed.
    pub ends_inside_line: bool,
    /// For a compressed file: the offset that decompression has reached, and how the text ends if that is known.
    pub decompressed: (u64, Option<Ending>),
    /// The device and inode of each compressed file that had this generation's head, and proved to hold other text.
    pub ruled_out: Vec<(u64, u64)>,
    pub loss: Loss,
    /// The header line of a CSV file, once it has been looked for.
    pub csv_header: Option<String>,
    handle: Option<(Contents, Descriptor)>,
}

/// Identifies a version of a record, to tell whether a checkpoint must write the record again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Recorded {
    hash: u64,
    pub cursor: Cursor,
}

impl Recorded {
    /// A version that equals no record, so the next checkpoint writes the record again.
    pub fn unknown(cursor: Cursor) -> Self {
        Self { hash: 0, cursor }
    }
}

/// The bytes of a generation that can never be read, apart from those that [`Generation::lost`] counts.
#[derive(Default)]
pub struct Loss {
    /// The generation's length before it moved to a copy, which may be shorter.
    pub original_length: u64,
    /// Why the generation may have had more text than Weir has seen.
    pub unseen_end: Option<String>,
    /// The generation's file has not been seen since the agent started.
    pub is_unseen: bool,
    /// The lost bytes have been logged and counted.
    pub is_reported: bool,
}

impl Generation {
    fn of(record: Record, group: Option<usize>) -> Self {
        Self {
            committed: record.cursor,
            record,
            group,
            is_current: false,
            needs_check: true,
            successor: None,
            recorded: None,
            search: Search::default(),
            settled_to: 0,
            changed: clock::now(),
            began: clock::now(),
            limit: None,
            ends_inside_line: false,
            decompressed: (0, None),
            ruled_out: Vec::new(),
            loss: Loss::default(),
            csv_header: None,
            handle: None,
        }
    }

    /// Restores a generation from its record. It is not read until a scan has found its file.
    pub fn from_ledger(mut record: Record, group: Option<usize>) -> Self {
        let is_absent = record.absence.is_some();
        let was_held = std::mem::take(&mut record.is_held);
        let loss = Loss { is_unseen: !is_absent && !was_held, is_reported: is_absent, ..Loss::default() };
        let generation = Self { loss, ..Self::of(record, group) };
        Self { recorded: Some(generation.as_recorded()), ..generation }
    }

    /// A generation that is only remembered. Its file has not been opened, and no group has it.
    pub fn unopened(entry: &Entry) -> Self {
        let mut record = Record::default();
        (record.name, record.path, record.since) = (entry.name().to_owned(), entry.path.clone(), entry.stat.modified);
        record.target = entry.link.as_ref().map(|_| entry.path.clone()).unwrap_or_default();
        record.set_extent(entry.stat, 0);
        Self { needs_check: false, ..Self::of(record, None) }
    }

    /// Opens a new generation's file, and takes its head and length.
    pub fn open(entry: &Entry) -> io::Result<Self> {
        let mut new = Self::unopened(entry);
        let contents = open(entry)?;
        let length = match &contents {
            Contents::Compressed(text) => text.bytes_at(0, SPAN)?.len() as u64,
            Contents::Plain(file) => {
                let end = end_of_text(file, 0, entry.stat.size, true)?;
                new.ends_inside_line = end.is_inside_line;
                end.length
            }
        };
        new.record.form = if contents.compressed().is_some() { Form::Compressed } else { Form::Plain };
        new.record.head = Fingerprint::at(&contents, length.min(SPAN))?.ok_or(io::ErrorKind::NotFound)?;
        new.record.set_extent(entry.stat, length);
        new.handle = Some((contents, TAILED_FILES.take()));
        Ok(new)
    }

    /// Makes this a generation of the log that has the given name.
    pub fn rename(&mut self, name: &Path, group: Option<usize>) {
        (self.record.name, self.group, self.needs_check) = (name.to_owned(), group, true);
    }

    /// Whether the source reads this generation.
    pub fn is_followed(&self) -> bool {
        self.group.is_some() && !self.record.is_skipped
    }

    pub fn is_absent(&self) -> bool {
        self.record.absence.is_some()
    }

    /// Whether no checkpoint has recorded this generation yet.
    pub fn is_new(&self) -> bool {
        self.recorded.is_none()
    }

    /// Whether a file group matches the file under its present name, as Flume requires.
    pub fn has_matching_path(&self, plan: &Taildir) -> bool {
        self.record.is_at_live_path() || plan.group_of(&self.record.path).is_some()
    }

    pub fn as_recorded(&self) -> Recorded {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Recorded { hash: HASHER.hash_one((&self.record, &self.loss.unseen_end)), cursor: self.record.cursor }
    }

    /// Whether the record differs from the version that the ledger has.
    pub fn has_changed(&self) -> bool {
        self.recorded != Some(self.as_recorded())
    }

    /// The generation's text, from a file that is opened if need be. Fails with `NotFound` if another file has its
    /// path.
    pub fn text(&mut self) -> io::Result<&Contents> {
        let entry = || Entry { path: self.record.path.clone(), link: None, stat: self.record.stat };
        let handle = match self.handle.take() {
            Some(handle) => handle,
            None => (open(&entry())?, TAILED_FILES.take()),
        };
        Ok(&self.handle.insert(handle).0)
    }

    /// The generation's text, if its file is open.
    pub fn open_text(&self) -> Option<&Contents> {
        self.handle.as_ref().map(|(contents, _)| contents)
    }

    pub fn close(&mut self) {
        self.handle = None;
    }

    /// Closes the file unless there is a reason to keep it open.
    ///
    /// A plain file stays open while descriptors are plentiful, because it can then be read after it is deleted. A
    /// compressed file's decoder takes memory, so that file stays open only while it is being checked or read.
    pub fn release(&mut self) {
        let is_needed = match self.record.form {
            Form::Plain => self.is_followed() && TAILED_FILES.has_room(),
            _ => {
                let is_begun = self.open_text().and_then(Contents::compressed).is_some_and(|it| it.has_begun_check());
                (is_begun || self.decompressed.0 > 0) && self.unread() > 0
            }
        };
        if !is_needed && !self.record.is_held {
            self.close();
        }
    }

    /// The metadata of the open file, and whether the file has been deleted.
    pub fn held(&self) -> Option<(Stat, bool)> {
        let metadata = self.open_text()?.file().metadata().ok()?;
        let is_deleted = metadata.nlink() == 0;
        Some((metadata.into(), is_deleted))
    }

    /// Whether a program has the file open for writing. `None` if the file is closed, or Linux does not say.
    pub fn has_writer(&self) -> Option<bool> {
        is_open_for_writing(self.open_text()?.file())
    }

    /// Brings the record up to date with the file's `stat`, if the file still holds this generation. `last_look` is the
    /// time when the files were last polled.
    pub fn look(&mut self, stat: Stat, last_look: Time) -> io::Result<FileState> {
        let (before, length) = (self.record.stat, self.record.length());
        if !self.is_followed() {
            let is_other =
                stat.size != before.size || (stat.modified != before.modified && self.record.form == Form::Plain);
            if self.record.is_skipped && is_other {
                return Ok(FileState::Unclassified);
            }
            self.record.set_extent(stat, length);
            self.needs_check = false;
            return Ok(FileState::Intact);
        }
        if self.record.is_blank() || self.record.is_held {
            self.began = clock::now();
        }
        let is_padded = self.record.form == Form::Plain && length < before.size;
        if stat == before && !self.needs_check && !is_padded {
            return Ok(FileState::Intact);
        }
        let (record, needed_check) = (self.record.clone(), std::mem::replace(&mut self.needs_check, true));
        let look = self.measure(stat, needed_check);
        if !matches!(look, Ok(FileState::Intact)) {
            self.record = record;
            return look;
        }
        if (stat.size, stat.modified, self.record.length()) != (before.size, before.modified, length) {
            self.changed = clock::now();
        }
        if record.is_blank() && !self.record.is_blank() {
            self.record.first_written = stat.modified;
        }
        if self.record.length() != length {
            self.record.grew_after = Some(last_look).filter(|&it| stat.modified + ROUNDING < it);
            // A search past the old end has covered the next generation's text, and so is out of date.
            if self.search.to > length.min(self.record.length()) {
                self.search = Search::default();
            }
        }
        (self.needs_check, self.loss.is_unseen) = (false, false);
        look
    }

    /// Finds the new length of the text, and checks the fingerprints. With `is_first`, text behind NUL bytes is sought
    /// too.
    fn measure(&mut self, stat: Stat, is_first: bool) -> io::Result<FileState> {
        let (before, length, form) = (self.record.stat, self.record.length(), self.record.form);
        self.record.set_extent(stat, length);
        if form != Form::Plain && stat.size != before.size {
            (self.record.form, self.decompressed) = (Form::Compressed, (0, None));
            if let Some(text) = self.open_text().and_then(Contents::compressed) {
                text.start_again();
            }
        }
        if self.ruled_out.contains(&stat.id()) {
            return Ok(FileState::Replaced);
        }
        let is_blank = self.record.is_blank() && !self.record.is_held;
        let contents = self.text()?;
        if form == Form::Plain && contents.compressed().is_some() && !is_blank {
            // Weir 0.1.0 has read this compressed file as plain text, and reading it again would repeat it.
            self.record.is_skipped = stat.size == before.size;
            return Ok(if self.record.is_skipped { FileState::Intact } else { FileState::Replaced });
        }
        if form == Form::Plain {
            let near = end_of_text(contents.file(), length, stat.size, false)?;
            let looks_far = is_first || (near.length == length && stat != before);
            let end = if looks_far { end_of_text(contents.file(), near.length, stat.size, true)? } else { near };
            if is_blank && end.length > 0 {
                return Ok(FileState::Unclassified);
            }
            self.record.set_extent(stat, end.length);
            let is_intact = self.verify()?;
            self.ends_inside_line = if is_intact { end.is_inside_line } else { self.ends_inside_line };
            return Ok(if is_intact { FileState::Intact } else { FileState::Replaced });
        }
        // The cursor's fingerprint is checked later, when decompression reaches the cursor.
        let head = self.record.head;
        Ok(if head.fits(self.text()?)? == Some(true) { FileState::Intact } else { FileState::Replaced })
    }

    /// Whether the file still fits both fingerprints. Also extends a head that does not cover a whole KiB yet.
    pub fn verify(&mut self) -> io::Result<bool> {
        let (head, cursor, span) = (self.record.head, self.record.cursor.fingerprint, self.record.length().min(SPAN));
        let may_grow = head.offset < span && (head.offset > 0 || cursor.offset == 0);
        let text = self.text()?;
        // The longer head is taken first, so that the checks catch a truncation that happens in between.
        let longer = if may_grow { Fingerprint::at(text, span)? } else { Some(head) };
        let is_intact = head.fits(text)? == Some(true) && cursor.fits(text)? == Some(true);
        self.record.head = longer.filter(|_| is_intact).unwrap_or(head);
        Ok(is_intact && longer.is_some())
    }

    /// Takes a signature of the last `lines` before the cursor. If the file cannot be read, the old signature stays.
    pub fn update_signature(&mut self, lines: usize) {
        let offset = self.record.offset();
        if !self.record.is_at_live_path() || self.record.form != Form::Plain || !self.is_followed() || offset == 0 {
            self.record.signature = None;
        } else if !self.is_absent() && self.record.signature.as_ref().is_none_or(|it| it.end != offset) {
            // The check comes second, so that it catches a file that was replaced while the signature was taken.
            if let Ok(signature) = self.text().and_then(|text| Signature::of(text, offset, lines))
                && self.verify().is_ok_and(|is_intact| is_intact)
            {
                self.record.signature = Some(Box::new(signature));
            }
            self.release();
        }
    }

    /// Moves the generation to the file of `copy`, which may end before the cursor. Returns the old file, if it is
    /// open.
    pub fn move_to(&mut self, mut copy: Self) -> io::Result<Option<(Contents, Descriptor)>> {
        let (mut length, stat) = (copy.record.length(), copy.record.stat);
        if copy.record.form == Form::Plain {
            let text = copy.text()?;
            let within = |fingerprint: Fingerprint| {
                Ok::<_, io::Error>(Fingerprint::at(text, fingerprint.offset.min(length))?.unwrap_or(fingerprint))
            };
            (self.record.head, self.record.cursor.fingerprint, self.committed.fingerprint) = (
                within(self.record.head)?,
                within(self.record.cursor.fingerprint)?,
                within(self.committed.fingerprint)?,
            );
            self.loss.original_length = self.loss.original_length.max(self.record.length());
            self.ends_inside_line = copy.ends_inside_line;
        } else {
            length = self.record.length();
        }
        let is_same_archive = self.record.form == Form::Measured && stat.size == self.record.stat.size;
        self.record.form = if is_same_archive { Form::Measured } else { copy.record.form };
        self.record.set_extent(stat, length);
        (self.record.path, self.record.rotates, self.record.absence) = (copy.record.path, true, None);
        (self.record.is_held, self.needs_check, self.changed) = (false, false, clock::now());
        (self.search, self.decompressed) = (Search::default(), (0, None));
        (self.loss.is_unseen, self.loss.is_reported) = (false, false);
        Ok(std::mem::replace(&mut self.handle, copy.handle))
    }

    /// A generation for the lines that a writer still adds to a file after its text has moved to a copy. The head is
    /// empty, so no other file can be mistaken for this generation.
    pub fn remnant(mut record: Record, group: Option<usize>, handle: (Contents, Descriptor)) -> io::Result<Self> {
        let end = Fingerprint::at(&handle.0, record.length())?.ok_or(io::ErrorKind::NotFound)?;
        (record.head, record.cursor) = (Fingerprint::default(), Cursor { fingerprint: end, cut: 0 });
        record.is_held = true;
        Ok(Self { needs_check: false, handle: Some(handle), ..Self::of(record, group) })
    }

    /// Records that no file holds the generation any more.
    pub fn set_absent(&mut self, absence: Absence) {
        (self.record.absence, self.record.rotates) = (Some(absence), true);
        (self.record.is_held, self.is_current, self.changed) = (false, false, clock::now());
        self.close();
    }

    /// Moves the cursor. A rewind undoes the move, unless a checkpoint has committed it.
    pub fn seek(&mut self, cursor: Cursor) {
        if cursor.fingerprint.offset < self.record.offset() {
            self.decompressed = (0, None);
        }
        (self.record.cursor, self.search) = (cursor, Search::default());
    }

    /// Makes the offset the place where reading starts, also after a rewind. A shorter text is read from its start.
    pub fn start_at(&mut self, offset: u64) -> io::Result<()> {
        self.committed = Cursor { fingerprint: Fingerprint::at(self.text()?, offset)?.unwrap_or_default(), cut: 0 };
        self.seek(self.committed);
        self.release();
        Ok(())
    }

    /// The offset at which reading stops. A compressed file of unknown length always seems to have one more byte.
    pub fn end(&self) -> u64 {
        let length = match self.record.form {
            Form::Compressed => self.record.length().max(self.record.offset()) + 1,
            _ => self.record.length(),
        };
        length.min(self.limit.unwrap_or(u64::MAX))
    }

    /// How many bytes are waiting to be read.
    pub fn unread(&self) -> u64 {
        if self.is_followed() && !self.is_absent() { self.end().saturating_sub(self.record.offset()) } else { 0 }
    }

    /// How many bytes of an absent generation were seen, and never read.
    pub fn lost(&self) -> u64 {
        if self.is_followed() && self.is_absent() {
            self.record.length().saturating_sub(self.record.offset())
        } else {
            0
        }
    }

    /// Whether the unread text is only an unfinished line, or a record that ends in an unfinished line.
    pub fn waits_inside_line(&self) -> bool {
        self.unread() > 0 && self.search.to >= self.end() && !self.search.can_time_out
    }

    pub fn is_committed(&self) -> bool {
        self.committed == self.record.cursor
    }

    /// Notes that the ledger has this cursor. The generation may since have moved to a copy that ends before the
    /// cursor.
    pub fn commit(&mut self, cursor: Cursor) {
        if cursor.fingerprint.offset >= self.committed.fingerprint.offset {
            self.committed = std::cmp::min_by_key(cursor, self.record.cursor, |it| it.fingerprint.offset);
        }
    }

    /// How long the writer has been silent. Growth that Weir has seen overrides the file's time, because clocks differ.
    pub fn quiet_for(&self) -> Duration {
        clock::since(self.changed).max(clock::age(self.record.grew_after.unwrap_or(self.record.stat.modified)))
    }

    /// How a checkpoint's ranges and gaps name this generation.
    pub fn stream(&self, number: u64) -> Stream {
        let Record { path, stat, head, .. } = &self.record;
        // The inode alone is no identity: inodes are reused, and copytruncate keeps one inode for every generation.
        let identity = || format!("{} {}", machine::hostname(), serde_json::json!([stat.inode, stat.born, head]));
        let name = path.display().to_string();
        Stream { key: number.to_string(), name, identity: (head.offset > 0).then(identity), unit: Unit::Byte }
    }

    /// Reports the generation's position to a checkpoint, with any ranges that can never be read.
    pub fn record_reads(&self, number: u64, reads: &mut Reads) {
        let (stream, offset, length) = (self.stream(number), self.record.offset(), self.record.length());
        self.recorded.inspect(|recorded| reads.resume(&stream, recorded.cursor.fingerprint.offset));
        reads.position(&stream, offset);
        if self.is_absent() {
            reads.lose(&stream, offset..length, "the log was truncated or deleted, and no copy was found");
        }
        if self.loss.original_length > length {
            let cause = self.loss.unseen_end.as_deref().unwrap_or("the log was truncated, and its copy lacks them");
            reads.lose(&stream, length..self.loss.original_length, cause);
        }
        if let Some(cause) = &self.loss.unseen_end {
            reads.lose_rest(&stream, length.max(self.loss.original_length), cause);
        }
    }
}

/// Opens a listed file. Fails with `NotFound` if another file has taken the path since the listing.
pub fn open(entry: &Entry) -> io::Result<Contents> {
    // The path may have become a named pipe, and a blocking open would then wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&entry.path)?;
    let is_listed_file = Stat::from(file.metadata()?).is_same_file(&entry.stat);
    if is_listed_file { Contents::of(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

//! Reads a file's events from any cursor, up to the size that the file had when it was opened.
//!
//! Each read does a bounded amount of work. No line of a compressed file is read before the whole file has been
//! checked.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_core::event::{Batch, DeadLetter, Event, Origin};
use weir_storage::format::avro::ReadError;

use super::datums::Datums;
use super::identity::Identity;
use super::plan::{Deserializer, Spooldir};
use crate::connector::source::KEPT_OF_LONG_EVENT;
use crate::connector::source::file::{Contents, CsvHeader, Ending, SPAN, Text, archive_within, is_open_for_writing};

/// How long a file must be unchanged before it is read, if a writer still has it open.
const OPEN_FILE_SETTLE_TIME: Duration = Duration::from_secs(60);

/// A position in a file. Ledgers store this type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    /// The offset of the next event, or of the Avro block that holds the next event.
    pub offset: u64,
    /// How many datums of the block at `offset` have been read.
    pub datums: u64,
    /// Some part of the file has become a dead letter, so the file is never deleted.
    #[serde(rename = "hasCutEvent")]
    pub has_dead_letter: bool,
    #[serde(default, skip_serializing_if = "Midline::is_no")]
    pub midline: Midline,
    /// The offset is in the decompressed text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_compressed: bool,
}

/// Whether a cursor is inside a line, and what has become of that line's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Midline {
    #[default]
    No,
    /// The line's start was sent because the file ended there. Any rest of the line is a dead letter.
    Sent,
    /// The line's start was refused as too long, and its rest is skipped.
    Refused,
}

impl Midline {
    fn is_no(&self) -> bool {
        *self == Self::No
    }
}

/// How the reading of a file ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Completion {
    Whole,
    /// Nothing past the cursor can be read.
    Damaged,
}

pub struct OpenFile {
    pub path: PathBuf,
    text: Contents,
    pub identity: Identity,
    datums: Option<Datums>,
    csv_header: Option<String>,
    /// The file has been checked, and is neither damaged nor an archive of other files.
    is_checked: bool,
}

/// Whether a file's writer has finished.
#[derive(PartialEq)]
pub enum Writing {
    Over,
    GoesOn,
    /// The writer has long been silent, but keeps the file open, and may be in the middle of an event.
    Stalled,
}

/// The events and dead letters of one read, and the cursor after them.
pub struct ReadOutput<'a> {
    plan: &'a Spooldir,
    stream: String,
    pub batch: Batch,
    pub refused: Vec<DeadLetter>,
    refused_bytes: usize,
    pub cursor: Cursor,
    /// How reading ended. `None` while the file has more to read.
    pub outcome: Option<Completion>,
}

impl OpenFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(File::open(path)?, path)
    }

    pub fn of(file: File, path: &Path) -> io::Result<Self> {
        let (identity, text) = (Identity::of(&file)?, Contents::of(file)?);
        Ok(Self { path: path.to_owned(), identity, text, datums: None, csv_header: None, is_checked: false })
    }

    pub fn file(&self) -> &File {
        self.text.file()
    }

    pub fn is_compressed(&self) -> bool {
        self.text.compressed().is_some()
    }

    /// Whether the writer has finished. A silent writer that never closes the file counts as finished, if its last line
    /// is whole.
    pub fn writing(&self, plan: &Spooldir) -> io::Result<Writing> {
        let is_open = is_open_for_writing(self.file()) == Some(true);
        let settle_timeout = if is_open { plan.settle_time.max(OPEN_FILE_SETTLE_TIME) } else { plan.settle_time };
        if !self.has_been_still_for(settle_timeout)? {
            return Ok(Writing::GoesOn);
        }
        Ok(if is_open && !self.ends_with_whole_line(plan)? { Writing::Stalled } else { Writing::Over })
    }

    fn ends_with_whole_line(&self, plan: &Spooldir) -> io::Result<bool> {
        let has_lines = matches!(plan.deserializer, Deserializer::Lines(_)) && !self.is_compressed();
        let end = self.file().bytes_at(self.identity.size().saturating_sub(2), 2)?;
        // UTF-16 may put a NUL after the LF.
        Ok(has_lines && matches!(end[..], [.., b'\n'] | [b'\n', 0]))
    }

    /// Whether the file has been unchanged for so long. A time far ahead counts too, because a file server's clock may
    /// be fast.
    fn has_been_still_for(&self, time: Duration) -> io::Result<bool> {
        let found = self.file().metadata()?;
        let changed = DateTime::from_timestamp(found.ctime(), found.ctime_nsec() as u32).unwrap_or_default();
        Ok((Utc::now() - changed).abs().to_std().is_ok_and(|age| age >= time))
    }

    pub fn read<'a>(&mut self, plan: &'a Spooldir, cursor: Cursor) -> io::Result<ReadOutput<'a>> {
        let (stream, size) = (self.path.to_string_lossy().into_owned(), self.identity.size());
        let mut output = ReadOutput::new(plan, stream, cursor);
        match plan.deserializer {
            Deserializer::Lines(rules) => {
                // A cursor from Flume or from Weir 0.1.0 counts compressed bytes, so the text is read from its start.
                if self.is_compressed() && !cursor.is_in_compressed {
                    output.cursor = Cursor { is_in_compressed: true, ..Cursor::default() };
                }
                if output.cursor.offset > 0 || self.check(&mut output)? {
                    rules.read(&self.text, size, &mut output)?;
                    if let (None, Some(wanted)) = (&self.csv_header, &plan.csv_header) {
                        self.csv_header = Some(wanted.find(self.file(), rules.input)?.unwrap_or_default());
                    }
                    CsvHeader::set(self.csv_header.as_deref(), &mut output.batch);
                }
            }
            Deserializer::Blob { max_bytes } => read_blob(self.file(), size, max_bytes, &mut output)?,
            Deserializer::Avro { is_literal } => {
                match Datums::read(&mut self.datums, self.text.file(), size, is_literal, &mut output) {
                    Ok(()) => {}
                    Err(ReadError::Io(error)) => return Err(error),
                    Err(ReadError::Damage(cause)) => output.give_up(b"", &cause),
                }
            }
        }
        if output.cursor.offset >= size && !output.cursor.is_in_compressed {
            output.finish();
        }
        plan.set_headers(&mut output.batch, &self.path);
        if !output.refused.is_empty() {
            let mut one = Batch::from_stream(String::new(), [b""].into_iter().collect(), &[0]);
            plan.set_headers(&mut one, &self.path);
            output.refused.iter_mut().for_each(|letter| letter.event.headers = one.event(0).headers);
        }
        Ok(output)
    }

    /// Whether the file's lines may be read. One call does a bounded amount of work, so a large file takes several
    /// calls. A file that fails the check is given up.
    fn check(&mut self, output: &mut ReadOutput) -> io::Result<bool> {
        if self.is_checked {
            return Ok(true);
        }
        let damage = match self.text.compressed() {
            None => archive_within(&self.text.bytes_at(0, SPAN)?).map(str::to_owned),
            Some(text) => match text.check()? {
                None => return Ok(false),
                Some(Ending::Damaged(cause)) => Some(cause),
                Some(Ending::Whole | Ending::Cut) => None,
            },
        };
        self.is_checked = damage.is_none();
        damage.iter().for_each(|cause| output.give_up(b"", cause));
        Ok(self.is_checked)
    }
}

fn read_blob(file: &File, size: u64, max_bytes: u64, output: &mut ReadOutput) -> io::Result<()> {
    let start = output.cursor.offset;
    let length = max_bytes.min(size.saturating_sub(start));
    if length > 0 || size == 0 {
        output.keep(&file.bytes_at(start, length.min(output.max_event_bytes() as u64 + 1))?);
    }
    output.cursor.offset += length;
    Ok(())
}

impl<'a> ReadOutput<'a> {
    fn new(plan: &'a Spooldir, stream: String, cursor: Cursor) -> Self {
        let mut batch = Batch::default();
        batch.add_stream(stream.clone());
        Self { plan, stream, batch, refused: Vec::new(), refused_bytes: 0, cursor, outcome: None }
    }

    pub fn max_event_bytes(&self) -> usize {
        self.plan.max_event_bytes
    }

    pub fn is_full(&self) -> bool {
        self.batch.is_full() || self.refused.len() >= Batch::MAX_EVENTS || self.refused_bytes >= Batch::TARGET_BYTES
    }

    /// Adds the event at the cursor, or a dead letter if the event is too long.
    pub fn keep(&mut self, body: &[u8]) {
        if body.len() > self.plan.max_event_bytes {
            return self.refuse_as_too_long(body);
        }
        self.batch.push(body, Origin { stream: 0, offset: self.cursor.offset });
    }

    pub fn refuse_as_too_long(&mut self, start: &[u8]) {
        let limit = self.plan.max_event_bytes;
        let reason = format!("the event, cut here, is over the limit of {limit} bytes (help: raise maxEventSize)");
        self.refuse(&start[..start.len().min(limit).min(KEPT_OF_LONG_EVENT)], reason);
    }

    pub fn refuse(&mut self, body: &[u8], reason: String) {
        self.refused_bytes += body.len();
        self.cursor.has_dead_letter = true;
        self.refused.push(DeadLetter {
            refused_by: self.plan.name.clone(),
            passed: Vec::new(),
            rewritten: Vec::new(),
            reason,
            event: Event { body: body.to_vec(), ..Event::default() },
            stream: self.stream.clone(),
            offset: self.cursor.offset,
            epoch: None,
        });
    }

    pub fn finish(&mut self) {
        self.outcome.get_or_insert(Completion::Whole);
    }

    /// Ends the file as damaged, with a dead letter. `rest` is what could still be read after the last event.
    pub fn give_up(&mut self, rest: &[u8], cause: &str) {
        let (offset, rest) = (self.cursor.offset, &rest[..rest.len().min(KEPT_OF_LONG_EVENT)]);
        let place = if offset > 0 { format!(" past byte {offset}") } else { String::new() };
        self.refuse(rest, format!("the file cannot be read{place}, and is set aside: {cause}"));
        self.outcome = Some(Completion::Damaged);
    }
}

//! Writes a source's log, which needs no ledger: one write and one sync commit a group of records.
//!
//! Each write ends with a mark. No client has had an acknowledgement for what follows the last mark, so the next start
//! cuts those bytes off.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};

use super::contents::now;
use super::folder::Folder;
use super::log::{Log, LogHandle};
use super::segment::Segment;
use super::{ROLL_DELIVERED_AFTER, Settings, record};

pub struct Appender {
    settings: Settings,
    log: LogHandle,
    current: OpenSegment,
    /// The next segment is created on another thread, so that no client waits for the sync of the folder.
    next: Option<JoinHandle<Result<OpenSegment>>>,
    next_event: u64,
}

struct OpenSegment {
    file: File,
    number: u64,
    /// The length that is synced.
    length: u64,
    first_written: Option<Instant>,
}

impl Appender {
    /// Call this before the log is read, since it cuts off the unfinished write that a crash may have left.
    pub fn open(settings: &Settings) -> Result<Self> {
        let log = Log::hold(&settings.folder)?;
        let mut contents = log.contents.lock();
        let number = contents.unused_number()?;
        // An empty segment may have been made ahead of the one that was being written.
        for &segment in contents.published.iter().rev().take(2) {
            let path = settings.folder.closed(segment);
            cut_unfinished_write(path.path(), segment).with_context(|| format!("cannot recover {path}"))?;
        }
        contents.note_end_of_appending();
        let (next_event, current) = (contents.end()?, OpenSegment::create(&settings.folder, number)?);
        contents.note_appended(number, 0, next_event);
        drop(contents);
        let mut appender = Self { settings: settings.clone(), log, current, next: None, next_event };
        appender.prepare_next();
        Ok(appender)
    }

    /// Numbers, writes and syncs these records. Returns the number and the new length of the segment that has them.
    /// After an error none of the records is in the log, and the call may be tried again.
    pub fn append(&mut self, records: &mut [u8]) -> Result<(u64, u64)> {
        let Settings { folder, reserve, .. } = &self.settings;
        let has_room = !folder.has_less_free_than(records.len() as u64 + reserve);
        ensure!(has_room, "the disk of {} is full (help: free some space)", folder.0);
        let path = folder.closed(self.current.number);
        let end = record::number(records, self.current.number, self.next_event);
        if let Err(error) = self.current.write(records, end) {
            self.current.file.set_len(self.current.length).ok();
            if error.kind() == io::ErrorKind::NotFound {
                self.roll()?;
            }
            return Err(error).with_context(|| format!("cannot write {path}"));
        }
        self.next_event = end;
        self.wake_reader();
        Ok((self.current.number, self.current.length))
    }

    /// Starts a new segment if the current one is full, or if its delivery has begun and it can soon be deleted.
    pub fn roll_if_due(&mut self) -> Result<()> {
        let taken = self.log.contents.lock().taken;
        let is_old = self.current.first_written.is_some_and(|since| since.elapsed() >= ROLL_DELIVERED_AFTER);
        let is_being_delivered = is_old && taken.segment == self.current.number && taken.offset > 0;
        if is_being_delivered || self.current.length >= self.settings.segment_bytes { self.roll() } else { Ok(()) }
    }

    fn roll(&mut self) -> Result<()> {
        let made = self.next.take().and_then(|next| next.join().ok());
        let rolled = made.unwrap_or_else(|| Err(anyhow!("cannot start a thread"))).map(|next| self.current = next);
        self.wake_reader();
        self.prepare_next();
        rolled
    }

    fn prepare_next(&mut self) {
        let (folder, number) = (self.settings.folder.clone(), now().max(self.current.number + 1));
        self.next = thread::Builder::new().spawn(move || OpenSegment::create(&folder, number)).ok();
    }

    fn wake_reader(&self) {
        self.log.contents.lock().note_appended(self.current.number, self.current.length, self.next_event);
        self.log.waker.0.try_send(()).ok();
    }
}

impl Drop for Appender {
    /// Lets the reader pass the last segment, so that the segment can be deleted.
    fn drop(&mut self) {
        self.next.take().map(JoinHandle::join);
        self.log.contents.lock().note_end_of_appending();
        self.log.waker.0.try_send(()).ok();
    }
}

impl OpenSegment {
    fn create(folder: &Folder, number: u64) -> Result<Self> {
        let path = folder.closed(number);
        let create = || {
            let file = File::options().write(true).create_new(true).mode(0o600).open(path.path())?;
            let synced = File::open(folder.path()).and_then(|folder| folder.sync_all());
            synced.inspect_err(|_| drop(fs::remove_file(path.path()))).map(|()| file)
        };
        let file = create().with_context(|| format!("cannot create {path}"))?;
        Ok(Self { file, number, length: 0, first_written: None })
    }

    fn write(&mut self, records: &[u8], next_event: u64) -> io::Result<()> {
        // The disk is full for as long as the file that the failpoint names exists.
        let is_full = || {
            fail::fail_point!("disk-full", |sign: Option<String>| sign
                .is_some_and(|it| std::path::Path::new(&it).exists()));
            false
        };
        if is_full() {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        let first_line = if self.length == 0 { record::first_line(record::FORMAT) } else { String::new() };
        let mut length = self.length;
        for bytes in [first_line.as_bytes(), records, &record::mark(self.number, next_event)] {
            self.file.write_all_at(bytes, length)?;
            length += bytes.len() as u64;
        }
        self.file.sync_data()?;
        if self.file.metadata()?.nlink() == 0 {
            return Err(io::Error::new(io::ErrorKind::NotFound, "something deleted it while it was being written"));
        }
        self.length = length;
        self.first_written.get_or_insert_with(Instant::now);
        Ok(())
    }
}

/// Also syncs the bytes that stay, because a process may have died between a write and its sync.
fn cut_unfinished_write(path: &str, number: u64) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    file.set_len(Segment::new(file.try_clone()?, number, None)?.length_of_whole_writes()?)?;
    file.sync_data()
}

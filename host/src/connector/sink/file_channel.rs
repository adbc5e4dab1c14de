//! The writing half of a file channel, which appends events to the channel's log.
//!
//! Segments are committed through the ledger like any other output files. A segment ends only at a checkpoint, so each
//! segment is committed whole before any of the next segment is committed.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, bail};
use weir_core::event::{Batch, DeadLetter};
use weir_core::fault::Fatal;
use weir_storage::channel_log::{Lineages, Log, LogHandle, ROLL_DELIVERED_AFTER, Settings, closed_segment, record};
use weir_storage::ledger::{FileId, FileNames, FileRecord, Snapshot, StagedFile, Urgency, Writer};
use weir_storage::store::{Access, Location};

use super::{Description, Files, RetryPolicy, Sink, SinkPlan};

/// The size at which a segment ends while disk space is short.
const SMALL_SEGMENT: u64 = 256 * 1024;
/// Free bytes kept for batches that have been read and not yet written. Only an empty channel accepts events with less.
const IN_FLIGHT_BYTES: u64 = 4 << 20;
/// Writes may use the reserve, except for this many bytes, because freeing space takes a commit to a ledger.
const LEFT_FOR_LEDGERS: u64 = 512 * 1024;
/// What a record holds besides a body, with room for the headers of a Kafka source and a few more.
const USUAL_OVERHEAD: usize = 256;

pub struct FileChannelSink {
    settings: Settings,
    log: OnceLock<LogHandle>,
}

impl FileChannelSink {
    pub fn new(settings: Settings) -> Self {
        Self { settings, log: OnceLock::new() }
    }

    fn log(&self) -> Result<&LogHandle> {
        match self.log.get() {
            Some(log) => Ok(log),
            None => Log::hold(&self.settings.folder).map(|log| self.log.get_or_init(|| log)),
        }
    }
}

impl SinkPlan for FileChannelSink {
    fn describe(&self) -> Description {
        let root = self.settings.folder.0.clone();
        let writes = root.to_string();
        let files =
            Files { root, template: String::new(), headers: Vec::new(), time: None, is_local_by_default: false };
        Description { name: self.settings.name.clone(), r#type: "file", writes, files: Some(files) }
    }

    fn state_folder(&self) -> Option<PathBuf> {
        Some(self.settings.folder.entrance().path().into())
    }

    fn open(&self) -> Result<()> {
        self.log().map(drop)
    }

    /// A log whose size cannot be read counts as empty, because the next write will report the error.
    fn pressure(&self) -> Option<String> {
        let Settings { name, folder, capacity, capacity_key, reserve, .. } = &self.settings;
        let size = self.log().and_then(|log| log.size()).unwrap_or(0);
        if size >= *capacity {
            return Some(format!(
                "the channel {name} is full, with {size} events for a {capacity_key} of {capacity} (help: see to its sinks, or raise it)"
            ));
        }
        let reserve = if size > 0 { IN_FLIGHT_BYTES.max(*reserve) } else { *reserve };
        folder.has_less_free_than(reserve).then(|| {
            format!(
                "the disk of {} has under {reserve} bytes free (help: free some space, or lower minimumRequiredSpace)",
                folder.0
            )
        })
    }

    fn committed(&self, ledger: &Snapshot) {
        if let Ok(log) = self.log() {
            log.committed(ledger);
        }
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        self.settings.flume_metrics()
    }

    /// An agent that ran without this ledger's sources may have delivered and deleted a segment that a crash left open.
    fn consumed_files(&self, ledger: &Snapshot) -> Vec<Location> {
        let Ok(log) = self.log() else { return Vec::new() };
        let (folder, taken) = (&self.settings.folder, log.contents.lock().taken);
        let segments = ledger.unpublished_in(&folder.0).filter_map(closed_segment);
        segments.filter(|&segment| segment < taken.segment).map(|segment| folder.closed(segment)).collect()
    }

    fn start<'a>(&'a self, writer: &Arc<Writer>, _: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(Appender {
            plan: self,
            writer: writer.clone(),
            lineages: Lineages::of(&self.settings.folder),
            open: None,
            next_event: None,
            unsynced: 0,
        })
    }
}

struct Appender<'a> {
    plan: &'a FileChannelSink,
    writer: Arc<Writer>,
    lineages: Lineages,
    open: Option<OpenSegment>,
    /// The number of the next event. It is known from the first write on.
    next_event: Option<u64>,
    /// How many events were written since the last checkpoint.
    unsynced: u64,
}

struct OpenSegment {
    file: StagedFile,
    number: u64,
    length: u64,
    since: Instant,
}

impl Appender<'_> {
    /// Records the ledger's location in the channel, for a reader that runs without this flow. Returns the number of
    /// the next event.
    fn join(&self) -> Result<u64> {
        let ledger = self.writer.ledger_folder();
        if !ledger.is_local() {
            bail!(Fatal(format!(
                "its segments are on this host's disk, and other hosts can share the ledger {ledger}\n  \
                 help: remove the source's ledger.dir, or the channel's spool = always"
            )));
        }
        let mut contents = self.plan.log()?.contents.lock();
        contents.folder.link_to(self.writer.snapshot().ledger_id(), ledger)?;
        contents.read_ledgers()?;
        contents.end()
    }

    fn begin(&self, number: u64) -> OpenSegment {
        let folder = &self.plan.settings.folder;
        let names = FileNames { number: self.writer.next_file_number(), published: folder.closed(number) };
        let file = StagedFile::new(&self.writer, &folder.0, names, Access::Owner);
        OpenSegment { file, number, length: 0, since: Instant::now() }
    }

    fn is_segment_full(&self) -> bool {
        let (settings, length) = (&self.plan.settings, self.open.as_ref().map_or(0, |open| open.length));
        length >= settings.segment_bytes || (length >= SMALL_SEGMENT && settings.is_short_of_space())
    }

    /// Whether the open segment is old and fully delivered, so that it should be closed and deleted.
    fn is_segment_spent(&self) -> bool {
        let is_taken = |log: &LogHandle| Some(log.contents.lock().taken.event) >= self.next_event;
        self.open.as_ref().is_some_and(|open| open.since.elapsed() >= ROLL_DELIVERED_AFTER)
            && self.plan.log.get().is_some_and(is_taken)
    }
}

impl Sink for Appender<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let first = self.next_event.map_or_else(|| self.join(), Ok)?;
        let segment = match &self.open {
            Some(open) => open.number,
            None => self.plan.log()?.contents.lock().unused_number()?,
        };
        let mut bytes = Vec::with_capacity(batch.bodies().bytes().len() + USUAL_OVERHEAD * batch.len());
        if self.open.is_none() {
            bytes.extend(record::first_line(record::FORMAT).bytes());
        }
        let tag = self.lineages.tag(batch)?;
        let (mut next, mut refused) = (first, Vec::new());
        for event in 0..batch.len() {
            if record::append(&mut bytes, segment, next, (batch, &tag), event) {
                next += 1;
            } else {
                let reason = "with its headers it is over 1 GiB, which is the most that a file channel takes";
                refused.push(batch.refuse(event, &self.plan.settings.name, reason.to_owned()));
            }
        }
        if next > first {
            let folder = &self.plan.settings.folder;
            if folder.has_less_free_than(bytes.len() as u64 + LEFT_FOR_LEDGERS) {
                bail!("the disk of {} is full (help: free some space, and raise minimumRequiredSpace)", folder.0);
            }
            let mut open = self.open.take().unwrap_or_else(|| self.begin(segment));
            open.length += bytes.len() as u64;
            open.file.write(bytes.into())?;
            (self.open, self.next_event, self.unsynced) = (Some(open), Some(next), self.unsynced + (next - first));
            self.plan.log()?.written.store(next, Ordering::Relaxed);
        }
        Ok(refused)
    }

    fn urgency(&self) -> Urgency {
        if self.is_segment_full() || self.unsynced >= self.plan.settings.half_capacity() {
            Urgency::Now
        } else if self.is_segment_spent() {
            Urgency::Usual
        } else {
            Urgency::Never
        }
    }

    fn prepare(&mut self, close_all: bool) -> Result<Vec<(FileId, FileRecord)>> {
        let is_ending = close_all || self.is_segment_full() || self.is_segment_spent();
        let (Some(mut open), Some(next_event)) = (self.open.take(), self.next_event) else { return Ok(Vec::new()) };
        if std::mem::take(&mut self.unsynced) > 0 {
            open.length += record::HEAD_BYTES as u64;
            open.file.write(record::mark(open.number, next_event).to_vec().into())?;
        }
        if is_ending {
            return Ok(vec![open.file.close()?]);
        }
        Ok(self.open.insert(open).file.sync()?.into_iter().collect())
    }
}

impl Drop for Appender<'_> {
    /// Forgets the uncommitted events, which will be written again after the rewind.
    fn drop(&mut self) {
        if let Some(log) = self.plan.log.get() {
            log.written.store(0, Ordering::Relaxed);
        }
    }
}

//! The running source, which reads one file at a time and asks for a checkpoint when files are ready for disposal.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use weir_core::metrics::{Lag, LagUnit};
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::Reads;
use weir_storage::store::lock;

use super::open_file::{Cursor, OpenFile};
use super::plan::Spooldir;
use super::progress::Progress;
use super::queue::{Next, Queue};
use crate::connector::source::{Purpose, Reading, Source, Start, Unsynced};

/// With `MANY_FILES` finished files, the source asks for a checkpoint at once. With `MOST_FILES` in the ledger, reading
/// pauses, which keeps the ledger's snapshots small.
const MANY_FILES: usize = 1024;
const MOST_FILES: usize = 4096;
const WAIT_FOR_CHECKPOINT: Duration = Duration::from_millis(10);

pub struct Spool {
    plan: Arc<Spooldir>,
    is_drain: bool,
    _lock: File,
    progress: Progress,
    queue: Queue,
    current: Option<(Box<OpenFile>, Cursor)>,
    /// The source reads no more, and waits until its files are disposed of and have left the ledger.
    is_ending: bool,
}

impl Spool {
    pub fn open(plan: Arc<Spooldir>, purpose: Purpose) -> Result<Self> {
        let what = format!("the tracker folder {:?}", plan.tracker_folder);
        let _lock =
            lock::take(&plan.own_folder(), &what, "stop that agent, or give this source a spoolDir of its own")?;
        let is_drain = purpose != Purpose::Follow;
        let (progress, queue) = (Progress::new(plan.clone()), Queue::new(plan.clone(), is_drain));
        Ok(Self { plan, is_drain, _lock, progress, queue, current: None, is_ending: false })
    }

    fn read_from(&mut self, mut file: Box<OpenFile>, cursor: Cursor) -> Reading {
        match file.read(&self.plan, cursor) {
            Ok(read) => {
                self.progress.note(&file, cursor.offset, read.cursor, read.outcome);
                if read.outcome.is_some() {
                    self.queue.noted.remove(&file.path);
                }
                self.current = read.outcome.is_none().then_some((file, read.cursor));
                match read.batch.is_empty() && read.refused.is_empty() {
                    true => Reading::Idle(Duration::ZERO),
                    false => Reading::Events(read.batch, read.refused),
                }
            }
            Err(error) => {
                self.queue.note_failure(&file.path, &error);
                Reading::Idle(Duration::ZERO)
            }
        }
    }
}

impl Source for Spool {
    fn rewind(&mut self, start: &Start) -> Result<()> {
        (self.current, self.is_ending) = (None, false);
        self.queue.start_again();
        self.progress.rewind(start.recorded)
    }

    fn read(&mut self) -> Result<Reading> {
        if self.is_ending {
            let failure = self.fault().map(|(trouble, _)| format!("{}: {trouble}", self.plan.name));
            let has_ended = self.is_drain && self.progress.awaiting_checkpoint() == 0;
            return Ok(if has_ended { Reading::End { failure } } else { Reading::Idle(WAIT_FOR_CHECKPOINT) });
        }
        let next = match self.current.take() {
            Some((file, cursor)) => Next::File(file, cursor),
            None if self.progress.files.len() < MOST_FILES => self.queue.next(&mut self.progress),
            None if self.progress.awaiting_checkpoint() > 0 => Next::Wait(WAIT_FOR_CHECKPOINT),
            None => {
                self.progress.dispose_of_committed();
                Next::Wait(self.plan.poll_delay)
            }
        };
        Ok(match next {
            Next::File(file, cursor) => self.read_from(file, cursor),
            Next::Wait(pause) => Reading::Idle(pause),
            Next::End => {
                self.is_ending = true;
                Reading::Idle(Duration::ZERO)
            }
        })
    }

    fn wind_down(&mut self) -> bool {
        self.is_ending = true;
        self.progress.awaiting_checkpoint() == 0
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.queue.unreadable.ongoing().or(self.progress.stuck.ongoing())
    }

    fn urgency(&self) -> Urgency {
        match self.progress.awaiting_checkpoint() {
            0 if self.progress.reads.is_empty() => Urgency::Never,
            0 => Urgency::Usual,
            1..MANY_FILES if !self.is_ending => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.progress.updates()
    }

    fn take_reads(&mut self) -> Reads {
        self.progress.take_reads()
    }

    fn take_unsynced(&mut self) -> Unsynced {
        std::mem::take(&mut self.progress.unsynced)
    }

    fn committed(&mut self, _: &Partitions) -> Result<()> {
        self.progress.committed();
        Ok(())
    }

    fn note_end(&mut self) -> Result<()> {
        self.queue.note_end(&self.progress)
    }

    fn has_read_to_noted_end(&self) -> bool {
        self.queue.noted.is_empty()
    }

    fn backlog(&self) -> u64 {
        let unread = self.current.iter().map(|(file, cursor)| file.identity.size().saturating_sub(cursor.offset));
        self.queue.bytes + unread.sum::<u64>()
    }

    fn lag(&self) -> Lag {
        Lag { amount: self.backlog(), unit: LagUnit::Bytes, ..Lag::default() }
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let counts = [("lost-bytes", self.queue.lost_bytes), ("damaged-files", self.progress.damaged_files)];
        counts.map(|(name, count)| (format!("{}.{name}", self.plan.name), count)).into()
    }
}

//! The running file sink. It keeps one open file for each bucket, schema and lineage, rolls the files by Flume's rules,
//! and bounds the memory that they use together.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use foldhash::HashMap;
use weir_core::event::{Batch, DeadLetter};
use weir_core::metrics::FileStats;
use weir_core::os::descriptors::OUTPUT_FILES;
use weir_storage::ledger::{FileId, FileNames, FileRecord, StagedFile, Urgency, Writer};
use weir_storage::store::{Access, Location, folder_of, in_parallel};

use super::closer::Closer;
use super::deferred::{DeferredBatch, DeferredEvents};
use super::output::Output;
use super::{FileKey, FileLayout, FileSink, Rolling, Sorted, Sorter};
use crate::connector::sink::Sink;

/// The most bytes that all open files together may hold unwritten.
const BUFFER_BUDGET: usize = 8 * 1024 * 1024;
/// With this many closed files the sink asks for a checkpoint at once, which keeps the ledger's snapshots small.
const MANY_CLOSED: usize = 512;
const MANY_CLOSED_IN_BACKFILL: usize = 8192;
/// A file with this many bytes of bodies takes long to close.
const SLOW_TO_CLOSE: u64 = 8 * 1024 * 1024;

pub struct OpenFiles<'a> {
    sink: &'a FileSink,
    layout: &'a dyn FileLayout,
    sorter: Sorter<'a>,
    /// The events of expired partitions since the flow last asked.
    dropped: u64,
    /// The sink's rules. For Parquet, the size is in bytes of rows, and follows how well the rows compress.
    rolling: Rolling,
    writer: Arc<Writer>,
    open: HashMap<FileKey, Output>,
    deferred: DeferredEvents,
    closer: Closer,
    /// When the last two checkpoints were taken, oldest first.
    checkpoints: [Instant; 2],
    stats: Arc<FileStats>,
}

impl<'a> OpenFiles<'a> {
    pub(super) fn new(sink: &'a FileSink, layout: &'a dyn FileLayout, writer: Arc<Writer>) -> Self {
        let (open, deferred, closer, stats) = Default::default();
        let (sorter, rolling, checkpoints) =
            (Sorter::new(sink, layout, Some(writer.clone())), sink.rolling, [Instant::now(); 2]);
        Self { sink, layout, sorter, dropped: 0, rolling, writer, open, deferred, closer, checkpoints, stats }
    }

    /// Appends events to their file, or defers them if the file cannot be opened now.
    fn place(&mut self, key: FileKey, batch: &Batch, events: &[u32], now: i64) -> Result<()> {
        if self.deferred.holds(&key) || !(self.open.contains_key(&key) || self.can_open_one()) {
            self.deferred.add(key, events);
            return Ok(());
        }
        let mut output = self.take_output(&key, now)?;
        self.append(&mut output, &key, batch, events, now)?;
        self.open.insert(key, output);
        Ok(())
    }

    /// Whether another file can be opened without closing a file that is likely to be needed again at once.
    fn can_open_one(&self) -> bool {
        let [before_last, _] = self.checkpoints;
        self.is_under_limit()
            || (self.deferred.is_empty() && self.open.values().any(|output| output.used < before_last))
    }

    fn write_deferred(&mut self) -> Result<()> {
        let ((batches, by_file), now) = (self.deferred.take(), chrono::Utc::now().timestamp_millis());
        for (key, indexes) in by_file {
            let mut output = self.take_output(&key, now)?;
            for run in indexes.chunk_by(|one, next| one.0 == next.0) {
                let events: Vec<u32> = run.iter().map(|&(_, event)| event).collect();
                let DeferredBatch { batch, arrived } = &batches[run[0].0 as usize];
                self.append(&mut output, &key, batch, &events, *arrived)?;
            }
            self.open.insert(key, output);
            self.keep_to_budget()?;
        }
        Ok(())
    }

    fn take_output(&mut self, key: &FileKey, now: i64) -> Result<Output> {
        match self.open.remove(key) {
            Some(output) => Ok(output),
            None => self.close_one_if_at_limit().map(|()| self.begin(key, now)),
        }
    }

    fn append(
        &mut self,
        output: &mut Output,
        key: &FileKey,
        batch: &Batch,
        mut events: &[u32],
        now: i64,
    ) -> Result<()> {
        while !events.is_empty() {
            let reason = output.filled(&self.rolling);
            let filled = reason.map(|reason| (mem::replace(output, self.begin(key, output.name_millis)), reason));
            events = &events[output.append(batch, events, self.sink.format, &self.rolling, now)?..];
            let Some((filled, reason)) = filled else { continue };
            // Flush the new file first. The sink waits while HDFS syncs a file's first bytes, and a long close would
            // delay that sync.
            if filled.body_bytes >= SLOW_TO_CLOSE {
                output.flush()?;
            }
            self.roll(filled, reason)?;
        }
        Ok(())
    }

    fn begin(&self, key: &FileKey, name_millis: i64) -> Output {
        let FileSink { root, rolling, format, .. } = self.sink;
        let number = self.writer.next_file_number();
        let serial = format!("{}{number:04}", self.writer.id().digits());
        let published = root.join(&self.layout.final_name(&key.bucket, name_millis, &serial));
        let file = StagedFile::new(&self.writer, root, FileNames { number, published }, Access::Everyone);
        let (file, encoder) = (file.in_format(*format).with_manifest_entry(), format.encoder(key.schema.as_ref()));
        Output::new(file, encoder, name_millis, self.layout.period_end(&key.bucket), rolling)
    }

    /// Whether another file may be opened. Each sink may have one file, however scarce descriptors are.
    fn is_under_limit(&self) -> bool {
        self.open.is_empty() || (self.open.len() < self.sink.rolling.max_open_files && OUTPUT_FILES.has_room())
    }

    fn close_one_if_at_limit(&mut self) -> Result<()> {
        if self.is_under_limit() {
            return Ok(());
        }
        let least_recent = self.open.iter().min_by_key(|(_, output)| output.used).map(|(key, _)| key.clone());
        let output = least_recent.and_then(|key| self.open.remove(&key));
        output.map_or(Ok(()), |output| self.roll(output, "hdfs.maxOpenFiles"))
    }

    fn roll(&mut self, output: Output, reason: &'static str) -> Result<()> {
        self.stats.note_roll(reason, output.opened);
        let (sink, file) = (&self.sink.name, output.name());
        tracing::debug!("{sink}: rolled {file} after {} events: {reason}", output.events);
        self.closer.begin(output, &self.stats.calls)
    }

    fn keep_to_budget(&mut self) -> Result<()> {
        let buffered: usize = self.open.values().map(Output::unwritten).sum();
        if buffered <= BUFFER_BUDGET {
            return Ok(());
        }
        // Afterwards, the files that were not flushed hold under half the budget together.
        let share = BUFFER_BUDGET / 2 / self.open.len();
        let fullest = self.open.values_mut().filter(|output| output.unwritten() > share);
        in_parallel(fullest, Output::flush).into_iter().collect()
    }
}

impl Sink for OpenFiles<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let now = chrono::Utc::now().timestamp_millis();
        let Sorted { rows, files, refused, expired } = self.sorter.sort(batch, now)?;
        let records = rows.as_ref().unwrap_or(batch);
        (self.rolling.bytes, self.dropped) = (self.sorter.roll_size(), self.dropped + expired);
        self.stats.note_events(files.iter().map(|(key, events)| (folder_of(&key.bucket), events.len())));
        files.into_iter().try_for_each(|(key, events)| self.place(key, records, &events, now))?;
        self.deferred.end_batch(records, now);
        if self.deferred.is_overdue() {
            self.write_deferred()?;
        }
        self.keep_to_budget()?;
        Ok(refused)
    }

    fn take_dropped(&mut self) -> u64 {
        mem::take(&mut self.dropped)
    }

    fn report_to(&mut self, stats: &Arc<FileStats>) {
        self.stats = stats.clone();
    }

    fn tick(&mut self) -> Result<()> {
        self.stats.note_open(self.open.values().map(|output| output.opened));
        let (rolling, now) = (&self.sink.rolling, Instant::now());
        let expired: Vec<_> = self.open.extract_if(|_, output| output.expired(rolling, now).is_some()).collect();
        expired.into_iter().try_for_each(|(_, output)| {
            let reason = output.expired(rolling, now).unwrap_or_default();
            self.roll(output, reason)
        })
    }

    fn close(&mut self, files: &BTreeSet<Location>) -> Result<()> {
        let named: Vec<_> = self.open.extract_if(|_, output| files.contains(output.name())).collect();
        named.into_iter().try_for_each(|(_, output)| self.roll(output, "hdfs.complete.after"))
    }

    fn urgency(&self) -> Urgency {
        match self.closer.count() {
            _ if self.deferred.is_full() => Urgency::Now,
            0 => Urgency::Never,
            MANY_CLOSED.. if self.deferred.is_empty() => Urgency::Now,
            MANY_CLOSED_IN_BACKFILL.. => Urgency::Now,
            _ => Urgency::Soon,
        }
    }

    fn is_gathering(&self) -> bool {
        self.deferred.is_backfill()
    }

    fn prepare(&mut self, close_all: bool) -> Result<Vec<(FileId, FileRecord)>> {
        self.checkpoints = [self.checkpoints[1], Instant::now()];
        self.write_deferred()?;
        if close_all {
            mem::take(&mut self.open).into_values().try_for_each(|output| self.roll(output, "stop"))?;
        }
        self.stats.note_open(self.open.values().map(|output| output.opened));
        let mut records = Vec::new();
        let sync = |output: &mut Output| output.sync().inspect(|_| self.stats.calls.note_progress());
        for synced in in_parallel(self.open.values_mut().filter(|output| !output.is_synced()), sync) {
            records.extend(synced?);
        }
        records.extend(self.closer.finish(&self.stats.calls)?);
        Ok(records)
    }
}

//! One open file of a sink. It encodes events into frames, writes the frames in order, and says when a rolling rule
//! closes the file.

use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::event::{Batch, TIMESTAMP, parse_timestamp};
use weir_core::os::descriptors::{Descriptor, OUTPUT_FILES};
use weir_storage::format::{Encoder, FRAME_BYTES, Format};
use weir_storage::ledger::{FileId, FileRecord, StagedFile};
use weir_storage::store::Location;

use super::Rolling;
use super::compressors::Frames;

pub struct Output {
    file: StagedFile,
    encoder: Box<dyn Encoder>,
    frames: Frames,
    /// The time in the file's name, in milliseconds. As in Flume, the next file keeps this time after a roll by size or
    /// count.
    pub name_millis: i64,
    /// When the table partition's period ends. Events written after that count as late.
    period_end: Option<i64>,
    /// How long the file may stay open, and the rule that sets the limit.
    lifetime: Option<(Duration, &'static str)>,
    pub events: u64,
    pub body_bytes: u64,
    /// How many more bytes the file could take at the last write, if the store sets a limit.
    bytes_left: Option<u64>,
    pub opened: Instant,
    pub used: Instant,
    _descriptor: Descriptor,
}

impl Output {
    pub fn new(
        file: StagedFile,
        encoder: Box<dyn Encoder>,
        name_millis: i64,
        period_end: Option<i64>,
        rolling: &Rolling,
    ) -> Self {
        let (frames, now) = (Frames::default(), Instant::now());
        let lifetime = rolling.lifetime(chrono::Utc::now().timestamp_millis(), period_end);
        let (events, body_bytes, bytes_left) = (0, 0, None);
        Self {
            file,
            encoder,
            frames,
            name_millis,
            period_end,
            lifetime,
            events,
            body_bytes,
            bytes_left,
            opened: now,
            used: now,
            _descriptor: OUTPUT_FILES.take(),
        }
    }

    pub fn name(&self) -> &Location {
        self.file.published_name()
    }

    /// Appends events until the file is full, and returns how many were appended. `now` is in milliseconds since the
    /// epoch.
    pub fn append(
        &mut self,
        batch: &Batch,
        events: &[u32],
        format: Format,
        rolling: &Rolling,
        now: i64,
    ) -> Result<usize> {
        let timestamps = batch.header(TIMESTAMP).filter(|_| format.stores_time());
        self.reserve(batch, events, rolling)?;
        let mut taken = 0;
        for event in events.iter().map(|&event| event as usize) {
            if self.filled(rolling).is_some() {
                break;
            }
            let time = timestamps.and_then(|column| parse_timestamp(column.get(event)?));
            self.encoder.append(batch, event, time.unwrap_or(now));
            self.events += 1;
            self.body_bytes += batch.bodies().get(event).len() as u64;
            taken += 1;
        }
        self.file.count_events(batch, &events[..taken], self.period_end.is_some_and(|end| now >= end));
        if self.encoder.buffered() >= FRAME_BYTES {
            self.end_frame()?;
        }
        while self.frames.is_one_due() {
            self.write_oldest_frame()?;
        }
        self.used = Instant::now();
        Ok(taken)
    }

    /// The bytes that the file holds in memory, measured before compression.
    pub fn unwritten(&self) -> usize {
        self.encoder.buffered() + self.frames.bytes()
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.encoder.buffered() > 0 {
            self.end_frame()?;
        }
        while self.write_oldest_frame()? {}
        Ok(())
    }

    pub fn is_synced(&self) -> bool {
        self.unwritten() == 0 && self.file.is_synced()
    }

    pub fn sync(&mut self) -> Result<Option<(FileId, FileRecord)>> {
        self.flush()?;
        Ok(self.file.sync()?)
    }

    pub fn close(mut self) -> Result<(FileId, FileRecord)> {
        self.flush()?;
        Ok(self.file.close()?)
    }

    /// If the file is full, returns the name of the rule that allows no further event.
    pub fn filled(&self, rolling: &Rolling) -> Option<&'static str> {
        if self.bytes_left.is_some_and(|bytes_left| self.unwritten() as u64 >= bytes_left) {
            return Some("failing-datanode");
        }
        rolling.reached(self.events, self.body_bytes)
    }

    /// If a timer has run out, returns the name of its rule.
    pub fn expired(&self, rolling: &Rolling, now: Instant) -> Option<&'static str> {
        let by_age = self.lifetime.filter(|(limit, _)| now - self.opened >= *limit).map(|(_, rule)| rule);
        by_age.or(rolling.idle.is_some_and(|limit| now - self.used >= limit).then_some("hdfs.idleTimeout"))
    }

    /// Reserves memory for as many of the events as fit in the file. A frame that is half full is ended first, because
    /// a new frame costs less than reallocating the old one.
    fn reserve(&mut self, batch: &Batch, events: &[u32], rolling: &Rolling) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        for &event in events {
            (count, bytes) = (count + 1, bytes + batch.bodies().get(event as usize).len());
            if rolling.reached(self.events + count as u64, self.body_bytes + bytes as u64).is_some() {
                break;
            }
        }
        let buffered = self.encoder.buffered();
        if buffered >= FRAME_BYTES / 2 && buffered + bytes > FRAME_BYTES {
            self.end_frame()?;
        }
        self.encoder.reserve(count, bytes);
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        let bytes = self.encoder.buffered();
        Ok(self.frames.push(self.encoder.take_frame(), bytes)?)
    }

    /// Returns false if no frame is queued.
    fn write_oldest_frame(&mut self) -> Result<bool> {
        let Some(frame) = self.frames.pop()? else { return Ok(false) };
        self.file.write(frame)?;
        self.bytes_left = self.file.room();
        Ok(true)
    }
}

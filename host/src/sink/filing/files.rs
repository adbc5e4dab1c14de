//! A sink's open files: one for each bucket and schema, rolled by Flume's rules, within one budget of memory.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use foldhash::HashMap;

use super::schemas::Schemas;
use super::{Filing, Layout, Rolling, Route, partition_of};
use crate::event::{Batch, DeadLetter, TIMESTAMP, parse_timestamp};
use crate::format::Encoder;
use crate::format::avro::Schema;
use crate::ledger::{FileId, FileRecord, Names, StagedFile, Urgency, Writer};
use crate::sink::Sink;
use crate::store::{Access, Location, in_parallel};
use crate::vitals::FileMeter;

const FRAME_BYTES: usize = 256 * 1024;
/// For the unwritten events of all open files together.
const BUFFER_BUDGET: usize = 8 * 1024 * 1024;
/// Closing is slow and mostly waits, so rolled files are closed this many at a time.
const CLOSE_TOGETHER: usize = 16;
/// This many closed files ask for a checkpoint at once, which keeps snapshots small.
const MANY_CLOSED: usize = 512;

pub struct Files<'a> {
    sink: &'a Filing,
    layout: &'a dyn Layout,
    schemas: Option<Schemas<'a>>,
    writer: Arc<Writer>,
    open: HashMap<Slot, Output>,
    rolled: Vec<Output>,
    closed: Vec<(FileId, FileRecord)>,
    meter: Arc<FileMeter>,
}

/// What the events of one file have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Slot {
    bucket: String,
    schema: Option<Arc<Schema>>,
}

struct Output {
    file: StagedFile,
    encoder: Box<dyn Encoder>,
    /// Milliseconds that start the name's digits. A roll by size or count keeps them, as in Flume.
    stamp: i64,
    /// What is written from then on is late.
    period_end: Option<i64>,
    events: u64,
    body_bytes: u64,
    /// As of the last write.
    room: Option<u64>,
    opened: Instant,
    used: Instant,
}

impl Output {
    fn flush(&mut self) -> Result<()> {
        if self.encoder.buffered() > 0 {
            self.file.write(self.encoder.take_frame()?)?;
            self.room = self.file.room();
        }
        Ok(())
    }

    /// The key of the rule that allows no further event.
    fn filled(&self, rolling: &Rolling) -> Option<&'static str> {
        if self.room.is_some_and(|room| self.encoder.buffered() as u64 >= room) {
            return Some("failing-datanode");
        }
        let by_count = rolling.events.is_some_and(|limit| self.events >= limit).then_some("hdfs.rollCount");
        by_count.or(rolling.bytes.is_some_and(|limit| self.body_bytes >= limit).then_some("hdfs.rollSize"))
    }

    /// The key of the timer that has run out.
    fn expired(&self, rolling: &Rolling, now: Instant) -> Option<&'static str> {
        let by_age = rolling.interval.is_some_and(|limit| now - self.opened >= limit).then_some(rolling.interval_key);
        by_age.or(rolling.idle.is_some_and(|limit| now - self.used >= limit).then_some("hdfs.idleTimeout"))
    }
}

impl<'a> Files<'a> {
    pub(super) fn new(sink: &'a Filing, layout: &'a dyn Layout, writer: Arc<Writer>) -> Self {
        let schemas = sink.schema_rules.as_ref().map(Schemas::new);
        Self {
            sink,
            layout,
            schemas,
            writer,
            open: HashMap::default(),
            rolled: Vec::new(),
            closed: Vec::new(),
            meter: Arc::default(),
        }
    }

    fn append(&mut self, slot: Slot, batch: &Batch, events: &[u32], now: i64) -> Result<()> {
        let mut output = match self.open.remove(&slot) {
            Some(output) => output,
            None => {
                self.make_room()?;
                self.begin(&slot, now)
            }
        };
        let timestamps = batch.header(TIMESTAMP).filter(|_| self.sink.format.stores_time());
        let (are_late, mut counted) = (output.period_end.is_some_and(|end| now >= end), 0);
        for (index, event) in events.iter().map(|&event| event as usize).enumerate() {
            if let Some(reason) = output.filled(&self.sink.rolling) {
                output.file.count_events(batch, &events[mem::replace(&mut counted, index)..index], are_late);
                let next = self.begin(&slot, output.stamp);
                self.roll(mem::replace(&mut output, next), reason)?;
            }
            let time = timestamps.and_then(|column| parse_timestamp(column.get(event)?));
            output.encoder.append(batch, event, time.unwrap_or(now));
            output.events += 1;
            output.body_bytes += batch.bodies().get(event).len() as u64;
        }
        output.file.count_events(batch, &events[counted..], are_late);
        if output.encoder.buffered() >= FRAME_BYTES {
            output.flush()?;
        }
        output.used = Instant::now();
        self.open.insert(slot, output);
        Ok(())
    }

    fn begin(&self, slot: &Slot, stamp: i64) -> Output {
        let Filing { root, in_use, format, .. } = self.sink;
        let number = self.writer.next_file_number();
        let serial = format!("{}{number:04}", self.writer.id().digits());
        let published = root.join(&self.layout.final_name(&slot.bucket, stamp, &serial));
        let in_use = published.parent().join(&[&in_use.prefix, published.name(), &in_use.suffix].concat());
        let file = StagedFile::new(&self.writer, root, Names { number, in_use, published }, Access::Everyone);
        let (file, encoder) =
            (file.ending_with(format.ending()).with_account(), format.encoder(slot.schema.as_deref()));
        let (now, period_end) = (Instant::now(), self.layout.period_end(&slot.bucket));
        Output { file, encoder, stamp, period_end, events: 0, body_bytes: 0, room: None, opened: now, used: now }
    }

    fn make_room(&mut self) -> Result<()> {
        if self.open.len() < self.sink.rolling.max_open_files {
            return Ok(());
        }
        let least_recent = self.open.iter().min_by_key(|(_, output)| output.used).map(|(slot, _)| slot.clone());
        let output = least_recent.and_then(|slot| self.open.remove(&slot));
        output.map_or(Ok(()), |output| self.roll(output, "hdfs.maxOpenFiles"))
    }

    fn roll(&mut self, output: Output, reason: &'static str) -> Result<()> {
        self.meter.note_roll(reason, output.opened);
        let (sink, file) = (&self.sink.name, output.file.published_name());
        tracing::debug!("{sink}: rolled {file} after {} events: {reason}", output.events);
        self.rolled.push(output);
        if self.rolled.len() >= CLOSE_TOGETHER { self.close_rolled() } else { Ok(()) }
    }

    fn close_rolled(&mut self) -> Result<()> {
        let close = |mut output: Output| output.flush().and_then(|()| Ok(output.file.close()?));
        for closed in
            in_parallel(mem::take(&mut self.rolled), |it| close(it).inspect(|_| self.meter.calls.note_progress()))
        {
            self.closed.push(closed?);
        }
        Ok(())
    }

    fn keep_to_budget(&mut self) -> Result<()> {
        let buffered: usize = self.open.values().map(|output| output.encoder.buffered()).sum();
        if buffered <= BUFFER_BUDGET {
            return Ok(());
        }
        // The files that stay hold under half the budget between them.
        let share = BUFFER_BUDGET / 2 / self.open.len();
        let fullest = self.open.values_mut().filter(|output| output.encoder.buffered() > share);
        in_parallel(fullest, Output::flush).into_iter().collect()
    }
}

impl Sink for Files<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let now = chrono::Utc::now().timestamp_millis();
        let schemas = self.schemas.as_mut().map(|schemas| schemas.of_each_event(batch)).transpose()?;
        let schema_of = |event: u32| schemas.as_ref().map(|schemas| schemas[event as usize].as_ref()).transpose();
        let mut refused = Vec::new();
        let routes = self.layout.route(batch, now);
        self.meter.note_events(
            routes.iter().filter_map(|it| Some((partition_of(it.bucket.as_ref().ok()?), it.events.len()))),
        );
        for Route { bucket, events } in routes {
            for events in events.chunk_by(|&one, &next| schema_of(one) == schema_of(next)) {
                match (&bucket, schema_of(events[0])) {
                    (Ok(bucket), Ok(schema)) => {
                        self.append(Slot { bucket: bucket.clone(), schema: schema.cloned() }, batch, events, now)?;
                    }
                    (Err(reason), _) | (_, Err(reason)) => {
                        let refuse = |&event| batch.refuse(event as usize, &self.sink.name, reason.clone());
                        refused.extend(events.iter().map(refuse));
                    }
                }
            }
        }
        self.keep_to_budget()?;
        Ok(refused)
    }

    fn report_to(&mut self, meter: &Arc<FileMeter>) {
        self.meter = meter.clone();
    }

    fn tick(&mut self) -> Result<()> {
        self.meter.note_open(self.open.values().map(|output| output.opened));
        let (rolling, now) = (&self.sink.rolling, Instant::now());
        let expired: Vec<_> = self.open.extract_if(|_, output| output.expired(rolling, now).is_some()).collect();
        expired.into_iter().try_for_each(|(_, output)| {
            let reason = output.expired(rolling, now).unwrap_or_default();
            self.roll(output, reason)
        })
    }

    fn close(&mut self, files: &BTreeSet<Location>) -> Result<()> {
        let named: Vec<_> = self.open.extract_if(|_, output| files.contains(output.file.published_name())).collect();
        named.into_iter().try_for_each(|(_, output)| self.roll(output, "hdfs.complete.after"))
    }

    fn urgency(&self) -> Urgency {
        match self.rolled.len() + self.closed.len() {
            0 => Urgency::Never,
            1..MANY_CLOSED => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    fn prepare(&mut self, close_all: bool) -> Result<Vec<(FileId, FileRecord)>> {
        if close_all {
            mem::take(&mut self.open).into_values().try_for_each(|output| self.roll(output, "stop"))?;
        }
        self.meter.note_open(self.open.values().map(|output| output.opened));
        self.close_rolled()?;
        let mut records = mem::take(&mut self.closed);
        let changed = self.open.values_mut().filter(|output| output.encoder.buffered() > 0 || !output.file.is_synced());
        let sync = |output: &mut Output| output.flush().and_then(|()| Ok(output.file.sync()?));
        for synced in in_parallel(changed, |output| sync(output).inspect(|_| self.meter.calls.note_progress())) {
            records.extend(synced?);
        }
        Ok(records)
    }
}

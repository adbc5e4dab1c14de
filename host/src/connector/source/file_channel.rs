//! The reading half of a file channel. Push sources read their own logs with the same [`ChannelReader`].
//!
//! A segment is deleted only after a checkpoint has passed its last event. Damaged bytes are skipped and kept aside,
//! and the events lost with them are recorded as a gap.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use serde::Deserialize;
use weir_core::fault::Fault;
use weir_storage::channel_log::{Contents, Log, LogHandle, Position, Reader, Settings, Step};
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::{Reads, Stream, Unit};

use super::{Description, Purpose, Reading, Source, SourcePlan, Start};

const PARTITION: &str = "log";
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// An upstream flow that has not started within this time is assumed to be gone from the configuration.
const UNTENDED_AFTER: Duration = Duration::from_secs(60);

pub struct FileChannelSource(pub Settings);

impl SourcePlan for FileChannelSource {
    fn describe(&self) -> Description {
        let (name, reads) = (self.0.name.clone(), vec![self.0.folder.0.to_string()]);
        Description { name, r#type: "file", reads, headers: None, max_event_bytes: 1 << 30 }
    }

    fn state_folder(&self) -> Option<PathBuf> {
        Some(self.0.folder.exit().path().into())
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        self.0.flume_metrics()
    }

    fn log(&self) -> Option<&Settings> {
        Some(&self.0)
    }

    fn open(&self, _: Purpose) -> Result<Box<dyn Source>> {
        Ok(Box::new(ChannelReader::open(&self.0)?))
    }

    fn connect(&self) -> Result<String> {
        Ok(format!("events that wait: {}", Contents::size_of(&self.0.folder)?))
    }

    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        let contents = Mutex::new(Contents::read(&self.0.folder)?);
        let (mut reader, mut readings) = (Reader::new(&self.0.folder, contents.lock().taken), Vec::new());
        while readings.len() < most {
            match reader.step(&contents)? {
                Step::Events(batch) => {
                    let wanted = 0..batch.len().min(most - readings.len()) as u32;
                    readings.extend(wanted.map(|event| Reading::Events(batch.select(&[event]), Vec::new())));
                }
                Step::End => break,
                _ => {}
            }
        }
        Ok(readings)
    }
}

pub struct ChannelReader {
    settings: Settings,
    log: LogHandle,
    reader: Reader,
    /// The reader's position at the latest checkpoint barrier.
    at_barrier: Position,
    /// The number after the last event at `note_end`. It is cleared when the reader finds that there is no more to
    /// read.
    noted_end: Option<u64>,
    is_sealed: bool,
    opened: Instant,
    swept: Instant,
    sweeping: Fault,
    lost_events: u64,
    damaged_bytes: u64,
    /// Holds only losses. The sources that first read the events record what was read.
    reads: Reads,
    /// The first event that a deleted or short segment lacks, until a later segment shows how many events are lost.
    missing_from: Option<u64>,
}

impl ChannelReader {
    pub fn open(settings: &Settings) -> Result<Self> {
        let log = Log::hold(&settings.folder)?;
        let taken = log.contents.lock().taken;
        Ok(Self {
            settings: settings.clone(),
            log,
            reader: Reader::new(&settings.folder, taken),
            at_barrier: taken,
            noted_end: None,
            is_sealed: false,
            opened: Instant::now(),
            swept: Instant::now(),
            sweeping: Fault::new(&settings.name),
            lost_events: 0,
            damaged_bytes: 0,
            reads: Reads::default(),
            missing_from: None,
        })
    }

    /// How far the source has read.
    pub fn position(&self) -> Position {
        self.reader.position
    }

    /// The reader's position at the latest checkpoint barrier.
    pub fn position_at_barrier(&self) -> Position {
        self.at_barrier
    }

    fn stream(&self) -> Stream {
        let name = self.settings.folder.0.to_string();
        Stream { key: name.clone(), name, identity: None, unit: Unit::Event }
    }

    /// Tells the log that the events before the barrier are delivered, which frees their capacity.
    fn release_delivered(&self) -> Result<()> {
        let taken = self.log.take(self.at_barrier)?;
        self.settings.position_copy.iter().for_each(|position_copy| position_copy.note(taken));
        Ok(())
    }

    /// Deletes the segments whose events have all been delivered.
    fn sweep(&mut self) {
        self.swept = Instant::now();
        let is_late = self.is_sealed || self.opened.elapsed() >= UNTENDED_AFTER;
        match self.log.sweep().and_then(|()| if is_late { self.log.remove_unused_ledgers() } else { Ok(()) }) {
            Ok(()) => self.sweeping.clear(),
            Err(error) => self.sweeping.raise(format!("{error:#}. Its events are delivered, and it only takes space")),
        }
    }
}

impl Source for ChannelReader {
    fn rewind(&mut self, Start { recorded, .. }: &Start) -> Result<()> {
        let saved = recorded.get(PARTITION).map(|partition| Position::deserialize(&*partition.position)).transpose();
        let saved =
            saved.with_context(|| format!("{}: the ledger's position is not a channel's", self.settings.name))?;
        let mut contents = self.log.contents.lock();
        let saved = saved.unwrap_or(contents.taken);
        self.at_barrier = contents.resume_from(saved)?;
        drop(contents);
        (self.reads, self.missing_from) = (Reads::default(), None);
        if self.at_barrier.event < saved.event {
            let cause = "it was put back from an older copy. Events that waited in the newer one are lost, and sources \
                         that were put back with it repeat what had been delivered since";
            self.reads.lose_rest(&self.stream(), saved.event, cause);
        }
        self.reader = Reader::new(&self.settings.folder, self.at_barrier);
        self.release_delivered()?;
        Ok(())
    }

    fn read(&mut self) -> Result<Reading> {
        let name = &self.settings.name;
        loop {
            match self.reader.step(&self.log.contents).with_context(|| name.clone())? {
                Step::Events(batch) => return Ok(Reading::Events(batch, Vec::new())),
                Step::End if self.is_sealed => return Ok(Reading::End { failure: None }),
                Step::End => {
                    self.noted_end = None;
                    return Ok(Reading::Idle(Duration::MAX));
                }
                Step::Damage(range) => {
                    let (bytes, offset) = (range.end - range.start, range.start);
                    let segment = self.settings.folder.closed(self.reader.position.segment);
                    let kept = self.reader.set_aside(range).with_context(|| name.clone())?;
                    self.damaged_bytes += bytes;
                    if self.log.cut_short.contains(&self.reader.position.segment) {
                        self.missing_from.get_or_insert(self.reader.position.event);
                    }
                    tracing::warn!(
                        "{name}: {bytes} bytes at offset {offset} of {segment} are torn or damaged. \
                         They are skipped, and kept in {kept}"
                    );
                }
                Step::Gap(events) => {
                    let end = self.reader.position.event;
                    self.reads.lose(&self.stream(), end - events..end, "a segment was damaged or deleted");
                    (self.lost_events, self.missing_from) = (self.lost_events.saturating_add(events), None);
                    tracing::error!(
                        "{name}: events lost to a damaged or deleted segment: {events} \
                         (help: check the disk of {}, and that nothing else writes there)",
                        self.settings.folder.0
                    );
                }
                Step::Missing(segment) => {
                    self.missing_from.get_or_insert(self.reader.position.event);
                    tracing::error!("{name}: {segment} was deleted before it was delivered");
                }
            }
        }
    }

    fn waker(&self) -> Option<Receiver<()>> {
        Some(self.log.waker.1.clone())
    }

    fn seal(&mut self) {
        self.is_sealed = true;
        self.log.waker.0.try_send(()).ok();
    }

    /// Sweeps regularly, because a segment may be delivered before it is published, and can be deleted only afterwards.
    fn watch(&mut self) {
        if self.swept.elapsed() >= SWEEP_EVERY {
            self.sweep();
        }
    }

    fn fault(&self) -> Option<(String, Duration)> {
        None
    }

    fn urgency(&self) -> Urgency {
        match self.reader.position {
            position if position == self.at_barrier => Urgency::Never,
            position if position.event.saturating_sub(self.at_barrier.event) >= self.settings.half_capacity() => {
                Urgency::Now
            }
            position if position.segment > self.at_barrier.segment && self.settings.is_short_of_space() => Urgency::Now,
            _ => Urgency::Usual,
        }
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.at_barrier = self.reader.position;
        let position = Arc::new(serde_json::to_value(self.at_barrier).expect("a position holds only numbers"));
        [Update::Claim(position.clone()), Update::Advance(position)].map(|update| (PARTITION.to_owned(), update)).into()
    }

    fn take_reads(&mut self) -> Reads {
        if let Some(first) = self.missing_from.take() {
            self.reads.lose_rest(&self.stream(), first, "a segment was deleted or cut short");
        }
        std::mem::take(&mut self.reads)
    }

    fn committed(&mut self, _: &Partitions) -> Result<()> {
        self.release_delivered()?;
        self.sweep();
        Ok(())
    }

    fn note_end(&mut self) -> Result<()> {
        self.noted_end = Some(self.log.contents.lock().end()?);
        Ok(())
    }

    fn has_read_to_noted_end(&self) -> bool {
        self.noted_end.is_none_or(|end| self.reader.position.event >= end)
    }

    fn backlog(&self) -> u64 {
        self.log.contents.lock().end().map_or(0, |end| end.saturating_sub(self.reader.position.event))
    }

    fn fill(&self) -> Option<f64> {
        Some((self.log.size().ok()? as f64 / self.settings.capacity as f64).min(1.0))
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let name = &self.settings.name;
        vec![(format!("{name}.lost-events"), self.lost_events), (format!("{name}.damaged-bytes"), self.damaged_bytes)]
    }
}

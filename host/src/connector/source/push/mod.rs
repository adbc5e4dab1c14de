//! The base of the sources that cannot be asked for their events again: the listeners and `exec`.
//!
//! Such a source is a [`Producer`]. It appends its events to a write-ahead log on local disk, and acknowledges them to
//! its client only once they are synced there. The flow reads the log as it reads a file channel, so an acknowledged
//! event survives a crash or an outage of the sink.

mod inbox;
mod parcel;
mod queue;
mod reader;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use weir_core::config::{Bytes, Section};
use weir_storage::channel_log::{Folder, Settings};
use weir_storage::store::Location;

pub use self::inbox::Inbox;
pub use self::parcel::Parcel;
use super::sample::one_by_one;
use super::{Description, Purpose, Reading, Readings, Sample, Source, SourcePlan};
use crate::connector::protocol::net::Binding;

/// Turns a sample into events. Each call gives a line with its newline, or a piece of a long line.
///
/// An empty piece marks the end of the sample. If the last line has no newline, the newline that a client would have
/// sent follows the empty piece.
pub type Sampler<'a> = Box<dyn FnMut(&[u8], &mut Parcel) + 'a>;

/// The part of a source that receives events, and puts them into the source's log.
pub trait Producer: Send + Sync + 'static {
    fn describe(&self) -> Description;

    fn bindings(&self) -> Vec<Binding<'_>> {
        Vec::new()
    }

    /// Binds the producer's ports and starts its threads, which keep clones of the [`Inbox`]. The producer has ended
    /// when the last clone is dropped, which must happen soon after [`Inbox::is_closing`]. It may then be started
    /// again.
    fn start(&self, inbox: Inbox) -> Result<()>;

    /// Whether the producer ends by itself. A drain starts only a producer that does.
    fn has_end(&self) -> bool {
        false
    }

    /// The producer's current fault, and how long the fault has lasted. A drain fails if the producer ends with a
    /// fault.
    fn fault(&self) -> Option<(String, Duration)> {
        None
    }

    /// For `check --connect`: tests whether the producer could start, and says what was found.
    fn connect(&self) -> Result<String>;

    /// Makes the events that the producer would make if one client sent it a sample. `None` if its events are not
    /// lines.
    fn sampler(&self) -> Option<Sampler<'_>> {
        None
    }

    /// The Flume metrics that only the producer can know, under Flume's names.
    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// Reads the keys that all producers share, and returns the source's plan. `producer` is `None` if its own keys have
/// errors.
pub fn plan(keys: &mut Section, producer: Option<impl Producer>) -> Option<Box<dyn SourcePlan>> {
    let Bytes(capacity) = keys.or(
        "bufferSize",
        "64MiB",
        "The most that its log on disk holds of events that wait for a checkpoint. When it is full, clients wait.",
    );
    // The planner sets the folder later, because the folder depends on the source's channels.
    let log = Settings::plain(keys.name(), Folder(Location::new("", "/")));
    Some(Box::new(Push { producer: Arc::new(producer?), capacity, log }))
}

#[derive(Clone)]
struct Push {
    producer: Arc<dyn Producer>,
    capacity: u64,
    log: Settings,
}

impl SourcePlan for Push {
    fn describe(&self) -> Description {
        self.producer.describe()
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        self.producer.bindings()
    }

    fn replays(&self) -> bool {
        false
    }

    fn log(&self) -> Option<&Settings> {
        Some(&self.log)
    }

    fn log_mut(&mut self) -> Option<&mut Settings> {
        Some(&mut self.log)
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        self.producer.flume_metrics()
    }

    fn open(&self, purpose: Purpose) -> Result<Box<dyn Source>> {
        Ok(Box::new(reader::Reader::open(self, purpose)?))
    }

    fn connect(&self) -> Result<String> {
        self.producer.connect()
    }

    fn sample(&self, _: usize) -> Result<Vec<Reading>> {
        let Description { name, r#type, .. } = self.describe();
        bail!("{name}: events taken from a {type} source cannot be put back\n  help: pass a file of sample lines")
    }

    fn read_sample(&self, mut sample: Sample) -> Result<Readings<'_>> {
        let Some(mut take) = self.producer.sampler() else { return Ok(sample.lines(self.describe(), |_| ())) };
        let (name, mut parcel) = (self.describe().name, Parcel::new(&sample.name));
        let (mut is_inside_line, mut has_ended) = (false, false);
        Ok(one_by_one(move || {
            if has_ended {
                return Ok(None);
            }
            let piece = sample.next_piece()?.unwrap_or_default();
            take(&piece, &mut parcel);
            has_ended = piece.is_empty();
            if has_ended && is_inside_line {
                take(b"\n", &mut parcel);
            }
            is_inside_line = !piece.ends_with(b"\n");
            Ok(Some(parcel::unpack(parcel.take_batch(), &name)))
        }))
    }
}

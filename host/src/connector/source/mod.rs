//! Sources: logs with positions, which can be read again from any position that the ledger holds.
//!
//! One that cannot replay, such as a listener, writes a log on disk that can: see [`push`].

mod avro;
mod charset;
mod exec;
mod file;
pub mod file_channel;
mod generator;
pub mod kafka;
mod listeners;
pub mod push;
mod sample;
mod spooldir;
mod taildir;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde::Serialize;
use weir_core::config::{Bytes, Invalid, Section};
use weir_core::event::{Batch, DeadLetter};
use weir_core::metrics::Lag;
use weir_storage::channel_log::Settings;
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::Reads;

use self::listeners::{http, netcat, netcat_udp, syslog};
use crate::connector::component::Type;
use crate::connector::protocol::net::Binding;
pub use file::Unsynced;
pub use sample::{Readings, Sample};
pub use taildir::trim as event_of_line;

/// How much of an event that is too long its dead letter keeps.
const KEPT_OF_LONG_EVENT: usize = 1024 * 1024;
const REST_OF_A_LINE: &str = "this is the rest of a line whose start was sent or lost without it";

pub const TYPES: &[Type<Box<dyn SourcePlan>>] = &[
    Type { name: "avro", class: "org.apache.flume.source.AvroSource", configure: avro::configure },
    Type { name: "exec", class: "org.apache.flume.source.ExecSource", configure: exec::configure },
    Type { name: "http", class: "org.apache.flume.source.http.HTTPSource", configure: http::configure },
    Type { name: "kafka", class: "org.apache.flume.source.kafka.KafkaSource", configure: kafka::configure },
    Type {
        name: "multiport_syslogtcp",
        class: "org.apache.flume.source.MultiportSyslogTCPSource",
        configure: syslog::multiport,
    },
    Type { name: "netcat", class: "org.apache.flume.source.NetcatSource", configure: netcat::configure },
    Type { name: "netcatudp", class: "org.apache.flume.source.NetcatUdpSource", configure: netcat_udp::configure },
    Type { name: "seq", class: "org.apache.flume.source.SequenceGeneratorSource", configure: generator::configure_seq },
    Type { name: "stress", class: "org.apache.flume.source.StressSource", configure: generator::configure_stress },
    Type { name: "syslogtcp", class: "org.apache.flume.source.SyslogTcpSource", configure: syslog::tcp },
    Type { name: "syslogudp", class: "org.apache.flume.source.SyslogUDPSource", configure: syslog::udp },
    Type { name: "spooldir", class: "org.apache.flume.source.SpoolDirectorySource", configure: spooldir::configure },
    Type { name: "taildir", class: "org.apache.flume.source.taildir.TaildirSource", configure: taildir::configure },
];

/// A configured source. It has touched nothing yet.
pub trait SourcePlan: Send + Sync {
    fn describe(&self) -> Description;

    /// A local folder that only this source uses. Its flow's ledger may be kept there.
    fn state_folder(&self) -> Option<PathBuf> {
        None
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        Vec::new()
    }

    fn folders(&self) -> Vec<Watched<'_>> {
        Vec::new()
    }

    /// Whether the agents of a consumer group share this source's partitions. Any other source is read by one agent.
    fn is_shared(&self) -> bool {
        false
    }

    /// For checks and commands that are particular to Kafka.
    fn as_kafka(&self) -> Option<&kafka::Kafka> {
        None
    }

    /// The log on local disk that it reads: that of a file channel, or its own.
    fn log(&self) -> Option<&Settings> {
        None
    }

    /// Its own log, whose folder the planner chooses.
    fn log_mut(&mut self) -> Option<&mut Settings> {
        None
    }

    /// Whether its events can be found again by their offsets, once they have been delivered.
    fn replays(&self) -> bool {
        true
    }

    /// Whether a drain can ever have read all of it.
    fn has_end(&self) -> bool {
        true
    }

    /// Those of Flume's metrics that the flow cannot know, under Flume's names.
    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    fn open(&self, purpose: Purpose) -> anyhow::Result<Box<dyn Source>>;

    /// Tries what it would read from, and says what it found.
    fn connect(&self) -> anyhow::Result<String>;

    /// Up to this many of its events, one in each reading. No position moves.
    fn sample(&self, most: usize) -> anyhow::Result<Vec<Reading>>;

    /// What it would make of a sample, one event in each reading.
    fn read_sample(&self, sample: Sample) -> anyhow::Result<Readings<'_>> {
        Ok(sample.lines(self.describe(), |_| ()))
    }
}

/// A local folder whose files a source reads.
pub struct Watched<'a> {
    pub folder: &'a Path,
    pub is_recursive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Follow,
    /// Read what is there now, and no more.
    Drain,
    /// Like `Drain`, without running a command. Only a source that has a log is opened for it.
    EmptyLog,
    /// Like `Drain`, without locking or writing anything.
    Sample,
}

/// Where a source goes on from, at a start or after a rewind.
pub struct Start<'a> {
    pub recorded: &'a Partitions,
    /// Names the ledger in commits to Kafka. `None` if the flow writes no files, and Kafka's offsets rule alone.
    pub stamp: Option<kafka::Stamp>,
}

/// A source outlives its flow's rewinds, so that it keeps hold of what it has not delivered.
pub trait Source: Send {
    /// Goes back to the positions that the ledger holds. It is called before anything else.
    fn rewind(&mut self, start: &Start) -> anyhow::Result<()>;

    /// Waits only briefly for events, since a checkpoint waits for it.
    fn read(&mut self) -> anyhow::Result<Reading>;

    /// Rings when there is something to read, and so cuts a [`Reading::Idle`] short.
    fn waker(&self) -> Option<Receiver<()>> {
        None
    }

    /// For the exit of a durable channel in a drain: all that will enter has entered, so it may now end.
    /// It comes once, at any time, even before `rewind`.
    fn seal(&mut self) {}

    /// The flow is stopping. Called until it says that the last checkpoint would leave nothing behind.
    fn wind_down(&mut self) -> bool {
        true
    }

    /// Undoes `wind_down`, when a reload keeps the source for its next flow.
    fn resume(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// A full channel keeps the flow from reading it, until the next `read`.
    fn hold_back(&mut self) {}

    /// Called several times a second, also while the flow is stalled or down.
    fn watch(&mut self) {}

    /// The flow has stopped reading, until the next `rewind` or for good.
    fn halt(&mut self) {}

    /// What keeps it from reading, and for how long it has.
    fn fault(&self) -> Option<(String, Duration)>;

    /// One that does not keep it from reading.
    fn lesser_fault(&self) -> Option<(String, Duration)> {
        None
    }

    fn urgency(&self) -> Urgency;

    /// What a checkpoint must record for all that has been read so far, by partition.
    fn progress(&mut self) -> Vec<(String, Update)>;

    /// What it has read and lost since the last call or rewind. It comes right after each `progress`.
    fn take_reads(&mut self) -> Reads {
        Reads::default()
    }

    /// The files that must be on disk before the last `progress` is. It comes right after that.
    fn take_unsynced(&mut self) -> Unsynced {
        Unsynced::default()
    }

    /// The last `progress` is in the ledger.
    fn committed(&mut self, recorded: &Partitions) -> anyhow::Result<()>;

    /// Notes where its input ends now. Kafka is not asked this: see [`kafka::Ends`].
    fn note_end(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Whether it has given every whole event that had arrived at the last `note_end`. A rewind voids the note.
    fn has_read_to_noted_end(&self) -> bool {
        self.backlog() == 0
    }

    /// For Kafka in a drain, the ends that its group is to reach.
    fn drain_goal(&self) -> Option<kafka::Ends> {
        None
    }

    /// How much is left to read, in the source's own unit.
    fn backlog(&self) -> u64;

    /// The backlog, with its unit.
    fn lag(&self) -> Lag {
        Lag { amount: self.backlog(), ..Lag::default() }
    }

    /// In words, the lines that it holds back because they have no end yet.
    fn unfinished_lines(&self) -> Vec<String> {
        Vec::new()
    }

    /// For the exit of a durable channel that has a capacity, the share of it that is used.
    fn fill(&self) -> Option<f64> {
        None
    }

    fn counters(&self) -> Vec<(String, u64)>;
}

pub enum Reading {
    /// With what the source itself could make no event of.
    Events(Batch, Vec<DeadLetter>),
    /// Nothing for now: ask again after this long.
    Idle(Duration),
    /// A drain has read all that it can, or else the source cannot go on.
    End { failure: Option<String> },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub r#type: &'static str,
    pub reads: Vec<String>,
    /// The headers that it sets. `None` if its events may bring any.
    pub headers: Option<Vec<String>>,
    pub max_event_bytes: usize,
}

fn too_long(length: u64, limit: usize) -> String {
    format!("a line of {length} bytes, cut here, is over the limit of {limit} (help: raise maxEventSize)")
}

fn max_event_bytes(keys: &mut Section) -> usize {
    const KEY: &str = "maxEventSize";
    let Bytes(size) = keys.or(KEY, "16MiB", "A longer event goes to the dead letters, cut. At most 512MiB.");
    if size > 512 << 20 {
        keys.error(KEY, Invalid::new("no event can be this large", "write 512MiB or less"));
    }
    size as usize
}

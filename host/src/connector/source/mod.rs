//! Sources. A source is a log with positions, and can read again from any position that the ledger holds. That is all a
//! flow needs from a source to deliver each event exactly once.
//!
//! # Adding a source
//!
//! Give the source a file or a folder here, with a `configure` function that reads its keys, and add a row to
//! [`TYPES`]. What the source implements depends on its input:
//!
//! - If the input can be read again, as a file or a Kafka topic can, implement [`SourcePlan`] and [`Source`].
//!   `generator` is the smallest example, and `file_channel` is a small source that records a position.
//! - If the input cannot be read again, as with a listener or a command, implement only [`push::Producer`], and return
//!   [`push::plan`] from `configure`. `push` writes the events to a log on disk, and reads that log as the source.
//!   `exec` is an example.
//!
//! # How a flow drives a source
//!
//! 1. [`Source::rewind`] sets the positions from the ledger.
//! 2. [`Source::read`] returns batches, and moves the positions only in memory.
//! 3. At a checkpoint barrier, [`Source::progress`] returns the positions for the flow to commit.
//! 4. [`Source::committed`] says that those positions are in the ledger. Reading has gone on meanwhile.
//!
//! After any error the flow starts again at step 1. So a source must not delete or acknowledge its input before step 4.

mod avro;
mod charset;
mod exec;
mod file;
pub mod file_channel;
mod generator;
pub mod kafka;
mod listeners;
pub mod push;
mod reread;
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
use weir_storage::manifest::{Reads, Stretches};

use self::listeners::{http, netcat, netcat_udp, syslog};
use crate::connector::component::Type;
use crate::connector::protocol::net::Binding;
pub use file::{CsvHeader, Unsynced};
pub use reread::{Missing, Rereader, Take};
pub use sample::{Readings, Sample};
pub use taildir::{FileGroup, trim as event_of_line};

/// How many bytes of an oversized event its dead letter keeps.
const KEPT_OF_LONG_EVENT: usize = 1024 * 1024;
const REST_OF_A_LINE: &str = "this is the rest of a line whose start was sent or lost without it";

/// The source types that a configuration can name.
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

/// A source whose keys have been read, and which has opened nothing yet. The planner and `weir check` ask a plan about
/// the source, and a flow calls [`Self::open`].
pub trait SourcePlan: Send + Sync {
    /// Describes the source for `weir check` and for the planner.
    fn describe(&self) -> Description;

    /// A local folder that only this source uses. The flow's ledger may be kept there.
    fn state_folder(&self) -> Option<PathBuf> {
        None
    }

    /// The ports that the source will bind, so that the planner can report two sources on one port.
    fn bindings(&self) -> Vec<Binding<'_>> {
        Vec::new()
    }

    /// The local folders that the source reads, so that the planner can report a sink that writes into one.
    fn folders(&self) -> Vec<Watched<'_>> {
        Vec::new()
    }

    /// Whether the agents of a consumer group share this source's partitions. Any other source is read by one agent.
    fn is_shared(&self) -> bool {
        false
    }

    /// Returns the Kafka source's configuration, for checks and commands that are particular to Kafka.
    fn as_kafka(&self) -> Option<&kafka::Kafka> {
        None
    }

    /// The log on local disk that the source reads: a file channel's log, or a push source's own log.
    fn log(&self) -> Option<&Settings> {
        None
    }

    /// A push source's own log, so that the planner can choose the log's folder.
    fn log_mut(&mut self) -> Option<&mut Settings> {
        None
    }

    /// Whether an event that has been delivered can still be found in the source by its offset.
    fn replays(&self) -> bool {
        true
    }

    /// Present if the source reports [stretches](Source::take_stretches), and can read them again.
    fn rereader(&self) -> Option<Box<dyn Rereader + '_>> {
        None
    }

    /// Whether the source's input can end. `weir run --drain` refuses a source whose input cannot.
    fn has_end(&self) -> bool {
        true
    }

    /// The Flume metrics that only the source can measure, under Flume's names.
    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Makes the running source. The source learns its positions later, from [`Source::rewind`].
    fn open(&self, purpose: Purpose) -> anyhow::Result<Box<dyn Source>>;

    /// Tests the source's input for `weir check --connect`, and says in words what was found.
    fn connect(&self) -> anyhow::Result<String>;

    /// Reads up to `most` events from the real input, with one event in each reading. No position moves.
    fn sample(&self, most: usize) -> anyhow::Result<Vec<Reading>>;

    /// Turns a sample that the user supplies into the events that this source would make, with one event in each
    /// reading.
    fn read_sample(&self, sample: Sample) -> anyhow::Result<Readings<'_>> {
        Ok(sample.lines(self.describe(), |_| ()))
    }
}

/// A local folder whose files a source reads.
pub struct Watched<'a> {
    pub folder: &'a Path,
    pub is_recursive: bool,
}

/// Why a source is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Read for as long as the agent runs.
    Follow,
    /// Read the input that is there now, and then end.
    Drain,
    /// Like `Drain`, but without running a command. Only a source that has a log is opened for this purpose.
    EmptyLog,
    /// Like `Drain`, but without locking or writing anything.
    Sample,
}

/// Where a source continues from, at a start or after a rewind.
pub struct Start<'a> {
    /// The source's committed positions, by the partition names that [`Source::progress`] gave them.
    pub recorded: &'a Partitions,
    /// Names the shared ledger in commits to Kafka. `None` if the flow shares no ledger, so that Kafka's offsets are
    /// the only positions.
    pub ledger_ref: Option<kafka::LedgerRef>,
}

/// A running source. The flow makes one call at a time.
///
/// A source outlives its flow's rewinds, so it can keep hold of input that has not been delivered, such as an open log
/// file that has since been deleted.
pub trait Source: Send {
    /// Goes back to the positions that the ledger holds. The flow calls this before the first `read`, and after each
    /// error.
    fn rewind(&mut self, start: &Start) -> anyhow::Result<()>;

    /// Returns the next batch, or says that there is none. It must wait only briefly, because a checkpoint waits for
    /// `read` to return.
    fn read(&mut self) -> anyhow::Result<Reading>;

    /// Returns the offsets that have been read since the last call or rewind. The flow calls this right after each
    /// `read` that returns events.
    fn take_stretches(&mut self) -> Stretches {
        Stretches::default()
    }

    /// A channel that gets a message when there is something to read, which cuts a [`Reading::Idle`] short.
    fn waker(&self) -> Option<Receiver<()>> {
        None
    }

    /// Tells the source of a durable channel, in a drain, that nothing more will be written, so the source may end. The
    /// call comes once, at any time, even before `rewind`.
    fn seal(&mut self) {}

    /// Tells the source that the flow is stopping. Returns true once a last checkpoint would leave no accepted event
    /// behind. The flow keeps reading, and calls again while the answer is false.
    fn wind_down(&mut self) -> bool {
        true
    }

    /// Undoes `wind_down`, when a reload keeps the source for the next flow.
    fn resume(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Tells the source that the flow is not reading for now, for example because a channel is full. The next `read`
    /// ends the pause.
    fn hold_back(&mut self) {}

    /// Does background upkeep. The flow calls this several times a second, even while it is stalled or down.
    fn watch(&mut self) {}

    /// Tells the source that the flow has stopped reading, until the next `rewind` or for good.
    fn halt(&mut self) {}

    /// The fault that keeps the source from reading, and how long the fault has lasted.
    fn fault(&self) -> Option<(String, Duration)>;

    /// A fault that does not keep the source from reading, and how long the fault has lasted.
    fn minor_fault(&self) -> Option<(String, Duration)> {
        None
    }

    /// How soon the source needs a checkpoint.
    fn urgency(&self) -> Urgency;

    /// Returns the ledger updates that cover every batch read so far, by partition. The flow calls this at a checkpoint
    /// barrier. A partition must be claimed before its position can advance: see [`Update`].
    fn progress(&mut self) -> Vec<(String, Update)>;

    /// Returns the ranges that were read and lost since the last call or rewind, for the table's manifest. The flow
    /// calls this right after `progress`.
    fn take_reads(&mut self) -> Reads {
        Reads::default()
    }

    /// Returns the input files that must be synced before the last `progress` is committed. The flow calls this right
    /// after `progress`.
    fn take_unsynced(&mut self) -> Unsynced {
        Unsynced::default()
    }

    /// Tells the source that the last `progress` is in the ledger. `recorded` is what the ledger now holds for the
    /// source.
    fn committed(&mut self, recorded: &Partitions) -> anyhow::Result<()>;

    /// Notes where the input ends now, so that the flow can tell when a table partition is complete. A Kafka source is
    /// not asked: see [`kafka::EndOffsets`].
    fn note_end(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Whether `read` has returned every whole event that had arrived at the last `note_end`. A rewind cancels the
    /// note.
    fn has_read_to_noted_end(&self) -> bool {
        self.backlog() == 0
    }

    /// For a Kafka source in a drain, the end offsets that its group must reach.
    fn drain_target(&self) -> Option<kafka::EndOffsets> {
        None
    }

    /// How much is left to read, in the source's own unit.
    fn backlog(&self) -> u64;

    /// The backlog, with its unit.
    fn lag(&self) -> Lag {
        Lag { amount: self.backlog(), ..Lag::default() }
    }

    /// Describes each line that the source is holding back because the line has no end yet.
    fn unfinished_lines(&self) -> Vec<String> {
        Vec::new()
    }

    /// For the source of a durable channel that has a capacity, the fraction of the capacity that is used.
    fn fill(&self) -> Option<f64> {
        None
    }

    /// The source's own counters, each under a name that starts with the source's name.
    fn counters(&self) -> Vec<(String, u64)>;
}

/// The result of one [`Source::read`].
pub enum Reading {
    /// A batch, and dead letters for the input that the source could not turn into events.
    Events(Batch, Vec<DeadLetter>),
    /// There is nothing to read now. The flow should ask again after this long.
    Idle(Duration),
    /// A drain has read all that it can, or the source cannot go on because of `failure`.
    End { failure: Option<String> },
}

/// What `weir check` and the planner know about a source.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub r#type: &'static str,
    /// The source's inputs, in words.
    pub reads: Vec<String>,
    /// The headers that the source sets. `None` if its events may have any headers.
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

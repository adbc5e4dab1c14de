//! Sinks. A sink that writes files through the ledger delivers each event exactly once. Any other sink delivers at
//! least once, because a rewind sends it the events since the last checkpoint again.
//!
//! # Adding a sink
//!
//! Give the sink a file or a folder here, with a `configure` function that reads its keys and returns a [`SinkPlan`],
//! and add a row to [`TYPES`]. What else the sink implements depends on where it writes:
//!
//! - A sink that sends events over the network implements [`Sink::write`], and returns from `write` only when the
//!   server has acknowledged the batch. It wraps each attempt in the `retry` of its [`RetryPolicy`]. `null` is the
//!   smallest example, and `http` is a small example that retries.
//! - A sink that writes a table does not implement [`Sink`]. It implements `file::FileLayout`, which names the files,
//!   and starts a `file::FileSink`, which encodes, rolls and syncs them. Its plan must also set [`Description::files`],
//!   from which the flow learns the sink's folder, and override `table`, `sorter`, `visibility`, `destinations` and `probe`. The
//!   compiler demands none of these. `file_roll` is the smallest example.
//!
//! Then generate the page of keys again, as `docs/contributing.md` says. If `connector/unsupported.rs` lists the sink,
//! remove its row there.
//!
//! A new file format is not a new sink. The opening comment of `weir_storage::format` gives the steps and the limits.
//!
//! # How a flow drives a sink
//!
//! 1. [`SinkPlan::probe`] checks that the sink can write, and [`SinkPlan::start`] makes the running sink.
//! 2. [`Sink::write`] takes batches, in order, on the sink's own thread.
//! 3. At a checkpoint barrier, [`Sink::prepare`] makes every batch so far durable, and returns the files to record.
//! 4. The flow commits those files to the ledger together with the sources' positions, and publishes the closed files.
//!
//! After an error the flow drops the running sink, rewinds, and starts again at step 1.

mod avro;
mod file;
pub mod file_channel;
mod file_roll;
mod hdfs;
mod http;
pub mod kafka;
mod logger;
mod null;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use weir_core::config::Zone;
use weir_core::event::{Batch, DeadLetter};
use weir_core::metrics::FileStats;
use weir_storage::ledger::{FileId, FileRecord, Snapshot, Urgency, Writer};
use weir_storage::store::Location;
use weir_storage::table::TableSink;
use weir_storage::table::partition::Partitioning;
use weir_storage::table::typed::Typed;

pub use self::file::{Frames, Sorted, Sorter};
use crate::connector::component::Type;

/// The sink types that a configuration can name.
pub const TYPES: &[Type<Box<dyn SinkPlan>>] = &[
    Type { name: "avro", class: "org.apache.flume.sink.AvroSink", configure: avro::configure },
    Type { name: "file_roll", class: "org.apache.flume.sink.RollingFileSink", configure: file_roll::configure },
    Type { name: "hdfs", class: "org.apache.flume.sink.hdfs.HDFSEventSink", configure: hdfs::configure },
    Type { name: "http", class: "org.apache.flume.sink.http.HttpSink", configure: http::configure },
    Type { name: "kafka", class: "org.apache.flume.sink.kafka.KafkaSink", configure: kafka::configure },
    Type { name: "logger", class: "org.apache.flume.sink.LoggerSink", configure: logger::configure },
    Type { name: "null", class: "org.apache.flume.sink.NullSink", configure: null::configure },
];

/// A sink whose keys have been read, and which has opened nothing yet. The planner and `weir check` ask a plan about
/// the sink, and a flow calls [`Self::start`]. A plan outlives rewinds, so it also holds the sink's counters.
pub trait SinkPlan: Send + Sync {
    /// Describes the sink for `weir check` and for the planner.
    fn describe(&self) -> Description;

    /// The table that the sink writes, if it writes one. Verification, completeness and rewrites work from the table.
    fn table(&self) -> Option<&Arc<TableSink>> {
        None
    }

    /// If the sink writes a table: a sentence that says when queries see its events. The answer can depend on the
    /// sources' interceptors, so it is right only once the whole agent is planned.
    fn visibility(&self) -> Option<String> {
        None
    }

    /// If the sink writes a table: what sorts events into its files, without writing them.
    fn sorter(&self) -> Option<Sorter<'_>> {
        None
    }

    /// Returns the Kafka sink, for checks that are particular to Kafka.
    fn as_kafka(&self) -> Option<&kafka::Kafka> {
        None
    }

    /// Present if the sink obeys a topic header or passes that header on. The planner then tells the sink about the
    /// agent's Kafka sources, so that no event is sent back to the topic that it came from.
    fn origins(&self) -> Option<&kafka::Origins> {
        None
    }

    /// For the sink of a file channel, a local folder that only this sink uses. The flow's ledger may be kept there.
    fn state_folder(&self) -> Option<PathBuf> {
        None
    }

    /// Locks a file channel's folder, so that a second agent is refused before its flow starts. Other sinks do nothing.
    fn open(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Says where each event would go, or why it would be refused, and writes nothing. `weir try` and the trial of a
    /// swap use this. For a file, the destination is the start of the file's path.
    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        vec![Ok(self.describe().writes); batch.len()]
    }

    /// Tests the sink's server, without sending an event. The flow itself tests the folder of a sink that writes files.
    fn probe(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Returns a reason while the sink can take no more events. The sources then wait, while checkpoints go on. The
    /// flow asks before it reads each batch, so a few batches that were read earlier may still arrive.
    fn pressure(&self) -> Option<String> {
        None
    }

    /// Shows the sink what the ledger holds. The flow calls this when a writer has registered, and after each
    /// checkpoint.
    fn committed(&self, _ledger: &Snapshot) {}

    /// The final names of unpublished files that a reader has already consumed. Such a file may be gone without loss.
    fn consumed_files(&self, _ledger: &Snapshot) -> Vec<Location> {
        Vec::new()
    }

    /// The sink's own counters, each under a name that starts with the sink's name.
    fn counters(&self) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// The fields that have most often found no column in a typed table, each with its count.
    fn extra_fields(&self) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// The Flume metrics that only the sink can measure, under Flume's names.
    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Makes the running sink, which lives as long as `writer`, the flow's registration in the ledger. The sink must
    /// open no file or connection before its first event.
    fn start<'a>(&'a self, writer: &Arc<Writer>, retry_policy: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a>;
}

impl dyn SinkPlan + '_ {
    /// Present if the sink writes a table whose partitions can have periods and markers.
    pub fn partitioning(&self) -> Option<&Partitioning> {
        self.table()?.partitioning.as_ref()
    }

    /// Present if the sink writes Parquet.
    pub fn typed(&self) -> Option<&Typed> {
        self.table()?.typed.as_deref()
    }
}

/// Lets a network sink retry in place, which repeats fewer events than a rewind does. The flow implements this trait,
/// and a sink needs only to call `retry`.
pub trait RetryPolicy: Send {
    /// Reports the failure, and waits before the next attempt. Returns the error if the sink must give up instead:
    /// because another sink can take its place, the flow is stopping, or a drain has waited long enough.
    fn back_off(&self, error: anyhow::Error) -> anyhow::Result<()>;

    /// Reports that an attempt has succeeded, which clears the sink's fault.
    fn recovered(&self);

    /// Called before each attempt. Fails if the flow no longer wants to wait for the sink, and will send the remaining
    /// events again later.
    fn go_on(&self) -> anyhow::Result<()>;
}

impl dyn RetryPolicy + '_ {
    /// Repeats `call` until it succeeds or the policy gives up.
    pub fn retry<T>(&self, mut call: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
        loop {
            self.go_on()?;
            match call() {
                Ok(value) => {
                    self.recovered();
                    return Ok(value);
                }
                Err(error) => self.back_off(error)?,
            }
        }
    }
}

/// A running sink. After any error the sink is dropped and the flow rewinds, so a sink need not repair its own state.
pub trait Sink: Send {
    /// Writes a batch. Returns dead letters for the events that the sink can never accept. An error means that writing
    /// the events again may succeed.
    ///
    /// A sink may buffer events only if its `prepare` makes them durable.
    fn write(&mut self, batch: &Batch) -> anyhow::Result<Vec<DeadLetter>>;

    /// How many events the sink has dropped since the last call. The flow calls this after each `write`.
    fn take_dropped(&mut self) -> u64 {
        0
    }

    /// Gives a sink that writes files the metrics to update. The flow calls this before the first event.
    fn report_to(&mut self, _meter: &Arc<FileStats>) {}

    /// Runs the sink's timers. The flow calls this several times a second, with or without traffic.
    fn tick(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Closes each open file whose published name is in `files`, so that a table partition can be completed. The
    /// sink itself stays open.
    fn close(&mut self, _files: &BTreeSet<Location>) -> anyhow::Result<()> {
        Ok(())
    }

    /// How soon the sink needs a checkpoint, for example to publish a file that it has closed.
    fn urgency(&self) -> Urgency {
        Urgency::Never
    }

    /// Whether the sink is collecting events for a backfill, so that a later checkpoint would make fewer files.
    fn is_gathering(&self) -> bool {
        false
    }

    /// Makes every event written so far durable, and returns the files that the checkpoint must record. `close_all` is
    /// true at the flow's last checkpoint, when no file may stay open.
    fn prepare(&mut self, _close_all: bool) -> anyhow::Result<Vec<(FileId, FileRecord)>> {
        Ok(Vec::new())
    }
}

/// What `weir check` and the planner know about a sink.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub r#type: &'static str,
    /// Where the sink's events go, in a few words.
    pub writes: String,
    /// Present if the sink writes files through the ledger, and so delivers exactly once.
    #[serde(flatten)]
    pub files: Option<Files>,
}

/// The paths that a sink writes files to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    /// The fixed part of the path.
    pub root: Location,
    /// The part of the path after `root`, with its escapes.
    pub template: String,
    /// The headers that the path uses.
    pub headers: Vec<String>,
    /// Present when the path has time escapes.
    pub time: Option<PathTime>,
    /// Whether the path is local only because it has no scheme and no Hadoop XML file names another file system.
    pub is_local_by_default: bool,
}

/// The time that a path's escapes show.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PathTime {
    /// Whether the time is from the agent's clock, and not from the `timestamp` header.
    pub uses_arrival: bool,
    pub zone: Zone,
}

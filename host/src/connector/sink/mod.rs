//! Sinks: where a flow's events end up.

mod avro;
pub mod file_channel;
mod file_roll;
mod filing;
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

use crate::connector::component::Type;

pub const TYPES: &[Type<Box<dyn SinkPlan>>] = &[
    Type { name: "avro", class: "org.apache.flume.sink.AvroSink", configure: avro::configure },
    Type { name: "file_roll", class: "org.apache.flume.sink.RollingFileSink", configure: file_roll::configure },
    Type { name: "hdfs", class: "org.apache.flume.sink.hdfs.HDFSEventSink", configure: hdfs::configure },
    Type { name: "http", class: "org.apache.flume.sink.http.HttpSink", configure: http::configure },
    Type { name: "kafka", class: "org.apache.flume.sink.kafka.KafkaSink", configure: kafka::configure },
    Type { name: "logger", class: "org.apache.flume.sink.LoggerSink", configure: logger::configure },
    Type { name: "null", class: "org.apache.flume.sink.NullSink", configure: null::configure },
];

/// A configured sink. It has touched nothing yet.
pub trait SinkPlan: Send + Sync {
    fn describe(&self) -> Description;

    /// Present if the sink writes a table.
    fn table(&self) -> Option<&Arc<TableSink>> {
        None
    }

    /// If the sink writes a table: a sentence that says when queries see its events. The answer can depend on the
    /// sources' interceptors, so it is right only once the whole agent is planned.
    fn visibility(&self) -> Option<String> {
        None
    }

    fn as_kafka(&self) -> Option<&kafka::Kafka> {
        None
    }

    /// Present if it obeys a topic header or passes one on, and so must know of the agent's Kafka sources.
    fn origins(&self) -> Option<&kafka::Origins> {
        None
    }

    /// For the entrance of a file channel: a local folder that only it uses, where its flow's ledger may be kept.
    fn state_folder(&self) -> Option<PathBuf> {
        None
    }

    /// For the same: locks its folder, so that a second agent is refused before its flow starts.
    fn open(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// For each event, where it would go or why it would be refused. For a file, that is how its name starts.
    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        vec![Ok(self.describe().writes); batch.len()]
    }

    /// Tries its server, and sends no event. The flow itself tries the folder of a sink that writes files.
    fn probe(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Why it wants no more events for now. Its sources then wait, while checkpoints go on.
    /// It is asked before each batch is read, and a few that were read earlier may still come.
    fn pressure(&self) -> Option<String> {
        None
    }

    /// Called when a writer has registered, and after each of its checkpoints.
    fn committed(&self, _ledger: &Snapshot) {}

    /// The final names of unpublished files that a reader has already consumed. If such a file is gone, nothing is lost.
    fn consumed_files(&self, _ledger: &Snapshot) -> Vec<Location> {
        Vec::new()
    }

    fn counters(&self) -> Vec<(String, u64)> {
        Vec::new()
    }

    /// Those of Flume's metrics that the flow cannot know, under Flume's names.
    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// A sink lives as long as its writer, and touches nothing before its first event.
    fn start<'a>(&'a self, writer: &Arc<Writer>, retry_policy: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a>;
}

impl dyn SinkPlan + '_ {
    /// Present if the sink writes a table whose partitions can have periods and markers.
    pub fn partitioning(&self) -> Option<&Partitioning> {
        self.table()?.partitioning.as_ref()
    }
}

/// Lets a network sink try again where it is, which repeats fewer events than a rewind does.
pub trait RetryPolicy: Send {
    /// Reports the failure and backs off. It gives the error back if the sink must give up instead: another can
    /// take its place, the flow is stopping, or a drain has waited long enough.
    fn back_off(&self, error: anyhow::Error) -> anyhow::Result<()>;

    fn recovered(&self);

    /// Fails once the flow would rather send the rest again later than wait for it.
    fn go_on(&self) -> anyhow::Result<()>;
}

impl dyn RetryPolicy + '_ {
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

/// After any error the sink is dropped, and the flow goes back to its last checkpoint.
pub trait Sink: Send {
    /// Returns the events that it can never take.
    fn write(&mut self, batch: &Batch) -> anyhow::Result<Vec<DeadLetter>>;

    /// For one that writes files, before its first event.
    fn report_to(&mut self, _meter: &Arc<FileStats>) {}

    /// Called several times a second, with or without traffic.
    fn tick(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Closes those of its open files that are to have one of these final names.
    fn close(&mut self, _files: &BTreeSet<Location>) -> anyhow::Result<()> {
        Ok(())
    }

    fn urgency(&self) -> Urgency {
        Urgency::Never
    }

    /// Whether it holds events that will make fewer files the later the next checkpoint comes.
    fn is_gathering(&self) -> bool {
        false
    }

    /// Makes all that was written durable, and returns the files that the checkpoint must record.
    fn prepare(&mut self, _close_all: bool) -> anyhow::Result<Vec<(FileId, FileRecord)>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub r#type: &'static str,
    /// Where its events go, in a few words.
    pub writes: String,
    /// Present if it writes files through the ledger, and so exactly once. Any other sink may repeat events.
    #[serde(flatten)]
    pub files: Option<Files>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    /// The fixed part of the path.
    pub root: Location,
    /// What follows it, with its escapes.
    pub template: String,
    /// The headers that the path uses.
    pub headers: Vec<String>,
    /// Present when the path has time escapes.
    pub time: Option<PathTime>,
    /// The path has no scheme, and is local because no Hadoop XML file says otherwise.
    pub is_local_by_default: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PathTime {
    /// The agent's clock, rather than the `timestamp` header.
    pub uses_arrival: bool,
    pub zone: Zone,
}

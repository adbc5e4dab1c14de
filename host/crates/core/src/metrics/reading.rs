//! One reading of a whole agent. It holds no event, no setting, and of a guest's words only its counters' names.
//!
//! Counts only grow, through rewinds, swaps and reloads, so a rate is the difference of two readings over that of
//! their `uptime_seconds`. The graph is in the names: a source lists its channels, and a channel its sinks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentMetrics {
    pub agent: String,
    pub host: String,
    pub pid: u32,
    pub version: String,
    pub uptime_seconds: f64,
    /// Those that make a flow stuck come first, and then the oldest.
    pub problems: Vec<Problem>,
    pub flows: Vec<FlowMetrics>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub kind: ProblemKind,
    /// Absent if it is the whole agent's.
    pub flow: Option<String>,
    /// A source, interceptor, channel or sink. Absent if no one part is to blame.
    pub part: Option<String>,
    /// One line, in plain words.
    pub cause: String,
    /// How long it has lasted.
    pub seconds: u64,
    /// Whether it keeps the flow's events from getting through.
    pub is_stuck: bool,
    /// Events are still written then, but stay out of their readers' sight.
    pub is_in_publishing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProblemKind {
    /// Something fails, and is being tried again.
    Fault,
    /// A call has neither returned nor failed.
    Hang,
    RefusedSwap,
    RefusedReload,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowMetrics {
    /// Such as `r1 -> c1 -> k1`.
    pub name: String,
    pub is_stuck: bool,
    /// How often it has gone back to its last checkpoint.
    pub rewinds: u64,
    pub checkpoints: u64,
    /// What they took together.
    pub checkpoint_seconds: f64,
    /// Since the last one, or else the flow's start. An idle flow takes none.
    pub checkpoint_age_seconds: f64,
    /// Since the oldest event was read that is not yet delivered and, if in a file, published. 0 if there is none.
    pub unpublished_age_seconds: f64,
    /// Empty if the flow reads a durable channel.
    pub sources: Vec<SourceMetrics>,
    pub channels: Vec<ChannelMetrics>,
    pub sinks: Vec<SinkMetrics>,
}

/// What has passed through a part. Work that a rewind repeats is counted again. Bytes are those of bodies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    pub events_in: u64,
    pub bytes_in: u64,
    pub events_out: u64,
    pub bytes_out: u64,
    pub dropped: u64,
    /// Sent to the dead letters.
    pub rejected: u64,
    pub errors: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceMetrics {
    pub name: String,
    pub r#type: String,
    /// In the order they run.
    pub interceptors: Vec<InterceptorMetrics>,
    /// The names of those that it feeds.
    pub channels: Vec<String>,
    /// In is what it has read, and out what it has passed on to its interceptors.
    pub traffic: Traffic,
    /// Events read that a checkpoint covers. Each counts once.
    pub committed: u64,
    /// Absent until the source has said.
    pub lag: Option<Lag>,
    /// Those of its type, such as `lost-bytes`.
    pub counters: BTreeMap<String, u64>,
}

/// What is left to read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lag {
    pub amount: u64,
    pub unit: LagUnit,
    /// At the pace at which it has lately shrunk. Absent while it does not.
    pub catch_up_seconds: Option<f64>,
    /// For Kafka: how far the oldest undelivered record is on its way to being deleted, from 0 to 1.
    pub retention_used: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LagUnit {
    #[default]
    Events,
    Bytes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InterceptorMetrics {
    /// Such as `r1.i1`.
    pub name: String,
    /// A built-in guest's name, a path or a URL.
    pub module: String,
    pub digest: String,
    /// Whether it can still be reverted automatically.
    pub is_on_probation: bool,
    /// Its errors are the guests' traps.
    pub traffic: Traffic,
    /// Spent in calls to its guests.
    pub busy_seconds: f64,
    /// Of all its instances.
    pub memory_bytes: u64,
    pub restarts: u64,
    /// Over all the agent's restarts.
    pub swaps: u64,
    /// The last swaps, oldest first.
    pub history: Vec<SwapMetrics>,
    /// Whether a module has been refused or reverted since the last swap.
    pub has_refused_swap: bool,
    /// For `event-time`: the events in which it found no usable time.
    pub bad_times: Option<u64>,
    /// The guests' own.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwapMetrics {
    /// In RFC 3339.
    pub at: String,
    /// Such as "a command" or "an automatic revert".
    pub by: String,
    pub module: String,
    pub digest: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelMetrics {
    pub name: String,
    pub role: ChannelRole,
    /// The names of those that take from it. Empty for an entrance.
    pub sinks: Vec<String>,
    /// An entrance has only what goes in, and an exit only what comes out.
    pub traffic: Traffic,
    /// The events that wait in it. An entrance does not know.
    pub queued: Option<u64>,
    /// From 0 to 1, where its sources must wait. Absent if it has no bound that the agent knows.
    pub fill: Option<f64>,
    /// For an exit.
    pub lag: Option<Lag>,
    /// Those of its type, such as `lost-events`.
    pub counters: BTreeMap<String, u64>,
}

/// A durable channel is in two flows under one name: as the entrance that ends one, and the exit that starts the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChannelRole {
    #[default]
    Queue,
    Entrance,
    Exit,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SinkMetrics {
    pub name: String,
    pub r#type: String,
    pub traffic: Traffic,
    /// Events written that a checkpoint covers. Each counts once.
    pub delivered: u64,
    /// How late events were when they reached it, by their `timestamp` header.
    pub lateness: Lateness,
    /// Present if it writes files.
    pub files: Option<FileMetrics>,
    /// Those of its type, such as `missing-header`.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileMetrics {
    pub open: u64,
    /// By reason, such as `hdfs.rollInterval`.
    pub rolls: BTreeMap<String, u64>,
    /// The few that were written to last, in the order of their names. Repeated work is counted again.
    pub partitions: Vec<PartitionMetrics>,
    /// The events of all others.
    pub other_events: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionMetrics {
    /// Its folder under the sink's root, which headers may have shaped. Empty for the root itself.
    pub name: String,
    pub events: u64,
}

/// Estimated from a sample of each batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lateness {
    /// From the least late. Each event is in one.
    pub buckets: Vec<LatenessBucket>,
    pub sum_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LatenessBucket {
    /// Absent for the last, which has no bound.
    pub up_to_seconds: Option<u64>,
    pub events: u64,
}

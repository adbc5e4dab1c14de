//! A snapshot of a whole agent's metrics, as it is served in JSON. A snapshot holds no event and no setting. The only
//! text in it that a guest has chosen is the names of the guest's counters.
//!
//! Counts only grow, also through rewinds, swaps and reloads. So a rate is the difference between two snapshots,
//! divided by the difference of their `uptime_seconds`. The names give the graph: a source lists its channels, and a
//! channel lists its sinks.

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
    /// The problems that make a flow stuck come first. Within each group, the oldest comes first.
    pub problems: Vec<Problem>,
    pub flows: Vec<FlowMetrics>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub kind: ProblemKind,
    /// Absent if the problem concerns the whole agent.
    pub flow: Option<String>,
    /// A source, interceptor, channel or sink. Absent if no single component is to blame.
    pub part: Option<String>,
    /// One line, in plain words.
    pub cause: String,
    /// How long the problem has lasted.
    pub seconds: u64,
    /// Whether the problem keeps the flow's events from getting through.
    pub is_stuck: bool,
    /// Whether only publishing fails. Events are then still written, but queries do not see them.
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
    /// How often the flow has gone back to its last checkpoint.
    pub rewinds: u64,
    pub checkpoints: u64,
    /// The time that all checkpoints took together.
    pub checkpoint_seconds: f64,
    /// The time since the last checkpoint, or since the flow started. An idle flow takes no checkpoints.
    pub checkpoint_age_seconds: f64,
    /// The age of the oldest event that has been read but not yet delivered, or not yet published if it goes to a file.
    /// The age is 0 if there is no such event.
    pub unpublished_age_seconds: f64,
    /// Empty if the flow reads a durable channel.
    pub sources: Vec<SourceMetrics>,
    pub channels: Vec<ChannelMetrics>,
    pub sinks: Vec<SinkMetrics>,
}

/// What has passed through a component. Work that a rewind repeats is counted again. Bytes are those of the events'
/// bodies.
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
    /// In the order in which they run.
    pub interceptors: Vec<InterceptorMetrics>,
    /// The names of the channels that the source feeds.
    pub channels: Vec<String>,
    /// "In" counts what the source has read, and "out" what the source has passed to its interceptors.
    pub traffic: Traffic,
    /// The events that have been read and that a checkpoint covers. Each event counts once.
    pub committed: u64,
    /// Absent until the source has first reported its lag.
    pub lag: Option<Lag>,
    /// The counters that belong to this type of source, such as `lost-bytes`.
    pub counters: BTreeMap<String, u64>,
}

/// What is left to read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lag {
    pub amount: u64,
    pub unit: LagUnit,
    /// The time until the lag is gone, at the rate at which it has lately shrunk. Absent while the lag does not shrink.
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
    /// Whether the last swap can still be reverted automatically.
    pub is_on_probation: bool,
    /// The errors are the guests' traps.
    pub traffic: Traffic,
    /// The time spent in calls to the interceptor's guests.
    pub busy_seconds: f64,
    /// The memory of all the interceptor's instances together.
    pub memory_bytes: u64,
    pub restarts: u64,
    /// The number of swaps, counted across restarts of the agent.
    pub swaps: u64,
    /// The last swaps, oldest first.
    pub history: Vec<SwapMetrics>,
    /// Whether a module has been refused or reverted since the last swap.
    pub has_refused_swap: bool,
    /// For `event-time`: the events in which it found no usable time.
    pub bad_times: Option<u64>,
    /// The counters that the guests define.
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
    /// The names of the sinks that take from the channel. Empty for an entrance.
    pub sinks: Vec<String>,
    /// An entrance has only what goes in, and an exit only what comes out.
    pub traffic: Traffic,
    /// The events that wait in the channel. Absent for an entrance, which cannot know.
    pub queued: Option<u64>,
    /// How full the channel is, from 0 to 1. At 1 its sources must wait. Absent if the agent knows no bound.
    pub fill: Option<f64>,
    /// Only an exit has a lag.
    pub lag: Option<Lag>,
    /// The counters that belong to this type of channel, such as `lost-events`.
    pub counters: BTreeMap<String, u64>,
}

/// A durable channel appears in two flows under one name: as the entrance that ends the first flow, and as the exit
/// that starts the second.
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
    /// The events that have been written and that a checkpoint covers. Each event counts once.
    pub delivered: u64,
    /// How late events were when they reached the sink, by their `timestamp` header.
    pub lateness: Lateness,
    /// Present if the sink writes files.
    pub files: Option<FileMetrics>,
    /// The counters that belong to this type of sink, such as `missing-header`.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileMetrics {
    pub open: u64,
    /// The number of closed files for each reason, such as `hdfs.rollInterval`.
    pub rolls: BTreeMap<String, u64>,
    /// The few partitions that were written most recently, in the order of their names. Work that a rewind repeats is
    /// counted again.
    pub partitions: Vec<PartitionMetrics>,
    /// The events of all other partitions.
    pub other_events: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionMetrics {
    /// The partition's folder under the sink's root, which may contain the values of headers. Empty for the root
    /// itself.
    pub name: String,
    pub events: u64,
}

/// A histogram of how late events are, estimated from a sample of each batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lateness {
    /// The least late bucket comes first. The buckets are not cumulative: each event is in exactly one.
    pub buckets: Vec<LatenessBucket>,
    pub sum_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LatenessBucket {
    /// Absent for the last bucket, which has no upper bound.
    pub up_to_seconds: Option<u64>,
    pub events: u64,
}

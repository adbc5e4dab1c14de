//! The status that an agent reports to `weir status`. It holds no events and no settings, except what error messages
//! quote.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_wasm::chain::GuestStatus;

use super::Identity;
use crate::flow::EventCounts;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    pub identity: Identity,
    pub uptime_seconds: u64,
    /// Why the configuration on disk was refused, if it was.
    pub refused_reload: Option<FaultStatus>,
    pub flows: Vec<FlowStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowStatus {
    pub name: String,
    /// The time since the flow last started. Swaps and rewinds do not reset it.
    pub uptime_seconds: u64,
    /// The counts that the flow has committed since it last started.
    #[serde(flatten)]
    pub tally: EventCounts,
    /// How much is left to read, in the sources' own units. `None` while a source is too busy to answer.
    pub backlog: Option<u64>,
    pub faults: Vec<FaultStatus>,
    /// The lines that are not read yet, because their files have no newline after them.
    #[serde(default)]
    pub unfinished_lines: Vec<String>,
    /// The table partitions that are due for a marker and have none, each with the reason.
    #[serde(default)]
    pub held: BTreeMap<String, String>,
    /// For each Parquet sink, the commonest fields that no column holds, each with its count.
    #[serde(default)]
    pub extra_fields: BTreeMap<String, Vec<(String, u64)>>,
    pub guests: Vec<GuestStatus>,
    /// The changes of interceptors that will go live once they pass a trial on enough events.
    #[serde(default)]
    pub on_trial: Vec<String>,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FaultStatus {
    pub message: String,
    /// How long the fault has lasted.
    pub seconds: u64,
}

//! What an agent says about itself. It holds no event and no setting, beyond what messages quote.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_wasm::chain::GuestStatus;

use super::Identity;
use crate::flow::Tally;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    pub identity: Identity,
    pub uptime_seconds: u64,
    /// Why the configuration on disk is not the one that runs.
    pub refused_reload: Option<FaultStatus>,
    pub flows: Vec<FlowStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowStatus {
    pub name: String,
    /// Since the flow last started. A swap or a rewind is no start.
    pub uptime_seconds: u64,
    /// What it has committed in that time.
    #[serde(flatten)]
    pub tally: Tally,
    /// What is left to read, in the sources' own units. Absent while a source is too busy to say.
    pub backlog: Option<u64>,
    pub faults: Vec<FaultStatus>,
    /// The lines that wait in their files for a newline.
    #[serde(default)]
    pub unfinished_lines: Vec<String>,
    /// The partitions that are due and have no marker, with why not.
    #[serde(default)]
    pub held: BTreeMap<String, String>,
    pub guests: Vec<GuestStatus>,
    /// The changes that go live once they have passed on enough events.
    #[serde(default)]
    pub on_trial: Vec<String>,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FaultStatus {
    pub message: String,
    /// How long it has lasted.
    pub seconds: u64,
}

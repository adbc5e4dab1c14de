//! What guests can learn about the world outside the sandbox.

use std::sync::OnceLock;

use chrono::{DateTime, Utc};
use weir_core::config::Zone;

use super::deterministic_mode::DeterministicMode;

/// What guests may learn about the agent.
#[derive(Clone, Debug)]
pub struct AgentInfo {
    pub agent: String,
    pub zone: Zone,
}

/// Shared by all the guests of one sandbox.
pub struct Environment {
    pub agent_info: AgentInfo,
    deterministic_mode: OnceLock<DeterministicMode>,
}

impl Environment {
    pub fn new(agent_info: AgentInfo) -> Self {
        Self { agent_info, deterministic_mode: OnceLock::new() }
    }

    pub fn make_deterministic(&self, now: DateTime<Utc>) {
        self.deterministic_mode.get_or_init(|| DeterministicMode { now });
    }

    pub fn deterministic_mode(&self) -> Option<DeterministicMode> {
        self.deterministic_mode.get().copied()
    }
}

//! Guests and a sandbox for tests.

mod assembly;

use weir_core::config::Zone;

use super::{AgentInfo, Sandbox};
pub use assembly::{TestGuest, numbers, on};

pub fn agent_info() -> AgentInfo {
    AgentInfo { agent: "a1".into(), zone: Zone::named("Asia/Shanghai").unwrap() }
}

pub fn sandbox() -> Sandbox {
    Sandbox::new(agent_info(), None).unwrap()
}

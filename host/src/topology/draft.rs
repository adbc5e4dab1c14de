//! Components whose keys have been read, and that are not wired into flows yet.

use std::sync::Arc;
use std::time::Duration;

use weir_core::config::Section;
use weir_storage::store::Location;
use weir_wasm::chain::Chain;

use super::selector::Selector;
use crate::connector::sink::SinkPlan;
use crate::connector::source::SourcePlan;

/// A component before it is wired. `part` is `None` if the component has an error.
pub(super) struct Draft<T> {
    pub keys: Section,
    pub part: Option<T>,
    /// The channels that the component names and that the agent has.
    pub channels: Vec<String>,
}

pub(super) struct SourceParts {
    pub plan: Box<dyn SourcePlan>,
    pub chain: Chain,
    pub selector: Selector,
    pub checkpoint_interval: Option<Duration>,
    pub dead_letter_folder: Option<Location>,
}

pub(super) struct SinkParts {
    pub plan: Arc<dyn SinkPlan>,
    pub membership: Option<Membership>,
}

/// A sink's place in a sink group.
pub struct Membership {
    pub group: String,
    /// Present in a failover group, where the working sink with the highest priority gets every event.
    pub priority: Option<i64>,
    pub max_backoff: Duration,
}

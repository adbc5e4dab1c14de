//! What every task of a flow may use: the plan, the stores, the live metrics and the stop signal.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use weir_core::fault::Throttle;
use weir_storage::store::{Location, Stores};

use super::metrics::LiveMetrics;
use crate::topology::FlowPlan;
use crate::topology::home::Home;

/// How often a thread with nothing to do checks its timers and signals.
pub const TICK: Duration = Duration::from_millis(100);

/// When set, asks flows to deliver and publish what they have read, and then to return.
pub type Stop = Arc<AtomicBool>;

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Follow the sources until the flow is stopped.
    Follow,
    /// Deliver what the sources hold now. Fail when a fault has lasted for `give_up_after`.
    Drain { give_up_after: Duration },
}

pub struct FlowContext {
    pub plan: FlowPlan,
    pub stores: Stores,
    pub metrics: LiveMetrics,
    pub mode: Mode,
    pub stop: Stop,
    /// False only in a flow that runs for a replay while the agent is stopped.
    pub reads_sources: bool,
    /// Where the ledger is. The supervisor sets this field when it first reaches the ledger.
    pub home: OnceLock<Home>,
    warnings: Mutex<HashMap<String, Throttle>>,
}

impl FlowContext {
    pub fn new(plan: FlowPlan, stores: Stores, metrics: LiveMetrics, mode: Mode, stop: &Stop) -> Self {
        let (home, warnings) = Default::default();
        Self { plan, stores, metrics, mode, stop: stop.clone(), reads_sources: true, home, warnings }
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn is_drain(&self) -> bool {
        matches!(self.mode, Mode::Drain { .. })
    }

    /// The folder that holds the ledger, or the pattern of that folder while the ledger has not been reached.
    pub fn home_folder(&self) -> Location {
        self.home.get().map_or_else(|| self.plan.home_pattern(), |home| home.folder.clone())
    }

    /// Lets through one warning a minute about each subject, such as a component that refuses events.
    pub fn is_warning_due(&self, subject: &str) -> bool {
        self.warnings.lock().entry(subject.to_owned()).or_default().is_due()
    }
}

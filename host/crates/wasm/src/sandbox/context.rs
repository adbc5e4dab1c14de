//! The part of a guest that host functions use: its settings, its log and its counters.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::fault::Throttle;
use weir_core::metrics::GuestStats;

use super::counters::{Counters, MAX_NAME_BYTES, MAX_NAMES};
use super::environment::Environment;
use super::limits::Limits;
use super::log::Log;

/// What the configuration says about a guest.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The interceptor's name, such as `r1.i1`.
    pub name: String,
    pub settings: BTreeMap<String, String>,
    /// The contents of the granted files, by name.
    pub data: BTreeMap<String, Arc<[u8]>>,
    pub limits: Limits,
}

/// Shared by all the instances of a guest, and outlives them.
pub struct GuestContext {
    pub environment: Arc<Environment>,
    pub setup: Arc<Setup>,
    pub log: Log,
    /// The interceptor's metrics, which continue across swaps.
    pub metrics: Arc<GuestStats>,
    counters: Mutex<Counters>,
    bad_counter: Throttle,
}

impl GuestContext {
    pub fn new(environment: Arc<Environment>, setup: Arc<Setup>, metrics: Arc<GuestStats>) -> Self {
        let log = Log::new(setup.name.clone());
        Self { environment, setup, log, metrics, counters: Mutex::default(), bad_counter: Throttle::default() }
    }

    pub fn counters(&self) -> Vec<(String, u64)> {
        self.counters.lock().to_vec()
    }

    pub fn add_counts(&self, counts: &mut Counters) {
        counts.iter().for_each(|(name, count)| self.metrics.counters.add(name, count));
        if !counts.drain_into(&mut self.counters.lock()) {
            self.warn_of_bad_counter();
        }
    }

    pub fn warn_of_bad_counter(&self) {
        if self.bad_counter.is_due() {
            tracing::warn!(
                "{}: a counter is ignored: a guest may have {MAX_NAMES}, each named with up to {MAX_NAME_BYTES} \
                 letters, digits, dots, dashes and underscores",
                self.setup.name
            );
        }
    }
}

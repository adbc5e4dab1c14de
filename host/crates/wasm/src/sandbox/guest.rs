//! A module with all that it needs to run as one interceptor.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::fault::Throttle;
use weir_core::metrics::GuestStats;

use super::counters::{Counters, MAX_NAME_BYTES, MAX_NAMES};
use super::log::Log;
use super::{Limits, Module, Sandbox};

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

/// It outlives its instances, which share its log and its counters.
pub struct Guest {
    pub(super) sandbox: Sandbox,
    pub module: Arc<Module>,
    pub setup: Setup,
    pub(super) log: Log,
    counters: Mutex<Counters>,
    /// Its interceptor's, which outlasts it.
    pub(super) metrics: Arc<GuestStats>,
    bad_counter: Throttle,
}

impl Guest {
    pub fn new(sandbox: &Sandbox, module: Arc<Module>, setup: Setup, metrics: Arc<GuestStats>) -> Arc<Self> {
        let (sandbox, log) = (sandbox.clone(), Log::new(setup.name.clone()));
        Arc::new(Self {
            sandbox,
            module,
            setup,
            log,
            counters: Mutex::default(),
            metrics,
            bad_counter: Throttle::default(),
        })
    }

    pub fn counters(&self) -> Vec<(String, u64)> {
        self.counters.lock().to_vec()
    }

    pub(super) fn add_counts(&self, counts: &mut Counters) {
        counts.iter().for_each(|(name, count)| self.metrics.counters.add(name, count));
        if !counts.drain_into(&mut self.counters.lock()) {
            self.warn_of_bad_counter();
        }
    }

    pub(super) fn warn_of_bad_counter(&self) {
        if self.bad_counter.is_due() {
            tracing::warn!(
                "{}: a counter is ignored: a guest may have {MAX_NAMES}, each named with up to {MAX_NAME_BYTES} \
                 letters, digits, dots, dashes and underscores",
                self.setup.name
            );
        }
    }
}

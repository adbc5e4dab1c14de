//! A module together with everything that it needs to run as one interceptor.

use std::sync::Arc;

use weir_core::metrics::GuestStats;

use super::context::{GuestContext, Setup};
use super::module::Module;
use super::runtime::Sandbox;

/// The instances of a guest share its log and its counters.
pub struct Guest {
    pub(super) sandbox: Sandbox,
    pub module: Arc<Module>,
    pub setup: Arc<Setup>,
    pub(super) context: Arc<GuestContext>,
}

impl Guest {
    pub fn new(sandbox: &Sandbox, module: Arc<Module>, setup: Setup, metrics: Arc<GuestStats>) -> Arc<Self> {
        let setup = Arc::new(setup);
        let context = Arc::new(GuestContext::new(sandbox.environment().clone(), setup.clone(), metrics));
        Arc::new(Self { sandbox: sandbox.clone(), module, setup, context })
    }

    /// The counters that the guest's own code has raised.
    pub fn counters(&self) -> Vec<(String, u64)> {
        self.context.counters()
    }
}

//! The counts of one interceptor, which continue across swaps and reloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use weir_core::fault::Throttle;
use weir_core::metrics::GuestStats;

/// Shared by all the guests that an interceptor has run.
#[derive(Default)]
pub struct InterceptorStats {
    /// Calls that failed, except those that failed only because the batch was too large.
    pub traps: AtomicU64,
    /// Instances that were replaced, after a failure or because their memory had grown.
    pub restarts: AtomicU64,
    /// The most instances that have been needed at once.
    pub most_workers: AtomicUsize,
    pub metrics: Arc<GuestStats>,
    pub warning: Throttle,
    pub timeout_warning: Throttle,
}

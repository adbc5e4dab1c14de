//! The counts of one interceptor, which continue across swaps and reloads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use weir_core::fault::Throttle;
use weir_core::metrics::GuestStats;

/// How an interceptor's guests have fared.
#[derive(Default)]
pub struct InterceptorStats {
    /// Calls that failed, other than for having too many events.
    pub traps: AtomicU64,
    /// Instances that were replaced, after a failure or for their size.
    pub restarts: AtomicU64,
    /// The most instances that have been needed at once.
    pub most_workers: AtomicUsize,
    pub metrics: Arc<GuestStats>,
    pub warning: Throttle,
    pub timeout_warning: Throttle,
}

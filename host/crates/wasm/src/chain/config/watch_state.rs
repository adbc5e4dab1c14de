//! What was last seen of an interceptor's module, so that a poll can tell whether the module has changed.

use std::time::Instant;

use parking_lot::Mutex;
use weir_core::debounce::Debounce;
use weir_core::fault::Fault;
use weir_storage::store::Revision;

pub struct WatchState {
    /// Raised while the module cannot be read.
    pub fault: Fault,
    pub local: Mutex<Debounce>,
    /// For a module on HDFS: when it was last polled, and its revision when it was last read.
    pub remote: Mutex<(Instant, Option<Revision>)>,
}

impl WatchState {
    pub fn new(interceptor: &str) -> Self {
        Self { fault: Fault::new(interceptor), local: Mutex::default(), remote: Mutex::new((Instant::now(), None)) }
    }
}

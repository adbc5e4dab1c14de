//! An agent's metrics: the live counters, and the snapshot from which every view is drawn.
//!
//! A flow's threads update the live counters once for each batch. Taking a snapshot reads only those counters, and no
//! counter is locked across a call that can wait. So a snapshot is quick even when a flow is stuck.

mod calls;
mod catch_up;
mod counters;
mod files;
mod lateness;
mod oldest_pending;
mod problem;
mod redact;
mod snapshot;

pub use calls::{Calls, HUNG_AFTER};
pub use catch_up::CatchUpEstimator;
pub use counters::{Count, GuestStats, NamedCounters, TrafficStats, Volume};
pub use files::FileStats;
pub use lateness::LatenessStats;
pub use oldest_pending::OldestPending;
pub use redact::{INVALID_ANSWER, LAST_WORDS, REFUSED_SETTINGS};
pub use snapshot::*;

//! Where a tap is, and which events it shows.

use serde::{Deserialize, Serialize};

/// A place in a chain. Interceptors are identified by name, so that a tap outlasts swaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TapPoint {
    /// Before the first interceptor, where events are as the source read them.
    Entrance,
    Before(String),
    After(String),
}

/// What an interceptor does with an event. At a point before an interceptor, every event counts as `Kept`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TapOutcome {
    Kept,
    Dropped,
    Rejected,
}

//! Where a tap is, and which events it shows.

use serde::{Deserialize, Serialize};

/// Interceptors are known by name, so a tap outlasts swaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    /// What the source reads.
    Entrance,
    Before(String),
    After(String),
}

/// What an interceptor does with an event. All that enters one is `Kept` so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    Dropped,
    Rejected,
}

//! Events, and the batches in which they travel.
//!
//! A batch is a few flat buffers however many events it holds, so moving a batch allocates nothing per event. Functions
//! that other crates call for each event are `#[inline]`, since a release build has no link-time optimisation.

mod batch;
mod column;
mod dead_letter;
mod epoch;
mod json;
mod lineage;
mod packed;

use std::collections::BTreeMap;

pub use batch::{Batch, Origin};
pub use column::Column;
pub use dead_letter::DeadLetter;
pub use epoch::Epoch;
pub use json::JsonEvent;
pub use lineage::{Guest, Lineage};
pub use packed::Packed;

/// The header that holds an event's time, in milliseconds since the epoch.
pub const TIMESTAMP: &str = "timestamp";

/// One event on its own, for use off the data path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// Reads a `timestamp` header as Flume does: a decimal number with an optional sign.
#[inline]
pub fn parse_timestamp(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}

//! Samples the events that pass one point of a chain, for `weir tap`.
//!
//! While there is no tap, a batch costs one relaxed atomic load. The flow never waits for a reader: it leaves copies in
//! a bounded buffer, and counts the events that do not fit.

mod buffer;
mod point;
mod taps;

pub use buffer::{TapSample, TappedEvent};
pub use point::{TapOutcome, TapPoint};
pub use taps::{ActiveTaps, Tap, Taps};

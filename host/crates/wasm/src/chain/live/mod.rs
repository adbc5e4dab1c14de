//! Holds the live chain version, and replaces it.
//!
//! A swapped-in guest is written to its journal before it gets an event, so that a restart does not undo the swap.

mod install;
mod live_chain;
mod probation;

pub use live_chain::{Baseline, LiveChain, Unprotected};

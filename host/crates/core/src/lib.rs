//! What every layer of Weir uses: events, the configuration, metrics, faults, and the operating system.
//!
//! This crate knows nothing of storage, guests or connectors.

pub mod config;
pub mod debounce;
pub mod event;
pub mod failpoint;
pub mod fault;
pub mod ids;
pub mod metrics;
pub mod os;
#[cfg(any(test, feature = "testing"))]
pub mod seeded;
pub mod sequencer;
pub mod text;

//! Passes batches to the instances of one guest, and isolates the events that the guest fails on.
//!
//! An event is blamed only if it fails alone on a fresh instance. Every other event of its batch gets through, in
//! order.

mod batch_size;
mod passed;
mod worker;
mod worker_pool;

pub use passed::Passed;
pub use worker_pool::{FailedEvent, Work, WorkerPool};

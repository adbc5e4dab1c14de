//! Takes a flow's batches through the live chain, which may be swapped at any moment.
//!
//! Each batch passes through exactly one chain version. A guest's failures are counted in the order of the stream, so
//! whether the flow pauses or a swap is reverted does not depend on the timing of threads.

mod chain_run;
mod failure_score;
mod generations;
mod stage_runner;
mod start_check;

pub use chain_run::ChainRun;
pub use start_check::StartRefusal;

//! Text that people read in a terminal or a log.

pub mod escape;
pub mod numbers;

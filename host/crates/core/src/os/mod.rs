//! The operating system's resources: file descriptors, the heap, host names and child processes.

pub mod descriptors;
pub mod heap;
pub mod machine;
pub mod process_group;

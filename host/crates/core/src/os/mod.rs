//! What Weir asks of the operating system.

pub mod descriptors;
pub mod heap;
pub mod machine;
pub mod process_group;

//! What a table's partitions mean in time, the marker that says one is complete, and the command that tells Hive.
//!
//! When a marker is due is judged in `flow::completion`. `docs/internals/completeness.md` has the protocol.

mod command;
mod folder;
mod marker;
mod partitioning;
mod requests;

pub use command::Command;
pub use folder::{Folder, Marking};
pub use marker::{Counts, Marker};
pub use partitioning::Partitioning;
pub(super) use requests::REQUESTS;
pub use requests::Requests;

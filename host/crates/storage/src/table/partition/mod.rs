//! A table's partitions: the period of each, the marker that says that it is complete, and the command that is
//! notified.
//!
//! `flow::completeness` decides when a marker is due. `docs/internals/completeness.md` has the protocol.

mod command;
mod folder;
mod marker;
mod partitioning;
mod requests;

pub use command::Command;
pub use folder::{Folder, MARKER, Marking};
pub use marker::{Marker, MarkerCounts};
pub use partitioning::Partitioning;
pub(super) use requests::REQUESTS;
pub use requests::Requests;

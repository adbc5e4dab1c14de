//! Runs guests so that no guest can reach, stall or exhaust the agent.
//!
//! A [`Sandbox`] compiles modules. A [`Module`] is compiled code, a [`Guest`] is a module with its settings and limits,
//! and an [`Instance`] is one running copy of a guest. Whichever WIT world a guest targets, its answer leaves this
//! module as checked [`Changes`].

mod built_in;
mod cache;
mod changes;
mod clock;
mod compiler;
mod component;
mod context;
mod counters;
mod deterministic_mode;
mod environment;
mod failure;
mod guest;
mod host;
mod instance;
mod limits;
mod log;
mod module;
mod output;
mod plain;
mod runtime;
#[cfg(any(test, feature = "testing"))]
#[allow(clippy::unwrap_used, reason = "only tests assemble these guests")]
pub mod test_guest;
mod ticker;
mod wasi;
mod wire;
mod world;

pub use built_in::{BuiltIn, EVENT_TIME, EventTime, MASK};
pub use changes::Changes;
pub(crate) use changes::estimated_size;
pub use clock::with_clock_at;
pub use compiler::{CompileLimits, serve_compilation};
pub use component::component;
pub use context::Setup;
pub use environment::AgentInfo;
pub use failure::{Failure, FailureKind};
pub use guest::Guest;
pub use instance::{Instance, StartError};
pub use limits::Limits;
pub use log::printable;
pub use module::{Module, digest};
pub use runtime::Sandbox;
pub use world::CONTRACT;

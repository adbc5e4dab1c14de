//! From an agent's configuration to a checked plan for each of its flows.
//!
//! [`plan`] reads each component, runs the lints that compare components, and then wires the components into flows.
//! Planning moves no event, writes no file and asks no server, so `weir check` can do exactly what a start does. Every
//! fault becomes a problem with a file and a line, and planning goes on, so that one run reports them all.

mod advice;
mod completeness;
pub mod dead_letter_folder;
mod draft;
mod group;
pub mod home;
mod kafka_advice;
pub mod ledger_names;
mod logs;
mod plan;
mod reference;
mod selector;
mod wiring;

pub use self::draft::plan;
pub use self::home::ledger_in;
pub use self::logs::{Cause, Logs, SavedConfiguration, Trouble};
pub use self::plan::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};
pub use self::reference::reference;

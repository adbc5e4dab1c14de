//! From an agent's configuration to a checked plan for each of its flows.
//!
//! [`plan`] reads each component, runs the lints that compare components, and then wires the components into flows.
//! Planning moves no event, writes no file and asks no server, so `weir check` can do exactly what a start does. Every
//! fault becomes a problem with a file and a line, and planning goes on, so that one run reports them all.

mod backfill;
mod channel_logs;
mod completeness;
pub mod dead_letter_folder;
mod draft;
pub mod home;
mod kafka_lints;
mod key_reference;
pub mod ledger_names;
mod lints;
mod plan;
mod planner;
mod selector;
mod sink_groups;
mod typed_tables;
mod wiring;

pub use self::channel_logs::{ChannelLogs, LogProblem, LogProblemKind, SavedConfiguration};
pub use self::home::ledger_in;
pub use self::key_reference::reference;
pub use self::plan::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};
pub use self::planner::plan;
pub use self::typed_tables::time_rules;

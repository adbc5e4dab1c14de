//! From an agent's configuration to checked plans of its flows. Nothing here moves an event.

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

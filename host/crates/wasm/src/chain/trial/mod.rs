//! Compares a candidate with the live chain on copies of events. Nothing that a trial produces is delivered.

mod bad_times;
mod causes;
mod comparison;
mod destinations;
mod event_result;
mod limits;
mod live_trial;
mod report;
mod samples;

pub use comparison::Trial;
pub use destinations::Destinations;
pub use live_trial::{ENOUGH_EVENTS, LiveTrial, TrialResult};
pub use report::TrialReport;
pub use samples::Samples;

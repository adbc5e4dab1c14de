//! What an agent shows of itself to those who watch it: one reading, from which every view is drawn.
//!
//! The flows' threads note what they do in instruments, once for each batch. A reading looks only at those, and none
//! is locked across a call that can wait, so it is quick however stuck a flow is.

mod calls;
mod discretion;
mod files;
mod lateness;
mod meter;
mod oldest;
mod pace;
mod problem;
mod reading;

pub use calls::{Calls, HUNG_AFTER};
pub use discretion::{INVALID_ANSWER, LAST_WORDS, REFUSED_SETTINGS};
pub use files::FileStats;
pub use lateness::LatenessStats;
pub use meter::{Count, GuestStats, OwnCounters, TrafficStats, Volume};
pub use oldest::Oldest;
pub use pace::Pace;
pub use reading::*;

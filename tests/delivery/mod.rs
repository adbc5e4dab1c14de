//! Each event is delivered exactly once or becomes a dead letter, through crashes, outages and bad input.

mod bad_events;
pub mod crashes;
mod dead_letters;
mod outages;
mod reference_job;

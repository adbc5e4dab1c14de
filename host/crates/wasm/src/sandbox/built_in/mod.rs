//! The guests that ship inside the binary. They are loaded and confined like any other guest.

mod behaviour;
mod catalog;

pub use behaviour::EventTime;
pub use catalog::{BuiltIn, EVENT_TIME, MASK};

//! The layout of a table: from an event to its path, and from a path back to its headers and its period.

pub mod calendar;
pub mod clock;
pub mod field;
mod folders;
pub mod route;
pub mod shape;
pub mod template;

pub use calendar::{DatedHeader, PathPlan, Period, Piece};
pub use folders::Folders;
pub use shape::{PathValues, Shape, unescape};
pub use template::DEFAULT_PARTITION;

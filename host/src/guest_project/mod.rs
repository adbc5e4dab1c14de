//! The work behind `weir guest`: creating a guest's project, building the project, and running its module on samples.
//!
//! A project needs nothing from Weir except the files that the binary writes into it. Samples run in the same sandbox
//! that the agent uses.

mod build;
mod harness;
mod language;
mod project;
mod sample;
mod template;
mod tool;
mod transcript;

pub use build::build;
pub use harness::{Harness, Started, Subject};
pub use language::Language;
pub use project::Project;
pub use sample::Sample;
pub use template::create;
pub use transcript::transcribe;

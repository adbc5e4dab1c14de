//! The work behind `weir guest`: making a guest's project, building it, and running its module on samples.
//!
//! A project needs nothing of ours but what the binary writes into it. Samples run in the agent's own sandbox.

mod build;
mod language;
mod project;
mod rig;
mod sample;
mod template;
mod tool;
mod transcript;

pub use build::build;
pub use language::Language;
pub use project::Project;
pub use rig::{Rig, Started, Subject};
pub use sample::Sample;
pub use template::create;
pub use transcript::transcribe;

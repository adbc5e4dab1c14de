//! The same configuration and input through Flume and Weir.

mod agents;
mod files;
mod kafka;
mod listeners;
mod reference_job;

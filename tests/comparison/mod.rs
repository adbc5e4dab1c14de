//! Gives Flume and Weir the same configuration and input, and compares their output.

mod agents;
mod files;
mod kafka;
mod listeners;
mod reference_job;

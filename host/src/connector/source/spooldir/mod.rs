//! Reads finished files from a folder, each once.
//!
//! A file is renamed, deleted or marked only after the checkpoint that covers all of it, and stays in the ledger
//! until that is done. `docs/reference/spooldir.md` has the rules.

mod datums;
mod disposal;
mod identity;
mod keys;
mod lines;
mod listing;
mod open_file;
mod plan;
mod progress;
mod queue;
mod spool;
mod tracker;

pub use keys::configure;

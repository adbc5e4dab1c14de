//! The `spooldir` source, which reads each finished file in a folder exactly once. `docs/reference/spooldir.md` has the
//! rules for users.
//!
//! A file is *disposed of* (renamed, deleted or marked) only after the checkpoint that covers all of the file. The file
//! stays in the ledger until its disposal is on disk, so a crash at any point repeats nothing.
//!
//! [`spool`] is the running source. It takes the next file from the [`queue`], reads it through [`open_file`], and
//! keeps its [`progress`] for the ledger.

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

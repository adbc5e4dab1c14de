//! The `taildir` source, which follows log files through rotation. `docs/reference/taildir.md` has the rules for users.
//!
//! A *log* is a path that an application writes to. Each rotation starts a new *generation* of the log. A generation is
//! a text that only grows, and Weir identifies it by two fingerprints: its *head*, which is its first KiB, and the KiB
//! before its *cursor*. Any file that has both holds the generation, whatever the file's name or disk, and whether or
//! not it is compressed. Inodes and names only say where to look first.
//!
//! The source guarantees that:
//!
//! - Each line is delivered once. Bytes that were seen and can no longer be read are reported as a gap.
//! - A cursor never passes an unfinished line or record, and is never more durable than the bytes before it.
//! - Between scans and at a checkpoint, the work grows with the number of active logs, and not with the idle logs.
//!
//! [`tail`] is the running source, and has three parts:
//!
//! - [`watcher`] polls the files and starts scans. A scan ([`reconcile`]) finds the file of each known generation
//!   ([`candidates`]), and then decides what the remaining files are ([`new_files`], [`replacement`], [`copies`]).
//! - [`reader`] takes events from the generations that are ready ([`readiness`]), in the configured
//!   [`format`](mod@format).
//! - [`saved`] puts a [`record`] of each generation into the ledger, and [`position_file`] keeps Flume's file current.

mod candidates;
mod clock;
mod container;
mod copies;
mod files;
mod format;
mod generation;
mod group;
mod keys;
mod lines;
mod listing;
#[cfg(test)]
mod model;
mod multiline;
mod new_files;
mod padding;
mod position_file;
mod prefix;
mod reader;
mod readiness;
mod reconcile;
mod record;
mod replacement;
mod reread;
mod rotation;
mod sample;
mod saved;
mod signature;
mod tail;
mod takeover;
mod watcher;

pub use group::FileGroup;
pub use keys::configure;
pub use lines::trim;

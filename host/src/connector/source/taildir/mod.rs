//! Follows log files through rotation. `docs/reference/taildir.md` has the rules.
//!
//! A log is a name, and a row of generations. A generation is a text that only grows, and it is known by that text:
//! by its first KiB, and by the KiB before the position. Whichever file has those holds the generation, under any name,
//! on any disk, compressed or not. Inodes and names only say where to look first.
//!
//! - A scan finds the file of each generation ([`reconcile`], [`unclaimed`]), and then asks which of the other files
//!   begin new ones ([`newcomers`], [`replacement`]).
//! - A position never passes an unfinished line or record, and is never more durable than the bytes before it.
//! - Between scans, and at a checkpoint, the work goes with the generations that are active ([`files`], [`saved`]).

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
mod rotation;
mod sample;
mod saved;
mod signature;
mod tail;
mod takeover;
mod watcher;

pub use keys::configure;
pub use lines::trim;

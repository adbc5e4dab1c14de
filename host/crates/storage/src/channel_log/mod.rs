//! The file channel: a log on local disk between two flows. `docs/internals/stored-formats.md` has its format.
//!
//! - Its segments are files of the upstream flow's ledger, so events enter in the step that moves their source on.
//! - The exit reads no further than that ledger has committed, and its position is in the downstream flow's ledger.
//! - A segment is deleted once that position has passed it.
//!
//! A listener or a command has a log of the same kind to itself, which an [`Appender`] writes.

mod appender;
mod contents;
mod folder;
mod gathering;
mod lineages;
mod log;
mod reader;
pub mod record;
mod segment;
#[cfg(test)]
mod tests;
mod witness;

use std::time::Duration;

pub use self::appender::Appender;
pub use self::contents::Contents;
pub use self::folder::{Folder, Position, closed_segment, escaped};
pub use self::lineages::Lineages;
pub use self::log::{Hold, Log};
pub use self::reader::{Reader, Step};
pub use self::witness::Witness;

/// Space comes back a segment at a time.
pub const LARGEST_SEGMENT: u64 = 32 << 20;
/// A segment that is being delivered ends at this age, so that it can be deleted.
pub const SPENT_AFTER: Duration = Duration::from_secs(10);
/// For a log that has no `minimumRequiredSpace`. Its ledgers need room to commit.
const SMALL_RESERVE: u64 = 8 << 20;
pub const USUAL_CAPACITY: u64 = 1_000_000;

/// What both halves are configured with.
#[derive(Clone)]
pub struct Settings {
    pub name: String,
    pub folder: Folder,
    /// The name under which a ledger has its position. It is the one that it had when its folder was made.
    pub ledger_name: String,
    pub witness: Option<Witness>,
    /// In events.
    pub capacity: u64,
    /// The key that sets it.
    pub capacity_key: &'static str,
    pub segment_bytes: u64,
    /// The bytes of its disk that it leaves free.
    pub reserve: u64,
}

impl Settings {
    /// For a log that no keys describe.
    pub fn plain(name: &str, folder: Folder) -> Self {
        Self {
            name: name.to_owned(),
            folder,
            ledger_name: name.to_owned(),
            witness: None,
            capacity: USUAL_CAPACITY,
            capacity_key: "capacity",
            segment_bytes: LARGEST_SEGMENT,
            reserve: SMALL_RESERVE,
        }
    }

    /// Room comes back only with checkpoints, so each half asks for one after this many events.
    pub fn half_capacity(&self) -> u64 {
        self.capacity.div_ceil(2)
    }

    /// Whether a whole segment would reach the reserve. Only what both halves have committed can be freed, so they
    /// then take checkpoints early.
    pub fn is_short_of_space(&self) -> bool {
        self.folder.has_less_free_than(self.reserve.saturating_add(LARGEST_SEGMENT))
    }

    pub fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        let size = Log::if_open(&self.folder).and_then(|log| log.size().ok());
        vec![("ChannelSize", size.unwrap_or(0)), ("ChannelCapacity", self.capacity)]
    }
}

//! The file channel: a log on local disk between two flows. `docs/channels.md` has its layout and format.
//!
//! - Its segments are files of the upstream flow's ledger, so events enter in the step that moves their source on.
//! - The exit reads no further than that ledger has committed, and its position is in the downstream flow's ledger.
//! - A segment is deleted once that position has passed it.

mod contents;
mod entrance;
mod exit;
mod folder;
mod gathering;
mod keys;
mod lineages;
mod log;
mod reader;
mod record;
mod segment;
#[cfg(test)]
mod tests;

use self::folder::Folder;
pub use self::keys::{configure, configure_spillable};

/// Space comes back a segment at a time.
const LARGEST_SEGMENT: u64 = 32 << 20;

/// What both halves are configured with.
#[derive(Clone)]
struct Settings {
    name: String,
    folder: Folder,
    /// In events.
    capacity: u64,
    /// The key that sets it.
    capacity_key: &'static str,
    segment_bytes: u64,
    /// The bytes of its disk that it leaves free.
    reserve: u64,
}

impl Settings {
    /// Room comes back only with checkpoints, so each half asks for one after this many events.
    fn half_capacity(&self) -> u64 {
        self.capacity.div_ceil(2)
    }

    /// Whether a whole segment would reach the reserve. Only what both halves have committed can be freed, so they
    /// then take checkpoints early.
    fn is_short_of_space(&self) -> bool {
        self.folder.has_less_free_than(self.reserve.saturating_add(LARGEST_SEGMENT))
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        let size = log::Log::if_open(&self.folder).and_then(|log| log.size().ok());
        vec![("ChannelSize", size.unwrap_or(0)), ("ChannelCapacity", self.capacity)]
    }
}

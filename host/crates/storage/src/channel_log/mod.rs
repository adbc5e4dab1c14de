//! The storage of a file channel: a log on local disk between two flows. `docs/internals/stored-formats.md` has its
//! format.
//!
//! - The log's segments are output files of the upstream flow's ledger, so events enter the log in the commit that
//!   advances their source.
//! - The downstream flow reads no further than the upstream ledger has committed, and keeps its position in its own
//!   ledger.
//! - A segment is deleted only when the downstream flow's committed position has passed it.
//!
//! A listener or a command has its own log in this format, which an [`Appender`] writes without a ledger.

mod appender;
mod batch_builder;
mod contents;
mod folder;
mod lineages;
mod log;
mod position_copy;
mod reader;
pub mod record;
mod segment;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::appender::Appender;
pub use self::contents::Contents;
pub use self::folder::{Folder, Position, closed_segment, escaped};
pub use self::lineages::Lineages;
pub use self::log::{Log, LogHandle};
pub use self::position_copy::PositionCopy;
pub use self::reader::{Reader, Step};

/// Disk space is freed only a whole segment at a time, so segments are kept small.
pub const LARGEST_SEGMENT: u64 = 32 << 20;
/// A segment whose delivery has begun is closed at this age, so that it can be deleted.
pub const ROLL_DELIVERED_AFTER: Duration = Duration::from_secs(10);
/// The free space that a log without `minimumRequiredSpace` leaves, because its ledgers need room to commit.
const SMALL_RESERVE: u64 = 8 << 20;
pub const USUAL_CAPACITY: u64 = 1_000_000;

/// The configuration that the channel's sink and the channel's source share.
#[derive(Clone)]
pub struct Settings {
    pub name: String,
    pub folder: Folder,
    /// The name under which a ledger records the read position: the channel's name when its folder was created.
    pub ledger_name: String,
    pub position_copy: Option<PositionCopy>,
    /// The most events that the log may hold.
    pub capacity: u64,
    /// The configuration key that sets the capacity.
    pub capacity_key: &'static str,
    pub segment_bytes: u64,
    /// How many bytes the log leaves free on its disk.
    pub reserve: u64,
}

impl Settings {
    /// The settings of a log that has no configuration keys.
    pub fn plain(name: &str, folder: Folder) -> Self {
        Self {
            name: name.to_owned(),
            folder,
            ledger_name: name.to_owned(),
            position_copy: None,
            capacity: USUAL_CAPACITY,
            capacity_key: "capacity",
            segment_bytes: LARGEST_SEGMENT,
            reserve: SMALL_RESERVE,
        }
    }

    /// Capacity is freed only by checkpoints, so the sink and the source each ask for a checkpoint after this many
    /// events.
    pub fn half_capacity(&self) -> u64 {
        self.capacity.div_ceil(2)
    }

    /// Whether one more whole segment would cut into the reserve. The sink and the source then take checkpoints early,
    /// because only space that both have committed can be freed.
    pub fn is_short_of_space(&self) -> bool {
        self.folder.has_less_free_than(self.reserve.saturating_add(LARGEST_SEGMENT))
    }

    pub fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        let size = Log::if_open(&self.folder).and_then(|log| log.size().ok());
        vec![("ChannelSize", size.unwrap_or(0)), ("ChannelCapacity", self.capacity)]
    }
}

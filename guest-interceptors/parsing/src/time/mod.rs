//! Reads and writes times. In this module an instant is a number of milliseconds since the epoch.
//!
//! Text that could mean more than one day gives no time at all, so that an event is never filed under a guessed day.

mod auto;
mod cursor;
mod duration;
mod epoch;
mod iso;
mod lints;
mod local;
mod pattern;
mod read;
mod words;
mod write;
mod zone_names;

pub use self::auto::{NoTime, Spelling, check_auto_number, read_auto, read_spelling};
pub use self::duration::read_duration;
pub use self::epoch::{Unit, read_epoch, read_epoch_fast};
pub use self::iso::read_iso;
pub use self::local::LocalTime;
pub use self::pattern::Pattern;
pub use self::write::Writer;

/// A time zone. A guest has the SDK's zones, and the agent has its own.
pub trait Offsets {
    /// Returns the zone's name, such as `Asia/Shanghai`.
    fn name(&self) -> &str;

    /// Returns the zone's offset at an instant, in seconds east of UTC.
    fn offset_at(&mut self, epoch_seconds: i64) -> i32;
}

impl Offsets for weir_sdk::Zone {
    fn name(&self) -> &str {
        self.name()
    }

    #[inline(always)]
    fn offset_at(&mut self, epoch_seconds: i64) -> i32 {
        self.offset_at(epoch_seconds)
    }
}

/// Milliseconds in a day.
pub const DAY: i64 = 86_400_000;

/// The instants whose year has four digits in every zone: 0001-01-02 to 9999-12-30.
pub const CALENDAR: std::ops::Range<i64> = -62_135_510_400_000..253_402_214_400_000;

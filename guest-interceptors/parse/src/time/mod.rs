//! Reads and writes times. An instant is milliseconds since the epoch.

mod cursor;
mod epoch;
mod iso;
mod length;
mod local;
mod pattern;
mod read;
mod write;

pub use self::epoch::{Unit, read_epoch, read_usual_epoch};
pub use self::iso::read_iso;
pub use self::length::read_length;
pub use self::local::LocalTime;
pub use self::pattern::Pattern;
pub use self::write::Writer;

/// 1990-01-01T00:00:00Z. A number that [`read_auto`] puts before it is more likely not a time at all.
pub const EARLIEST_UNDER_AUTO: i64 = 631_152_000_000;

/// Milliseconds in a day.
pub const DAY: i64 = 86_400_000;

/// The instants whose year has four digits in every zone: 0001-01-02 to 9999-12-30.
pub const CALENDAR: std::ops::Range<i64> = -62_135_510_400_000..253_402_214_400_000;

/// Reads an epoch number, whose size gives its unit, or ISO 8601, which is in `zone` unless it has an offset.
#[inline]
pub fn read_auto(text: &[u8], zone: &mut weir_sdk::Zone) -> Option<i64> {
    read_epoch(text, None).or_else(|| Some(read_iso(text)?.instant(zone)))
}

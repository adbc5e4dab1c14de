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

pub use self::auto::{NoTime, check_auto_number, read_auto};
pub use self::duration::read_duration;
pub use self::epoch::{Unit, read_epoch, read_epoch_fast};
pub use self::iso::read_iso;
pub use self::local::LocalTime;
pub use self::pattern::Pattern;
pub use self::write::Writer;

/// Milliseconds in a day.
pub const DAY: i64 = 86_400_000;

/// The instants whose year has four digits in every zone: 0001-01-02 to 9999-12-30.
pub const CALENDAR: std::ops::Range<i64> = -62_135_510_400_000..253_402_214_400_000;

//! Parses a field's text as the key `format` says, and refuses any instant that no working clock would have given.

use weir_parse::time::{
    CALENDAR, DAY, NoTime, Pattern, Unit, check_auto_number, read_auto, read_epoch, read_epoch_fast, read_iso,
};
use weir_sdk::{SettingError, Zone};

use crate::cause::Cause;

const HELP: &str =
    "write auto, epoch-s, epoch-ms, epoch-us, epoch-ns, iso8601, or a Java pattern such as yyyy-MM-dd HH:mm:ss";

pub enum Format {
    Auto,
    Epoch(Unit),
    Iso,
    Pattern(Pattern),
}

impl Format {
    pub fn new(text: &str) -> Result<Self, SettingError> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "epoch-s" => Self::Epoch(Unit::Seconds),
            "epoch-ms" => Self::Epoch(Unit::Millis),
            "epoch-us" => Self::Epoch(Unit::Micros),
            "epoch-ns" => Self::Epoch(Unit::Nanos),
            "iso8601" => Self::Iso,
            _ => {
                // Text that is not a date pattern at all is probably a misspelt name of a format, so the help lists the
                // names.
                if !Pattern::new(text).map_err(|error| error.at("format").help(HELP))?.has_date() {
                    return Err(SettingError::new("format", format_args!("\"{text}\" reads no date")).help(HELP));
                }
                Self::Pattern(Pattern::for_reading(text.trim()).map_err(|error| error.at("format"))?)
            }
        })
    }

    /// Refuses a pattern with literal text that looks like a zone, such as `'Z'`, unless `zone` has that offset. This
    /// check applies only when `timeZone` is not set, so that `zone` is the agent's zone and not the user's choice.
    pub fn check_zone(&self, zone: &mut Zone) -> Result<(), SettingError> {
        let Self::Pattern(pattern) = self else { return Ok(()) };
        let Some((text, offset)) = pattern.literal_zone() else { return Ok(()) };
        // One instant in each half of a year is tested, to allow for summer time.
        if [1_704_067_200, 1_719_792_000].into_iter().all(|second| zone.offset_at(second) == offset) {
            return Ok(());
        }
        let problem = format_args!("{text} is only text here, so these times would be read in {}", zone.name());
        Err(SettingError::new("format", problem).help("write X in its place to read the zone, or else set timeZone"))
    }

    #[inline(always)]
    pub fn read(&self, text: &[u8], zone: &mut Zone, now: i64) -> Result<i64, Cause> {
        let usual = match self {
            Self::Auto => read_epoch_fast(text, None).and_then(|instant| check_auto_number(instant, now).ok()),
            Self::Epoch(unit) => read_epoch_fast(text, Some(*unit)),
            Self::Iso | Self::Pattern(_) => None,
        };
        let instant = match usual {
            Some(instant) => instant,
            None => self.read_any(text, zone, now)?,
        };
        if self.is_plausible(instant) { Ok(instant) } else { Err(Cause::Implausible) }
    }

    #[inline(never)]
    fn read_any(&self, text: &[u8], zone: &mut Zone, now: i64) -> Result<i64, Cause> {
        let text = text.trim_ascii();
        if text.is_empty() {
            return Err(Cause::Missing);
        }
        let instant = match self {
            Self::Auto => match read_auto(text, zone, now) {
                Err(NoTime::Implausible) => return Err(Cause::Implausible),
                instant => instant.ok(),
            },
            Self::Epoch(unit) => read_epoch(text, Some(*unit)),
            Self::Iso => read_iso(text).and_then(|time| time.instant(zone)),
            Self::Pattern(pattern) => pattern.read_instant(text, zone, now),
        };
        instant.ok_or(Cause::Unreadable)
    }

    #[inline(always)]
    fn is_plausible(&self, instant: i64) -> bool {
        CALENDAR.contains(&instant)
            && match self {
                // A number in a coarser unit gives an instant within a year of the epoch, and so do 0 and -1 for "not
                // set".
                Self::Epoch(_) => instant.abs() >= 365 * DAY,
                Self::Auto | Self::Iso | Self::Pattern(_) => true,
            }
    }
}

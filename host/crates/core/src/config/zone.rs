//! Time zones, under the names that Java gives them.

use std::fmt;

use chrono::{DateTime, FixedOffset, Offset, TimeZone, Utc};
use chrono_tz::Tz;

/// Java's three-letter zone ids, except for those that are IANA names with the same meaning.
const SHORT_IDS: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "GMT-5"),
    ("HST", "GMT-10"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "GMT-7"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Region(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    pub const UTC: Self = Self::Region(Tz::UTC);

    /// Parses an IANA name, `GMT+8`, `GMT+08:00` or one of Java's short ids, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let short = SHORT_IDS.iter().find(|(id, _)| id.eq_ignore_ascii_case(name));
        let name = short.map_or(name, |(_, meaning)| meaning);
        fixed_offset(name).map(Self::Fixed).or_else(|| Tz::from_str_insensitive(name).ok().map(Self::Region))
    }

    /// The zone that `TZ` names, or else the system's zone. The error holds the name that was not understood.
    pub fn of_process() -> Result<Self, String> {
        let variable = std::env::var("TZ").ok().filter(|name| !name.is_empty() && !name.ends_with("/localtime"));
        let Some(name) = variable.or_else(|| iana_time_zone::get_timezone().ok()) else { return Ok(Self::UTC) };
        let bare = name.rsplit("zoneinfo/").next().unwrap_or_default().trim_start_matches(':');
        Self::named(bare).ok_or(name)
    }

    pub fn offset_at(self, instant: DateTime<Utc>) -> FixedOffset {
        match self {
            Self::Region(region) => region.offset_from_utc_datetime(&instant.naive_utc()).fix(),
            Self::Fixed(offset) => offset,
        }
    }

    pub fn local(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        instant.with_timezone(&self.offset_at(instant))
    }

    /// Whether clocks in the two zones agree throughout the coming year, as those of `GMT+8` and `Asia/Shanghai` do.
    pub fn agrees_with(self, other: Self) -> bool {
        let now = Utc::now();
        let mut days = (0..366).map(|day| now + chrono::Days::new(day));
        days.all(|day| self.offset_at(day) == other.offset_at(day))
    }
}

fn fixed_offset(name: &str) -> Option<FixedOffset> {
    let name = name.to_ascii_uppercase();
    let (sign, digits) = match name.strip_prefix("GMT")?.split_at_checked(1)? {
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?);
    FixedOffset::east_opt(sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60))
}

/// Writes a name that [`Zone::named`] can parse.
impl fmt::Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Region(region) => write!(out, "{region}"),
            Self::Fixed(offset) => write!(out, "GMT{offset}"),
        }
    }
}

impl serde::Serialize for Zone {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_go_by_javas_names() {
        let midsummer = DateTime::from_timestamp(1_340_459_193, 0).unwrap();
        for (name, minutes) in [
            ("asia/shanghai", 480),
            ("GMT+8", 480),
            ("GMT+08:00", 480),
            ("gmt-0330", -210),
            ("Etc/GMT+8", -480),
            ("PST", -420),
            ("EST", -300),
            ("UTC", 0),
        ] {
            let zone = Zone::named(name).unwrap();
            assert_eq!(zone.offset_at(midsummer).local_minus_utc(), minutes * 60, "{name}");
            assert_eq!(Zone::named(&zone.to_string()), Some(zone));
        }
        assert!(SHORT_IDS.iter().all(|(id, _)| Zone::named(id).is_some()));
        for name in ["UTC+8", "GMT+25", "GMT+8:75", "GMT+é", "Europe/Berlinn", ""] {
            assert_eq!(Zone::named(name), None, "{name}");
        }
    }
}

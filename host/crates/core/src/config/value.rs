//! The types of configuration values, and how each is parsed.

use std::path::PathBuf;
use std::time::Duration;

use super::{Invalid, Zone};

pub trait Value: Sized {
    /// The type's name in the generated reference.
    const KIND: &'static str;

    fn parse(text: &str) -> Result<Self, Invalid>;

    /// The value that was plainly meant by a text that `parse` refuses. The key still gets its error, but the other
    /// keys are checked against this value, so that one mistake gives one message.
    fn intended(_text: &str) -> Option<Self> {
        None
    }
}

impl Value for String {
    const KIND: &'static str = "text";

    fn parse(text: &str) -> Result<Self, Invalid> {
        Ok(text.to_owned())
    }
}

/// A relative path is resolved against the working folder, as in Flume.
impl Value for PathBuf {
    const KIND: &'static str = "path";

    fn parse(text: &str) -> Result<Self, Invalid> {
        std::path::absolute(text)
            .map_err(|error| Invalid::new(format!("cannot resolve {text:?}: {error}"), "write an absolute path"))
    }
}

impl Value for i64 {
    const KIND: &'static str = "integer";

    fn parse(text: &str) -> Result<Self, Invalid> {
        text.parse().map_err(|_| {
            Invalid::new(format!("{text:?} is not a whole number"), "write digits only, with no unit or separator")
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Positive(pub u64);

impl Value for Positive {
    const KIND: &'static str = "integer above 0";

    fn parse(text: &str) -> Result<Self, Invalid> {
        match i64::parse(text)? {
            number @ 1.. => Ok(Self(number.unsigned_abs())),
            number => Err(Invalid::new(format!("{number} is not above 0"), "write 1 or more, or remove the key")),
        }
    }
}

/// A duration with its unit, such as `10s`. Only Weir's own keys use this type: Flume's keys hold plain numbers in a
/// fixed unit.
impl Value for Duration {
    const KIND: &'static str = "duration";

    fn parse(text: &str) -> Result<Self, Invalid> {
        const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);
        let duration = humantime::parse_duration(&text.to_lowercase()).ok();
        duration.filter(|duration| !duration.is_zero() && *duration <= TEN_YEARS).ok_or_else(|| {
            Invalid::new(
                format!("{text:?} is not a duration"),
                "write a number above 0 and a unit: 500ms, 10s, 5m or 2h",
            )
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl Value for Bytes {
    const KIND: &'static str = "size";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.as_u64() > 0);
        size.map(|size| Self(size.as_u64())).ok_or_else(|| {
            Invalid::new(format!("{text:?} is not a size"), "write a number of bytes above 0, or one such as 16MiB")
        })
    }
}

/// A list of names separated by blanks, with repeats removed.
#[derive(Clone, Debug, Default)]
pub struct Words(pub Vec<String>);

impl Value for Words {
    const KIND: &'static str = "names";

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text.contains(',') {
            return Err(Invalid::new(format!("{text:?} has a comma"), "separate the names with spaces"));
        }
        let mut seen = foldhash::HashSet::default();
        Ok(Self(text.split_ascii_whitespace().filter(|word| seen.insert(*word)).map(str::to_owned).collect()))
    }

    fn intended(text: &str) -> Option<Self> {
        Self::parse(&text.replace(',', " ")).ok()
    }
}

impl Value for Zone {
    const KIND: &'static str = "time zone";

    fn parse(text: &str) -> Result<Self, Invalid> {
        Zone::named(text).ok_or_else(|| {
            let names = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
            let help = match super::nearest(text, names).filter(|_| text.contains('/')) {
                Some(name) => format!("write {name}"),
                None => "write a name such as Asia/Shanghai, or an offset such as GMT+8".to_owned(),
            };
            Invalid::new(format!("{text:?} is not a zone (Flume would silently use GMT)"), help)
        })
    }
}

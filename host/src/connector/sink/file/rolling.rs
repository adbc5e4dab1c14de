//! The rules that close an open file. Queries see a file's events only after the file has closed.

use std::time::Duration;

use weir_core::config::{Invalid, Section, Value};

/// How long after its period's end a file waits for the events that are still on their way.
const GRACE_AFTER_PERIOD: Duration = Duration::from_secs(15);
/// A file that opens some time after its period's end stays open for this multiple of that time. So late events appear
/// quickly while a nightly job may be waiting, and make few files afterwards.
const LATE_FILE_FACTOR: u32 = 3;

/// A sink's rolling rules. `None` turns a rule off.
#[derive(Clone, Copy)]
pub struct Rolling {
    pub interval: Option<Duration>,
    pub interval_key: &'static str,
    pub idle: Option<Duration>,
    pub publish_within: PublishWithin,
    /// Counts bodies only, as in Flume. For Parquet it is the size of the finished file.
    pub bytes: Option<u64>,
    pub events: Option<u64>,
    pub max_open_files: usize,
}

/// The longest that a file stays open, whatever the other rules say.
#[derive(Clone, Copy)]
pub struct PublishWithin {
    key: &'static str,
    limit: Option<Duration>,
}

impl PublishWithin {
    pub fn read(keys: &mut Section, key: &'static str) -> Self {
        let meaning =
            "The longest that a committed event waits in an open file, whatever the roll keys say. Also `off`.";
        let Limit(limit) = keys.or(key, "1h", meaning);
        Self { key, limit }
    }
}

struct Limit(Option<Duration>);

impl Value for Limit {
    const KIND: &'static str = Duration::KIND;

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        let invalid =
            |_| Invalid::new(format!("{text:?} is not a duration"), "write one such as 30s, 10m or 1h, or off");
        Duration::parse(text).map(Some).map(Self).map_err(invalid)
    }
}

impl Rolling {
    /// Returns the key of the rule that allows no further event in a file of this size, if a rule does.
    pub(super) fn reached(&self, events: u64, body_bytes: u64) -> Option<&'static str> {
        let by_count = self.events.is_some_and(|limit| events >= limit).then_some("hdfs.rollCount");
        by_count.or(self.bytes.is_some_and(|limit| body_bytes >= limit).then_some("hdfs.rollSize"))
    }

    /// Returns how long a file may stay open, and the rule that sets the limit. Both arguments are in milliseconds
    /// since the epoch.
    pub(super) fn lifetime(&self, opened: i64, period_end: Option<i64>) -> Option<(Duration, &'static str)> {
        let by_period = period_end.map(|end| match Duration::from_millis(end.abs_diff(opened)) {
            until_end if opened < end => until_end.saturating_add(GRACE_AFTER_PERIOD),
            since_end => since_end.saturating_mul(LATE_FILE_FACTOR).max(GRACE_AFTER_PERIOD),
        });
        let PublishWithin { key, limit } = self.publish_within;
        let rules = [(self.interval, self.interval_key), (limit, key), (by_period, "end-of-period")];
        rules.into_iter().filter_map(|(limit, rule)| Some((limit?, rule))).min_by_key(|(limit, _)| *limit)
    }

    pub fn has_timer(&self) -> bool {
        self.lifetime(0, None).is_some() || self.idle.is_some()
    }

    /// Says in words when queries see an event, for `weir check`.
    pub fn visibility(&self, has_periods: bool) -> String {
        let mut text = "queries see an event when its file closes".to_owned();
        text += &match self.lifetime(0, None) {
            Some((limit, key)) => format!(", within {} ({key})", humantime::format_duration(limit)),
            None => format!(", and no timer bounds that ({} is off)", self.publish_within.key),
        };
        if has_periods {
            text +=
                &format!(". A partition's files also close {} s after its period ends", GRACE_AFTER_PERIOD.as_secs());
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_closes_soon_after_its_period_and_later_ones_ever_more_rarely() {
        let publish_within = PublishWithin { key: "within", limit: Some(Duration::from_secs(3600)) };
        let (interval, idle, bytes, events) = Default::default();
        let rolling = Rolling { interval, interval_key: "", idle, publish_within, bytes, events, max_open_files: 1 };
        let seconds_open = |after_end: i64| rolling.lifetime(after_end * 1000, Some(0)).unwrap().0.as_secs();
        assert_eq!(
            [-86_400, -600, 0, 15, 60, 240, 960, 3840].map(seconds_open),
            [3600, 615, 15, 45, 180, 720, 2880, 3600]
        );
        assert_eq!(rolling.lifetime(i64::MAX, Some(i64::MIN)), rolling.lifetime(0, None));
    }
}

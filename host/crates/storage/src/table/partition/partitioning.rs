//! A sink's keys for markers and notifications, and the periods and deadlines that follow from them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use weir_core::config::{Invalid, Section, Value, Zone};

use super::{Command, Marker};
use crate::ledger::{Listener, Notification, NotificationKind};
use crate::manifest::now;
use crate::store::Location;
use crate::table::layout::calendar::Calendar;
use crate::table::layout::{DatedHeader, PathPlan, Period, Piece, field};

const USUAL_REVISE_AFTER: Duration = Duration::from_secs(300);

pub struct Partitioning {
    pub sink: String,
    pub root: Location,
    pub completeness: Option<Completeness>,
    pub command: Option<Command>,
    /// How long after its end a partition expires.
    pub retention: Option<Duration>,
    /// The latest time that the table's notices give for the end of an expired partition.
    horizon: AtomicI64,
    /// The prefix and the suffix that Flume puts around the name of an open file.
    pub(super) in_use: (String, String),
    paths: PathPlan,
    dated: DatedKeys,
    /// Set once the sink's sources are known.
    calendar: OnceLock<Calendar>,
    /// How many events went to partitions with no period.
    undated: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Completeness {
    pub after: Duration,
    pub revise_after: Duration,
    /// The percentage of events that may be rejected or fall back before a marker is held back.
    pub max_bad_share: f64,
    /// Whether agents compact a partition once it is complete.
    pub compacts: bool,
}

pub struct Keys {
    completeness: Option<Completeness>,
    command: Option<Command>,
    retention: Option<Duration>,
    dated: DatedKeys,
}

struct DatedKeys {
    header: Option<String>,
    pattern: Option<String>,
    zone: Option<Zone>,
}

struct Percent(f64);

impl Value for Percent {
    const KIND: &'static str = "percentage";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let invalid = || Invalid::new(format!("{text:?} is not a share"), "write one from 0% to 100%, such as 5%");
        number.filter(|number| (0.0..=100.0).contains(number)).map(Self).ok_or_else(invalid)
    }
}

impl Keys {
    pub fn for_table(self, sink: &str, root: &Location, paths: PathPlan, in_use: (String, String)) -> Partitioning {
        let (Self { completeness, command, retention, dated }, (calendar, undated)) = (self, Default::default());
        let (sink, root) = (sink.to_owned(), root.clone());
        let horizon = AtomicI64::new(i64::MIN);
        Partitioning { sink, root, completeness, command, retention, horizon, in_use, paths, dated, calendar, undated }
    }
}

impl Partitioning {
    pub const AFTER: &str = "hdfs.complete.after";
    pub const RETENTION: &str = "hdfs.retention";

    pub fn read_keys(keys: &mut Section) -> Keys {
        let after: Option<Duration> = keys.optional(
            Self::AFTER,
            "never",
            "Write `_SUCCESS` in a partition once all that had arrived this long after its end is published.",
        );
        let revise_after = keys.optional(
            "hdfs.complete.reviseAfter",
            "`5m`, or `hdfs.complete.after` if that is shorter",
            "How long late events are gathered before their files are closed and the marker is revised.",
        );
        let Percent(max_bad_share) = keys.or(
            "hdfs.complete.maxBadShare",
            "5%",
            "Hold a marker back while more of the events are rejected or fall back. `100%`: never.",
        );
        const COMPACT: &str = "hdfs.complete.compact";
        let compacts = keys.flag(COMPACT, false, "Merge the small files of a partition once it is complete.");
        if compacts && !keys.has(Self::AFTER) {
            let help = format!("add the line {} = 2h", keys.full_key(Self::AFTER));
            keys.error(COMPACT, Invalid::new("no partition is ever complete", help));
        }
        let retention: Option<Duration> = keys.optional(
            Self::RETENTION,
            "for ever",
            "Delete a partition this long after its end, and drop the events that come for it later.",
        );
        if retention.is_some_and(|retention| retention <= after.unwrap_or_default()) {
            let help = "write how long partitions are kept, such as 90d. To keep them for ever, remove the key";
            keys.error(Self::RETENTION, Invalid::new("partitions would be deleted before they are complete", help));
        }
        let completeness = after.map(|after| Completeness {
            after,
            revise_after: revise_after.unwrap_or(after.min(USUAL_REVISE_AFTER)),
            max_bad_share,
            compacts,
        });
        Keys { completeness, retention, dated: DatedKeys::read(keys), command: Command::configure(keys) }
    }

    /// Works out how to read periods from paths. `of_sources` are the headers in which the sink's sources put an
    /// event's date. The error says why no partition has a period.
    pub fn settle(&self, of_sources: &[DatedHeader]) -> Result<(), Invalid> {
        let calendar = self.dated_header(of_sources).and_then(|dated| Calendar::new(&self.paths, dated.as_ref()));
        calendar.map(|calendar| _ = self.calendar.set(calendar))
    }

    fn dated_header(&self, of_sources: &[DatedHeader]) -> Result<Option<DatedHeader>, Invalid> {
        let DatedKeys { header, pattern, zone } = &self.dated;
        let in_path = |name: &String| self.paths.pieces.iter().any(|it| matches!(it, Piece::Header(it) if it == name));
        let fill_in = |known: &DatedHeader| DatedHeader {
            name: known.name.clone(),
            pattern: pattern.as_ref().unwrap_or(&known.pattern).clone(),
            zone: zone.unwrap_or(known.zone),
        };
        let is_meant = |it: &&DatedHeader| header.as_ref().map_or(in_path(&it.name), |header| *header == it.name);
        let mut known: Vec<_> = of_sources.iter().filter(is_meant).map(fill_in).collect();
        known.dedup();
        if known.len() > 1 {
            let help = "set hdfs.complete.header, hdfs.complete.headerFormat and hdfs.complete.timeZone";
            return Err(Invalid::new("the sink's sources date events in different ways", help));
        }
        let usual =
            |name: &String| DatedHeader { name: name.clone(), pattern: "yyyy-MM-dd".into(), zone: self.paths.zone };
        Ok(known.pop().or(header.as_ref().map(|name| fill_in(&usual(name)))))
    }

    /// `partition` is a folder below the root. One such as `dt=unknown` has no period.
    pub fn period(&self, partition: &str) -> Option<Period> {
        self.calendar.get()?.period(partition)
    }

    /// A partition whose period ends at or before this time has expired.
    pub fn horizon(&self) -> Option<i64> {
        let of_retention = self.retention.map(|it| now().saturating_sub(it.as_millis().try_into().unwrap_or(i64::MAX)));
        Some(self.horizon.load(Ordering::Relaxed)).filter(|&it| it > i64::MIN).max(of_retention)
    }

    pub fn set_horizon(&self, horizon: Option<i64>) {
        self.horizon.store(horizon.unwrap_or(i64::MIN), Ordering::Relaxed);
    }

    pub fn has_expired(&self, partition: &str) -> bool {
        self.horizon().is_some_and(|horizon| self.period(partition).is_some_and(|period| period.end <= horizon))
    }

    pub fn has_periods(&self) -> bool {
        self.calendar.get().is_some()
    }

    /// The earliest time at which the partition can be complete, in milliseconds since the epoch.
    pub fn deadline(&self, partition: &str) -> Option<i64> {
        Some(self.period(partition)?.end + self.completeness?.after.as_millis() as i64)
    }

    /// Whether the two sinks read the same periods out of paths, given the same keys.
    pub fn has_calendar_of(&self, other: &Self) -> bool {
        self.calendar.get().map(Calendar::period_rules) == other.calendar.get().map(Calendar::period_rules)
    }

    /// A notification for the command.
    pub fn notification(&self, partition: &str, occasion: NotificationKind, marker: Option<&Marker>) -> Notification {
        let (revision, counts) = marker.map(|marker| (marker.revision, marker.counts)).unwrap_or_default();
        let (root, partition) = (self.root.clone(), partition.to_owned());
        Notification {
            root,
            partition,
            occasion,
            revision,
            events: counts.events,
            files: counts.files,
            bytes: counts.bytes,
            listener: Listener::Command,
        }
    }

    pub fn note_events(&self, partition: &str, events: usize) {
        if self.completeness.is_some() && self.period(partition).is_none() {
            self.undated.fetch_add(events as u64, Ordering::Relaxed);
        }
    }

    /// How many events have gone to partitions with no period.
    pub fn undated(&self) -> u64 {
        self.undated.load(Ordering::Relaxed)
    }
}

impl DatedKeys {
    fn read(keys: &mut Section) -> Self {
        const FORMAT: &str = "hdfs.complete.headerFormat";
        let header = keys.optional(
            "hdfs.complete.header",
            "that of the source's `event-time`",
            "The header in `hdfs.path` that holds a partition's date.",
        );
        let pattern: Option<String> =
            keys.optional(FORMAT, "that of `event-time`, or `yyyy-MM-dd`", "That header's Java pattern.");
        if let Some(Err(what)) = pattern.as_deref().map(field::of_pattern) {
            keys.error(FORMAT, what);
        }
        let zone = keys.optional("hdfs.complete.timeZone", "that of `event-time`, or `hdfs.timeZone`", "Its zone.");
        Self { header, pattern, zone }
    }
}

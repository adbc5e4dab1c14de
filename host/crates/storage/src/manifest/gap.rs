//! Gaps and repeats: events that a table lacks or has twice. Each one fails `weir verify` until it is acknowledged.

use std::fmt;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use weir_core::os::machine;

use super::{Unit, now};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GapKind {
    /// The events were never read.
    #[default]
    Gap,
    Repeat,
    /// The events were committed in a file that something removed before it was published.
    RemovedFile,
    StrandedFile,
    StrandedChannel,
}

/// A range of events that a table lacks or has twice. Of two gaps with one id, the later revision wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    pub id: String,
    pub revision: u64,
    /// When the gap was found.
    pub at: i64,
    pub kind: GapKind,
    /// The ledger that recorded the gap. This field and `source` are empty for the gap of a file or a channel.
    pub ledger: String,
    pub source: String,
    /// The name of the stream, the file or the channel.
    pub stream: String,
    pub unit: Unit,
    pub start: u64,
    /// The offset after the gap's last, if that is known. It equals `start` once the whole gap has been read after all.
    pub end: Option<u64>,
    pub cause: String,
}

/// Committed events that nothing will deliver unless the operator steps in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stranded {
    pub kind: StrandedKind,
    /// A file's path below the table's root, or a channel's folder.
    pub place: String,
    pub events: Option<u64>,
    /// The command or the step that would deliver the events.
    pub help: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StrandedKind {
    File,
    Channel,
}

/// Records that the operator knows of the gap with this [key](Gap::key).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acknowledged {
    pub key: String,
    pub at: i64,
}

impl Gap {
    /// `path` is below the table's root.
    pub(crate) fn of_removed_file(path: &str, events: u64) -> Self {
        Self {
            id: path.to_owned(),
            at: now(),
            kind: GapKind::RemovedFile,
            stream: path.to_owned(),
            end: Some(events),
            cause: "something removed the file before it was published".to_owned(),
            ..Self::default()
        }
    }

    /// The key changes when the gap grows, so that an acknowledgement covers only what the operator saw.
    pub fn key(&self) -> String {
        self.end.map_or_else(|| self.id.clone(), |end| format!("{}:{end}", self.id))
    }

    pub fn is_filled(&self) -> bool {
        self.end.is_some_and(|end| end <= self.start)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, stream, start, cause, .. } = self;
        let unit = match self.unit {
            Unit::Byte => "byte",
            Unit::Offset => "offset",
            Unit::Event => "event",
        };
        let amount = self.end.map(|end| match end.saturating_sub(*start) {
            1 => format!("1 {unit}"),
            many => format!("{} {unit}s", HumanCount(many)),
        });
        match (kind, amount) {
            (GapKind::Gap, Some(amount)) => write!(out, "{stream}: {amount} not read, from {start} on")?,
            (GapKind::Gap, None) if stream.is_empty() => return cause.fmt(out),
            (GapKind::Gap, None) => write!(out, "{stream}: any {unit}s from {start} on are not read")?,
            (GapKind::Repeat, Some(amount)) => write!(out, "{stream}: {amount} read twice, from {start} on")?,
            (_, Some(amount)) => write!(out, "{stream}: {amount} not delivered")?,
            (_, None) => write!(out, "{stream}: its events are not delivered")?,
        }
        write!(out, ": {cause}")
    }
}

impl Stranded {
    pub fn to_gap(&self) -> Gap {
        let (kind, id, what) = match self.kind {
            StrandedKind::File => (GapKind::StrandedFile, self.place.clone(), "no ledger will publish this file"),
            StrandedKind::Channel => (
                GapKind::StrandedChannel,
                format!("{}:{}", machine::hostname(), self.place),
                "no flow reads this channel",
            ),
        };
        let cause = format!("{what} (help: {})", self.help);
        Gap { id, at: now(), kind, stream: self.place.clone(), end: self.events, cause, ..Gap::default() }
    }
}

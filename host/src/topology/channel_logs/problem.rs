//! What can be wrong with a channel log that an agent used before.

use std::fmt;
use std::path::PathBuf;

use weir_storage::channel_log::{Contents, Folder};
use weir_storage::manifest::{Stranded, StrandedKind};

use super::record::{Kind, Record, SavedConfiguration};
use super::records::Records;

pub struct LogProblem {
    pub(super) record: Record,
    pub cause: LogProblemKind,
    /// The state folder of the agent that used the log.
    pub state: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogProblemKind {
    /// No component of the configuration reads the log. The count is missing if the log cannot be read.
    Stranded { events: Option<u64> },
    /// The log's folder is gone or empty.
    Lost,
    /// The log's folder was restored from an older copy.
    OlderCopy,
    /// The log was lost or restored, and `weir recover` has let the agent go on without its events.
    GivenUp,
}

impl LogProblemKind {
    fn of(record: &Record, records: &Records, is_used: bool) -> Option<Self> {
        let is_older = records.further_than_folder(record).is_some();
        if record.is_gone() || is_older {
            return (!record.was_left_empty).then_some(if is_older { Self::OlderCopy } else { Self::Lost });
        }
        let is_stranded = !is_used && record.has_work(&records.state);
        is_stranded.then(|| Self::Stranded { events: Contents::size_of(&record.folder).ok() })
    }
}

impl LogProblem {
    pub(super) fn of(record: Record, records: &Records, is_used: bool) -> Option<Self> {
        Some(Self { cause: LogProblemKind::of(&record, records, is_used)?, record, state: records.state.clone() })
    }

    pub fn folder(&self) -> &Folder {
        &self.record.folder
    }

    pub fn has_work(&self) -> bool {
        self.record.has_work(&self.state)
    }

    /// The finding includes a time, because a folder can be lost more than once and an acknowledgement must cover only
    /// one loss.
    pub fn to_finding(&self) -> Stranded {
        let time = chrono::DateTime::from_timestamp_millis(self.configuration().saved_at).unwrap_or_default();
        let place = format!("{} (in use from {})", self.folder().0, time.format("%F %T%.3f UTC"));
        let (events, help) = match self.cause {
            LogProblemKind::Stranded { events } => {
                (events.filter(|&events| events > 0), "`weir recover --apply` delivers them")
            }
            LogProblemKind::Lost | LogProblemKind::OlderCopy => {
                (None, "put the newest folder back, or see `weir recover`")
            }
            LogProblemKind::GivenUp => (None, "its events may be lost, so have their senders repeat what they can"),
        };
        Stranded { kind: StrandedKind::Channel, place, events, help: help.to_owned() }
    }

    /// The last configuration that used the log.
    pub fn configuration(&self) -> &SavedConfiguration {
        &self.record.configuration
    }
}

impl fmt::Display for LogProblem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { kind, name, folder: Folder(folder), .. } = &self.record;
        let owner = format!("the {} {name}", if *kind == Kind::Channel { "channel" } else { "source" });
        match self.cause {
            LogProblemKind::Stranded { events: Some(0) } => {
                write!(
                    out,
                    "{owner} did not stop cleanly, and this configuration would not finish its work in {folder}"
                )
            }
            LogProblemKind::Stranded { events } => {
                let count = events.map(|events| format!(": {events}")).unwrap_or_default();
                write!(out, "events of {owner} wait in {folder}, which this configuration does not read{count}")
            }
            LogProblemKind::Lost => {
                write!(out, "the log of {owner} is gone from {folder}, and events may have waited in it")
            }
            LogProblemKind::GivenUp => {
                write!(out, "events that waited in an earlier log of {owner} in {folder} may be lost")
            }
            LogProblemKind::OlderCopy => {
                write!(out, "the log of {owner} in {folder} is an older copy, and events may have waited in the newer")
            }
        }
    }
}

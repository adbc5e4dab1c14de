//! Why a guest cannot do its job on an event, and what then becomes of the event.

use std::fmt::Display;

use serde::Deserialize;
use weir_sdk::{Outcome, host};

use crate::json::JsonError;

/// What is wrong with an event. It never quotes the event, which may not be masked yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventError {
    /// The line has no JSON to look in.
    Json(JsonError),
    /// A column's quote is never closed.
    OpenQuote,
    /// The body has more rows or JSON values than the one that would be read.
    SeveralRecords,
    /// Any other.
    Other {
        /// The counter of such events.
        counter: &'static str,
        /// For the dead letter.
        reason: &'static str,
    },
}

impl EventError {
    /// For `configure` only: the reason is never freed, so that a flaw costs no allocation when an event has it.
    pub fn prepare(counter: &'static str, reason: impl Display) -> Self {
        Self::Other { counter, reason: reason.to_string().leak() }
    }

    /// [`Self::prepare`], for the absence of what `setting` names.
    pub fn missing(setting: impl Display) -> Self {
        Self::prepare("missing", format_args!("nothing is found by {setting}"))
    }

    fn counter_and_reason(self) -> (&'static str, &'static str) {
        match self {
            Self::Json(JsonError::Absent) => ("no_json", "there is no JSON where it is expected"),
            Self::Json(JsonError::Malformed) => {
                ("malformed_json", "the JSON is broken, is cut short, or has text after it")
            }
            Self::Json(JsonError::TooDeep) => ("json_too_deep", "the JSON nests deeper than maxDepth"),
            Self::OpenQuote => ("open_quote", "a column's quote is never closed"),
            Self::SeveralRecords => ("several_records", "the body holds more than one row or JSON value"),
            Self::Other { counter, reason } => (counter, reason),
        }
    }
}

impl From<JsonError> for EventError {
    fn from(error: JsonError) -> Self {
        Self::Json(error)
    }
}

/// The values of `onError`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// To the dead letters.
    #[default]
    Reject,
    /// Counted, and not stored.
    Drop,
    /// It goes on.
    Keep,
}

impl OnError {
    /// Counts the flaw, and gives the event's outcome.
    pub fn handle(self, error: EventError) -> Outcome {
        let (counter, reason) = error.counter_and_reason();
        host::count(counter, 1);
        match self {
            Self::Reject => Outcome::reject(reason),
            Self::Drop => Outcome::Drop,
            Self::Keep => Outcome::Keep,
        }
    }
}

/// [`OnError`], for events that must not go on.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RejectOrDrop {
    /// To the dead letters.
    Reject,
    /// Counted, and not stored.
    Drop,
}

impl RejectOrDrop {
    /// Counts the flaw, and gives the event's outcome.
    pub fn handle(self, error: EventError) -> Outcome {
        match self {
            Self::Reject => OnError::Reject.handle(error),
            Self::Drop => OnError::Drop.handle(error),
        }
    }
}

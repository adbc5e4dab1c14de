//! The reasons for which a guest cannot process an event, and the `onError` policies that decide the event's outcome.
//!
//! Every error is counted, whichever policy applies.

use std::fmt::Display;

use serde::Deserialize;
use weir_sdk::{Outcome, host};

use crate::json::JsonError;

/// What is wrong with an event. The reason never quotes the event, which may hold data that is not masked yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventError {
    /// The line has no usable JSON.
    Json(JsonError),
    /// A column's quote is never closed.
    OpenQuote,
    /// The body has several rows or JSON values, and the guest would read only one of them.
    SeveralRecords,
    /// An error that one guest defines for itself.
    Other {
        /// The name of the counter for events that have this error.
        counter: &'static str,
        /// The reason that is stored with the dead letter.
        reason: &'static str,
    },
}

impl EventError {
    /// Builds an error with a formatted reason. Call this function only from `configure`: the reason is leaked, so that
    /// reporting the error for an event needs no allocation.
    pub fn prepare(counter: &'static str, reason: impl Display) -> Self {
        Self::Other { counter, reason: reason.to_string().leak() }
    }

    /// Builds the error for an event that lacks the field which `setting` names. Call this function only from
    /// `configure`.
    pub fn missing(setting: impl Display) -> Self {
        Self::prepare("missing", format_args!("nothing is found by {setting}"))
    }

    /// Returns the reason that is stored with the dead letter.
    pub fn reason(self) -> &'static str {
        self.counter_and_reason().1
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
    /// Send the event to the dead letters.
    #[default]
    Reject,
    /// Count the event, and do not store it.
    Drop,
    /// Pass the event on.
    Keep,
}

impl OnError {
    /// Counts the error, and returns the event's outcome.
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

/// An [`OnError`] without `keep`, for events that must never be passed on.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RejectOrDrop {
    /// Send the event to the dead letters.
    Reject,
    /// Count the event, and do not store it.
    Drop,
}

impl RejectOrDrop {
    /// Counts the error, and returns the event's outcome.
    pub fn handle(self, error: EventError) -> Outcome {
        match self {
            Self::Reject => OnError::Reject.handle(error),
            Self::Drop => OnError::Drop.handle(error),
        }
    }
}

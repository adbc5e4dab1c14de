//! The reasons for which an event has no good time. Each reason has its own counter and its own explanation.

use weir_parse::EventError;
use weir_parse::field::{DEFAULT_MAX_DEPTH, Field};
use weir_parse::json::JsonError;

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoJson,
    MalformedJson,
    TooDeep,
    Missing,
    Unreadable,
    Implausible,
    TooOld,
    TooNew,
}

impl Cause {
    /// Every cause in the order of declaration, so that `cause as usize` is an index into this array.
    pub const ALL: [Self; 8] = [
        Self::NoJson,
        Self::MalformedJson,
        Self::TooDeep,
        Self::Missing,
        Self::Unreadable,
        Self::Implausible,
        Self::TooOld,
        Self::TooNew,
    ];

    pub fn counter(self) -> &'static str {
        match self {
            Self::NoJson => "no_json",
            Self::MalformedJson => "malformed_json",
            Self::TooDeep => "json_too_deep",
            Self::Missing => "time_missing",
            Self::Unreadable => "time_unreadable",
            Self::Implausible => "time_implausible",
            Self::TooOld => "time_too_old",
            Self::TooNew => "time_too_new",
        }
    }
}

impl From<EventError> for Cause {
    fn from(error: EventError) -> Self {
        match error {
            EventError::Json(JsonError::Absent) => Self::NoJson,
            EventError::Json(JsonError::Malformed) => Self::MalformedJson,
            EventError::Json(JsonError::TooDeep) => Self::TooDeep,
            _ => Self::Missing,
        }
    }
}

/// An explanation of each cause, which names the setting to look at. No explanation quotes an event, since the event
/// may hold data that is not masked yet.
pub struct Explanations([String; Cause::ALL.len()]);

impl Explanations {
    pub fn new(settings: &Settings, field: &Field) -> Self {
        let Settings { format, max_past, max_future, .. } = settings;
        let max_depth = settings.location.max_depth.unwrap_or(DEFAULT_MAX_DEPTH);
        Self(Cause::ALL.map(|cause| match cause {
            Cause::NoJson => format!("the line has no JSON in which to find {field}"),
            Cause::MalformedJson => "the line does not end with well-formed JSON".to_owned(),
            Cause::TooDeep => format!("the JSON nests deeper than maxDepth = {max_depth}"),
            Cause::Missing => format!("nothing is found by {field}"),
            Cause::Unreadable => format!("the time cannot be read with format = {format}"),
            Cause::Implausible => format!("the time is implausible under format = {format}"),
            Cause::TooOld => format!("the time is further back than maxPast = {max_past}"),
            Cause::TooNew => format!("the time is further ahead than maxFuture = {max_future}"),
        }))
    }

    pub fn of(&self, cause: Cause) -> &str {
        &self.0[cause as usize]
    }
}

//! The `filter` guest: keeps the events that pass every test. Its reference is `docs/reference/guests/filter.md`.
//!
//! The remaining tests run even after a test has failed, so that an unreadable event always follows `onError`, and is
//! never dropped as a mere mismatch.

mod age;
mod settings;
#[cfg(test)]
mod tests;

use std::ops::{ControlFlow, RangeInclusive};

use weir_parse::field::{self, Delimiter, Field};
use weir_parse::json::Finder;
use weir_parse::{Condition, EventError, OnError, RejectOrDrop};
use weir_sdk::{Event, Interceptor, Outcome, SettingError};

use crate::age::Age;
use crate::settings::Settings;

struct Filter {
    /// Each test, with the error for an event that fails the test.
    tests: Vec<(Test, EventError)>,
    excludes: bool,
    on_mismatch: RejectOrDrop,
    on_error: OnError,
}

enum Test {
    Json(Field, Finder),
    Value(Field, Box<Condition>),
    Age(Field, Age),
    Required(Finder),
    Columns(RangeInclusive<usize>, Delimiter),
}

const MISMATCHED: &str = "mismatched";
const EXCLUDED: EventError =
    EventError::Other { counter: MISMATCHED, reason: "it passes every test, and excludeEvents is set" };

weir_sdk::export!(Filter);

impl Interceptor for Filter {
    type Settings = Settings;

    fn configure(mut settings: Settings) -> Result<Self, SettingError> {
        let with_error =
            |(test, keys)| (test, EventError::prepare(MISMATCHED, format_args!("it fails the test of {keys}")));
        Ok(Self {
            tests: settings.tests()?.into_iter().map(with_error).collect(),
            excludes: settings.exclude_events,
            on_mismatch: settings.on_mismatch.unwrap_or(RejectOrDrop::Drop),
            on_error: settings.on_error,
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let mut first_failed = None;
        for (test, mismatch) in &mut self.tests {
            match test.passes(event) {
                Ok(true) => {}
                Ok(false) => first_failed = first_failed.or(Some(*mismatch)),
                Err(error) => return self.on_error.handle(error),
            }
        }
        match (first_failed, self.excludes) {
            (None, false) | (Some(_), true) => Outcome::Keep,
            (Some(mismatch), false) => self.on_mismatch.handle(mismatch),
            (None, true) => self.on_mismatch.handle(EXCLUDED),
        }
    }
}

impl Test {
    fn passes(&mut self, event: &Event) -> Result<bool, EventError> {
        let line = field::line(event.body());
        Ok(match self {
            Self::Json(field, finder) => {
                field.find(event, |value| ControlFlow::Break(finder.scan_whole(value)))?.ok_or(field.missing())??;
                true
            }
            Self::Value(field, condition) => {
                field.find(event, |value| ControlFlow::Break(condition.holds(value)))?.unwrap_or(false)
            }
            Self::Age(field, age) => {
                field.find(event, |time| ControlFlow::Break(age.admits(time)))?.ok_or(field.missing())??
            }
            Self::Required(finder) => {
                finder.scan_record(line)?;
                (0..finder.paths()).all(|path| finder.get(path).is_some_and(|span| &line[span] != b"null"))
            }
            Self::Columns(counts, delimiter) => {
                counts.contains(&delimiter.columns(line).try_fold(0, |count, column| column.map(|_| count + 1))?)
            }
        })
    }
}

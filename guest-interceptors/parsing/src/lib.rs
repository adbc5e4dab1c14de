//! The code that Weir's built-in guests and its Parquet columns share. It finds the fields of an event, reads and edits JSON, and reads and
//! writes times.
//!
//! Finding a field takes time linear in the line's length, whatever the line holds, and allocates nothing.
//! `docs/reference/guests/fields.md` describes the keys and the syntax for operators.

#![warn(missing_docs)]

mod condition;
mod error;
pub mod field;
pub mod json;
mod regex;
pub mod template;
pub mod time;

use weir_sdk::SettingError;

pub use self::condition::Condition;
pub use self::error::{EventError, OnError, RejectOrDrop};
pub use self::regex::Regex;

/// A setting's text does not follow its syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    problem: String,
    help: &'static str,
}

impl SyntaxError {
    fn new(problem: impl Into<String>, help: &'static str) -> Self {
        Self { problem: problem.into(), help }
    }

    /// Returns what is wrong with the text, and how to mend it.
    pub fn into_parts(self) -> (String, &'static str) {
        (self.problem, self.help)
    }

    /// Converts the error into an error in the setting `key`.
    pub fn at(self, key: &str) -> SettingError {
        SettingError::new(key, self.problem).help(self.help)
    }
}

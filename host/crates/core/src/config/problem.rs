//! Errors and warnings about a configuration. Each has a place, a cause and a suggested fix.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

/// A line of a configuration file, counted from 1. Line 0 stands for the whole file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(out, "{}", self.file.display()),
            line => write!(out, "{}:{line}", self.file.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// What is wrong with a value, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{cause}\n  help: {help}")]
pub struct Invalid {
    pub cause: String,
    pub help: String,
}

impl Invalid {
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: help.into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    /// Empty if the problem does not concern a single key.
    pub key: String,
    #[serde(flatten)]
    pub what: Invalid,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: ", self.place)?;
        if !self.key.is_empty() {
            write!(out, "{}: ", self.key.escape_debug())?;
        }
        write!(out, "{}\n  help: {}", self.what.cause, self.what.help.replace('\n', "\n    "))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn error(&mut self, place: &Place, key: &str, what: Invalid) {
        self.0.push(Problem { severity: Severity::Error, place: place.clone(), key: key.to_owned(), what });
    }

    pub fn warn(&mut self, place: &Place, key: &str, what: Invalid) {
        self.0.push(Problem { severity: Severity::Warning, place: place.clone(), key: key.to_owned(), what });
    }

    pub fn append(&mut self, mut others: Problems) {
        self.0.append(&mut others.0);
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|problem| problem.severity == Severity::Error).count()
    }

    /// All problems, in order of file and line.
    pub fn sorted(&self) -> Vec<&Problem> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|problem| &problem.place);
        sorted
    }

    /// The problems of one severity, in order of file and line.
    pub fn with(&self, severity: Severity) -> impl Iterator<Item = &Problem> {
        self.sorted().into_iter().filter(move |problem| problem.severity == severity)
    }
}

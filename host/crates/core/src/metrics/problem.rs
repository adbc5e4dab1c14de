//! Making a problem, and putting it in one line.

use std::fmt;
use std::time::Duration;

use super::{Calls, Problem, ProblemKind};

impl Problem {
    pub fn new(kind: ProblemKind, part: Option<&str>, cause: String, lasted: Duration) -> Self {
        Self {
            kind,
            flow: None,
            part: part.map(str::to_owned),
            cause,
            seconds: lasted.as_secs(),
            is_stuck: false,
            is_in_publishing: false,
        }
    }

    pub fn fault(part: Option<&str>, (message, lasted): (String, Duration), is_stuck: bool) -> Self {
        Self { is_stuck, ..Self::new(ProblemKind::Fault, part, message, lasted) }
    }

    pub fn hang(part: Option<&str>, calls: &Calls, cause: &str) -> Option<Self> {
        calls
            .hang()
            .map(|lasted| Self { is_stuck: true, ..Self::new(ProblemKind::Hang, part, cause.to_owned(), lasted) })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.flow.iter().chain(&self.part).try_for_each(|place| write!(out, "{place}: "))?;
        write!(out, "for {}: {}", humantime::format_duration(Duration::from_secs(self.seconds)), self.cause)
    }
}

//! Builds a [`Problem`], and formats it as one line.

use std::fmt;
use std::time::Duration;

use super::{Calls, Problem, ProblemKind};
use crate::fault::Fault;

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

    /// The problem of a flow that is stuck on this fault, with the component that the fault blames.
    pub fn of_stuck_flow(fault: &Fault) -> Option<Self> {
        fault.report().map(|(report, lasted)| Self::fault(report.component.as_deref(), (report.cause, lasted), true))
    }

    /// The problem of a call that hangs, if one of `calls` does.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_has_the_component_that_its_fault_was_raised_with_whatever_the_text_says() {
        let fault = Fault::new("r1 -> c1 -> k1");
        let blamed = || Problem::of_stuck_flow(&fault).map(|problem| (problem.part, problem.cause));
        fault.raise_in(Some("k1".to_owned()), "the disk: it is full".to_owned());
        assert_eq!(fault.ongoing().unwrap().0, "k1: the disk: it is full");
        assert_eq!(blamed(), Some((Some("k1".to_owned()), "the disk: it is full".to_owned())));
        fault.raise("the ledger: it is gone".to_owned());
        assert_eq!(blamed(), Some((None, "the ledger: it is gone".to_owned())));
        fault.clear();
        assert_eq!(blamed(), None);
    }
}

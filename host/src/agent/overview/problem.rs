//! Describes a problem in a few lines: what is wrong, its cause, its effect, and what to do.

use serde::Serialize;
use weir_core::metrics::{self, ProblemKind};
use weir_core::text::numbers::span;

use super::Flow;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub is_stuck: bool,
    pub title: String,
    pub effect: String,
    pub cause: String,
    pub help: Option<String>,
}

impl Problem {
    pub(super) fn of(problem: &metrics::Problem, flows: &[Flow]) -> Self {
        let flow = flows.iter().find(|flow| Some(&flow.name) == problem.flow.as_ref());
        let part = flow.and_then(|flow| flow.part_named(problem.part.as_ref()?));
        let subject = match (part, &problem.part, &problem.flow) {
            (Some(part), ..) => format!("The {} {}", part.kind, part.name),
            (None, Some(name), _) => name.clone(),
            (None, None, Some(name)) => format!("The flow {name}"),
            (None, None, None) => "The agent".to_owned(),
        };
        let time = span(problem.seconds as f64);
        let lasting = match &problem.flow {
            _ if problem.is_in_publishing => format!("For {time}. Readers miss the files that are not published."),
            Some(flow) if problem.is_stuck => format!("For {time}. Nothing gets through {flow}."),
            _ => format!("For {time}."),
        };
        let (title, effect) = match problem.kind {
            ProblemKind::Fault => (format!("{subject} is failing"), lasting),
            ProblemKind::Hang => (format!("{subject} does not answer"), lasting),
            ProblemKind::RefusedSwap => (format!("{subject} refused a new module"), format!("{time} ago.")),
            ProblemKind::RefusedReload => ("The new configuration was refused".to_owned(), format!("{time} ago.")),
        };
        let (cause, help) = without_help(&problem.cause);
        Self { is_stuck: problem.is_stuck, title, effect, cause, help }
    }
}

/// Splits the advice out of a one-line message, where the advice is in brackets and easily missed.
fn without_help(message: &str) -> (String, Option<String>) {
    let parts = message.split_once(" (help: ").and_then(|(before, rest)| Some((before, rest.rsplit_once(')')?)));
    match parts {
        Some((before, (help, after))) => (format!("{before}{after}"), Some(help.to_owned())),
        None => (message.to_owned(), None),
    }
}

//! What is wrong with a flow now, and whether it keeps events from getting through.

use weir_core::metrics::{HUNG_AFTER, Problem};

use super::Flow;

const STUCK: bool = true;

impl Flow {
    pub(super) fn problems(&self) -> Vec<Problem> {
        let instruments = &self.instruments;
        let mut problems = Vec::from_iter(
            [
                self.of_attempt().or_else(|| {
                    Problem::hang(
                        None,
                        &instruments.starting,
                        "it waits for its ledger or its sinks, and has no answer",
                    )
                }),
                Problem::hang(None, &instruments.committing, "a checkpoint waits for the ledger, and has no answer"),
                (self.publishing_fault.ongoing().map(|fault| Problem::fault(None, fault, STUCK)))
                    .or_else(|| Problem::hang(None, &instruments.moving, "a call to publish a file has no answer"))
                    .map(|problem| Problem { is_in_publishing: true, ..problem }),
            ]
            .into_iter()
            .flatten(),
        );
        problems.extend((0..self.plan.sources.len()).flat_map(|source| self.of_source(source)).flatten());
        problems.extend((0..self.plan.sinks.len()).filter_map(|sink| self.of_sink(sink)));
        problems.extend(self.plan.sources.iter().flat_map(|source| source.chain.problems()));
        problems.extend(self.completion.faults().map(|fault| Problem::fault(None, fault, !STUCK)));
        problems.iter_mut().for_each(|problem| problem.flow = Some(self.plan.name.clone()));
        problems
    }

    /// An error that has ended an attempt starts with the name of its part, if it has one.
    fn of_attempt(&self) -> Option<Problem> {
        let (message, lasted) = self.fault.ongoing()?;
        let sources = self.plan.sources.iter().flat_map(|it| [vec![it.name.clone()], it.chain.interceptors()].concat());
        let mut parts = sources.chain(self.plan.sinks.iter().map(|sink| sink.name.clone()));
        Some(match message.split_once(": ").filter(|(start, _)| parts.any(|part| part == *start)) {
            Some((part, cause)) => Problem::fault(Some(part), (cause.to_owned(), lasted), STUCK),
            None => Problem::fault(None, (message, lasted), STUCK),
        })
    }

    fn of_source(&self, index: usize) -> [Option<Problem>; 5] {
        let (name, instruments) = (Some(self.plan.sources[index].name.as_str()), &self.instruments.sources[index]);
        let answer = instruments.answer.lock().clone();
        let (fault, lesser_fault, age) =
            answer.map(|it| (it.fault, it.lesser_fault, it.at.elapsed())).unwrap_or_default();
        // It may fail on one file, and go on with others.
        let is_silent = instruments.last_read.lock().is_none_or(|read| read.elapsed() >= HUNG_AFTER);
        [
            fault.map(|(message, lasted)| Problem::fault(name, (message, lasted + age), is_silent)),
            lesser_fault.map(|(message, lasted)| Problem::fault(name, (message, lasted + age), !STUCK)),
            self.hold_ups[index].ongoing().map(|fault| Problem::fault(name, fault, STUCK)),
            Problem::hang(name, &instruments.reading, "a call to read has no answer"),
            Problem::hang(name, &instruments.intercepting, "its interceptors have not finished a batch"),
        ]
    }

    fn of_sink(&self, index: usize) -> Option<Problem> {
        let planned = &self.plan.sinks[index];
        let (name, is_needed) = (Some(planned.name.as_str()), !self.can_spare(index));
        let fault = self.seats[index].fault.ongoing().map(|fault| Problem::fault(name, fault, is_needed));
        // Checkpoints wait even for a sink that the flow could do without.
        fault.or_else(|| {
            let cause = format!("a call to write to {} has no answer", planned.plan.describe().writes);
            Problem::hang(name, &self.instruments.sinks[index].writing, &cause)
        })
    }
}

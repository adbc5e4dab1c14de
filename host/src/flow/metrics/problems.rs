//! Lists what is wrong with a flow now, and says of each problem whether it keeps events from getting through.

use weir_core::metrics::{HUNG_AFTER, Problem};

use super::{SinkStats, SourceStats};
use crate::flow::Flow;
use crate::flow::failover::Failover;
use crate::topology::FlowPlan;

const STUCK: bool = true;

pub fn problems(Flow { context, fault, failover, publisher_faults, completeness, .. }: &Flow) -> Vec<Problem> {
    let (plan, live) = (&context.plan, &context.metrics);
    let of_attempt = Problem::of_stuck_flow(fault)
        .or_else(|| Problem::hang(None, &live.starting, "it waits for its ledger or its sinks, and has no answer"));
    let of_checkpoint = Problem::hang(None, &live.committing, "a checkpoint waits for the ledger, and has no answer");
    let of_publisher = Problem::of_stuck_flow(&publisher_faults.publishing)
        .or_else(|| Problem::hang(None, &live.publishing, "a call to publish a file has no answer"))
        .map(|problem| Problem { is_in_publishing: true, ..problem });
    let mut problems = Vec::from_iter([of_attempt, of_checkpoint, of_publisher].into_iter().flatten());
    problems
        .extend(plan.sources.iter().zip(&live.sources).flat_map(|(it, stats)| of_source(&it.name, stats)).flatten());
    problems.extend(live.sinks.iter().enumerate().filter_map(|(index, stats)| of_sink(plan, failover, index, stats)));
    problems.extend(plan.sources.iter().flat_map(|source| source.chain.problems()));
    problems.extend(completeness.faults().map(|fault| Problem::fault(None, fault, !STUCK)));
    problems.iter_mut().for_each(|problem| problem.flow = Some(plan.name.clone()));
    problems
}

fn of_source(name: &str, stats: &SourceStats) -> [Option<Problem>; 5] {
    let (name, poll) = (Some(name), stats.last_poll.lock().clone());
    let (fault, minor_fault, age) = poll.map(|it| (it.fault, it.minor_fault, it.at.elapsed())).unwrap_or_default();
    // A source may fail on one file and go on with others. So a source is stuck only if it also reads nothing.
    let is_silent = stats.last_read.lock().is_none_or(|read| read.elapsed() >= HUNG_AFTER);
    [
        fault.map(|(message, lasted)| Problem::fault(name, (message, lasted + age), is_silent)),
        minor_fault.map(|(message, lasted)| Problem::fault(name, (message, lasted + age), !STUCK)),
        stats.blocked.ongoing().map(|fault| Problem::fault(name, fault, STUCK)),
        Problem::hang(name, &stats.reading, "a call to read has no answer"),
        Problem::hang(name, &stats.intercepting, "its interceptors have not finished a batch"),
    ]
}

fn of_sink(plan: &FlowPlan, failover: &Failover, index: usize, stats: &SinkStats) -> Option<Problem> {
    let planned = &plan.sinks[index];
    let (name, is_needed) = (Some(planned.name.as_str()), !failover.can_spare(plan, index));
    let fault = failover.fault(index).ongoing().map(|fault| Problem::fault(name, fault, is_needed));
    // A hang always makes the flow stuck, because checkpoints wait even for a sink that the flow could do without.
    fault.or_else(|| {
        let cause = format!("a call to write to {} has no answer", planned.plan.describe().writes);
        Problem::hang(name, stats.writing(), &cause)
    })
}

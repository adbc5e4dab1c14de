//! Gathers an agent's status. Nothing here waits for a server, so `weir status` answers even during an outage.

use super::Agent;
use super::control::{FaultStatus, FlowStatus, Status};
use super::runner::FlowRunner;
use crate::flow::Flow;

impl Agent {
    pub fn status(&self) -> Status {
        let (runners, refusal) = (self.runners(), self.reload_refusal.lock().clone());
        Status {
            identity: self.options.identity.clone(),
            uptime_seconds: self.uptime().as_secs(),
            refused_reload: refusal.map(|(message, at)| FaultStatus { message, seconds: at.elapsed().as_secs() }),
            flows: runners.iter().filter_map(|runner| runner.with_flow(|flow| flow_status(runner, flow))).collect(),
        }
    }
}

fn flow_status(runner: &FlowRunner, flow: &Flow) -> FlowStatus {
    let is_free = flow.sources_are_free();
    FlowStatus {
        name: runner.name.clone(),
        uptime_seconds: runner.started.elapsed().as_secs(),
        tally: flow.committed(),
        backlog: is_free.then(|| flow.backlog()),
        faults: flow.faults().map(|(message, lasted)| FaultStatus { message, seconds: lasted.as_secs() }).collect(),
        unfinished_lines: if is_free { flow.unfinished_lines() } else { Vec::new() },
        held: flow.held_partitions(),
        extra_fields: flow.extra_fields(),
        guests: flow.plan().sources.iter().flat_map(|source| source.chain.status()).collect(),
        on_trial: flow.plan().sources.iter().flat_map(|source| source.chain.describe_candidates()).collect(),
        counters: is_free.then(|| flow.counters()).into_iter().flatten().collect(),
    }
}

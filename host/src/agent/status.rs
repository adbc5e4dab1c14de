//! Gathers an agent's status. Nothing here waits for a server, so `weir status` answers even during an outage.

use super::Agent;
use super::control::{FaultStatus, FlowStatus, Status};
use super::member::Member;
use crate::flow::Flow;

impl Agent {
    pub fn status(&self) -> Status {
        let (members, refusal) = (self.members(), self.reload_refusal.lock().clone());
        Status {
            identity: self.charter.identity.clone(),
            uptime_seconds: self.uptime().as_secs(),
            refused_reload: refusal.map(|(message, at)| FaultStatus { message, seconds: at.elapsed().as_secs() }),
            flows: members.iter().filter_map(|member| member.with_flow(|flow| flow_status(member, flow))).collect(),
        }
    }
}

fn flow_status(member: &Member, flow: &Flow) -> FlowStatus {
    let is_free = flow.sources_are_free();
    FlowStatus {
        name: member.name.clone(),
        uptime_seconds: member.started.elapsed().as_secs(),
        tally: flow.tally(),
        backlog: is_free.then(|| flow.backlog()),
        faults: flow.faults().map(|(message, lasted)| FaultStatus { message, seconds: lasted.as_secs() }).collect(),
        unfinished_lines: if is_free { flow.unfinished_lines() } else { Vec::new() },
        held: flow.held_partitions(),
        guests: flow.plan().sources.iter().flat_map(|source| source.chain.status()).collect(),
        on_trial: flow.plan().sources.iter().flat_map(|source| source.chain.describe_candidates()).collect(),
        counters: is_free.then(|| flow.counters()).into_iter().flatten().collect(),
    }
}

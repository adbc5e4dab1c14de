//! One wait of the leader: until all that has arrived by now is committed to the ledger, whichever agent reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_storage::ledger::{PartitionTracker, Snapshot};

use super::Completeness;
use crate::connector::source::kafka::{Cluster, EndOffsets};
use crate::topology::FlowPlan;

/// Kafka is asked again this often, because a topic that is deleted or truncated never reaches its noted end.
const ASK_AGAIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct CatchUp {
    begun: Instant,
    /// The number of the request that the other agents must answer for their local sources.
    request: u64,
    /// The end offsets of each Kafka source, with the source's index. `None` until Kafka has answered.
    ends: Option<Vec<(usize, EndOffsets)>>,
    ask_at: Instant,
    /// Why Kafka last failed to answer.
    failure: String,
}

impl CatchUp {
    /// Records a request in the ledger, if another agent has local sources.
    pub fn begin(tracker: &PartitionTracker, snapshot: &Snapshot) -> Result<Self> {
        let (begun, mut request) = (Instant::now(), 0);
        if snapshot.pending().participants.iter().any(|it| it.writer != *tracker.writer_id() && it.answered.is_some()) {
            request = tracker.amend(|_, pending| pending.catch_up_request += 1)?.pending().catch_up_request;
        }
        Ok(Self { begun, request, ends: None, ask_at: begun, failure: String::new() })
    }

    /// Returns a snapshot that has all that had arrived when the catch-up began, or else says what is still missing.
    pub fn check(
        &mut self,
        plan: &FlowPlan,
        state: &Completeness,
        tracker: &PartitionTracker,
        seen: &Arc<Snapshot>,
    ) -> Result<Arc<Snapshot>, String> {
        if state.has_local_sources(plan) {
            state.own.require(self.begun)?;
        }
        // The commit that has advanced the watermark may be later than `seen`.
        let snapshot = std::cmp::max_by_key(seen.clone(), tracker.snapshot(), |it| it.sequence());
        let mut others = snapshot.pending().participants.iter().filter(|it| it.writer != *tracker.writer_id());
        if let Some(slow) = others.find(|it| it.answered.is_some_and(|answered| answered < self.request)) {
            let agent = snapshot.agent_of(&slow.writer).unwrap_or_default();
            return Err(format!("the agent {agent} has not committed all that had arrived at its own sources"));
        }
        // Kafka is asked only now, because the local sources may fill the topic.
        self.ask_kafka(plan);
        let ends = self.ends.as_ref().ok_or_else(|| self.failure.clone())?;
        shortfall(plan, ends, &snapshot).map_or(Ok(snapshot), Err)
    }

    fn ask_kafka(&mut self, plan: &FlowPlan) {
        if Instant::now() < self.ask_at {
            return;
        }
        let sources = plan.sources.iter().enumerate();
        let sources = sources.filter_map(|(index, source)| Some((index, source.plan.as_kafka()?)));
        let asked = sources.map(|(index, kafka)| Ok((index, EndOffsets::now(&Cluster::of(kafka))?)));
        match (asked.collect::<Result<Vec<_>>>(), &mut self.ends) {
            (Ok(later), Some(ends)) => ends.iter_mut().zip(later).for_each(|(ends, later)| ends.1.lower_to(later.1)),
            (Ok(ends), none) => *none = Some(ends),
            (Err(error), _) => self.failure = format!("{error:#}"),
        }
        self.ask_at = Instant::now() + if self.ends.is_some() { ASK_AGAIN } else { RETRY_AFTER };
    }
}

/// Describes a Kafka partition that the group has not committed up to its end offset, if there is one.
pub fn shortfall(plan: &FlowPlan, ends: &[(usize, EndOffsets)], snapshot: &Snapshot) -> Option<String> {
    let recorded = |index: usize| snapshot.partitions(&plan.ledger_key(&plan.sources[index]));
    ends.iter().find_map(|(index, ends)| ends.shortfall(recorded(*index)))
}

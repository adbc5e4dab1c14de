//! One wait of the judge's: until all that has arrived by now is in the ledger, whichever agent reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_storage::ledger::{PartitionTracker, Snapshot};

use crate::connector::source::kafka::{Cluster, Ends};
use crate::flow::Flow;

/// Kafka is asked again this often, since a topic that is deleted or cut short never gets back to its noted end.
const ASK_AGAIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Round {
    pub begun: Instant,
    /// What the other agents must answer for their own sources.
    call: u64,
    /// By the index of the source.
    ends: Option<Vec<(usize, Ends)>>,
    ask_at: Instant,
    failure: String,
}

/// The ledger once it has all that had arrived, or else what is still missing.
pub type Standing = Result<Arc<Snapshot>, String>;

impl Round {
    pub fn begin(tracker: &PartitionTracker, snapshot: &Snapshot) -> Result<Self> {
        let (begun, mut call) = (Instant::now(), 0);
        if snapshot.pending().participants.iter().any(|it| it.writer != *tracker.writer_id() && it.answered.is_some()) {
            call = tracker.amend(|_, pending| pending.catch_up_request += 1)?.pending().catch_up_request;
        }
        Ok(Self { begun, call, ends: None, ask_at: begun, failure: String::new() })
    }

    pub fn standing(&mut self, flow: &Flow, tracker: &PartitionTracker, seen: &Arc<Snapshot>) -> Standing {
        if flow.has_own_sources() {
            flow.completion.own.reaches(self.begun)?;
        }
        // The commit that has moved the horizon may be later than the look.
        let snapshot = std::cmp::max_by_key(seen.clone(), tracker.snapshot(), |it| it.sequence());
        let mut others = snapshot.pending().participants.iter().filter(|it| it.writer != *tracker.writer_id());
        if let Some(slow) = others.find(|it| it.answered.is_some_and(|answered| answered < self.call)) {
            let agent = snapshot.agent_of(&slow.writer).unwrap_or_default();
            return Err(format!("the agent {agent} has not committed all that had arrived at its own sources"));
        }
        // Only now, since those sources may fill the topic.
        self.ask_kafka(flow);
        let ends = self.ends.as_ref().ok_or_else(|| self.failure.clone())?;
        shortfall(flow, ends, &snapshot).map_or(Ok(snapshot), Err)
    }

    fn ask_kafka(&mut self, flow: &Flow) {
        if Instant::now() < self.ask_at {
            return;
        }
        let sources = flow.plan.sources.iter().enumerate();
        let sources = sources.filter_map(|(index, source)| Some((index, source.plan.as_kafka()?)));
        let asked = sources.map(|(index, kafka)| Ok((index, Ends::now(&Cluster::of(kafka))?)));
        match (asked.collect::<Result<Vec<_>>>(), &mut self.ends) {
            (Ok(later), Some(ends)) => ends.iter_mut().zip(later).for_each(|(ends, later)| ends.1.lower_to(later.1)),
            (Ok(ends), none) => *none = Some(ends),
            (Err(error), _) => self.failure = format!("{error:#}"),
        }
        self.ask_at = Instant::now() + if self.ends.is_some() { ASK_AGAIN } else { RETRY_AFTER };
    }
}

/// What the group has yet to commit of Kafka's partitions.
pub fn shortfall(flow: &Flow, ends: &[(usize, Ends)], snapshot: &Snapshot) -> Option<String> {
    let recorded = |index: usize| snapshot.partitions(&flow.plan.ledger_key(&flow.plan.sources[index]));
    ends.iter().find_map(|(index, ends)| ends.shortfall(recorded(*index)))
}

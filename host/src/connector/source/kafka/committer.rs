//! Commits offsets to Kafka after each checkpoint.
//!
//! The client's asynchronous commit reports no result, and its synchronous commit has no deadline. So a background
//! thread makes synchronous commits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use weir_core::fault::Fault;

use super::background::BackgroundCall;
use super::cluster::commit;
use super::commit_metadata::Commits;
use super::config::Kafka;
use super::partition::Partition;

/// Commits fail in every rebalance, so failures are a fault only when they last this long.
const TOLERATED_FAILURES: Duration = Duration::from_secs(60);

pub struct Committer {
    background: BackgroundCall<Commits, KafkaResult<Commits>>,
    /// The offsets that Kafka should have. `confirmed` has the offsets that Kafka has acknowledged.
    wanted: Commits,
    confirmed: Commits,
    pub failures: u64,
    failing_since: Option<Instant>,
    pub fault: Fault,
}

impl Committer {
    pub fn start<C: ConsumerContext + 'static>(plan: &Kafka, consumer: Arc<BaseConsumer<C>>) -> Result<Self> {
        let timers = plan.timers.clone();
        let make = move |commits| {
            let started = Instant::now();
            let outcome = commit(&consumer, &commits);
            timers.note_commit(started.elapsed());
            outcome.map(|()| commits)
        };
        Ok(Self {
            background: BackgroundCall::start("committer", make)?,
            wanted: Commits::new(),
            confirmed: Commits::new(),
            failures: 0,
            failing_since: None,
            fault: Fault::minor(&plan.name),
        })
    }

    pub fn lacks(&self, commits: &Commits) -> bool {
        commits.iter().any(|(partition, commit)| self.confirmed.get(partition) != Some(commit))
    }

    pub fn is_behind(&self) -> bool {
        self.lacks(&self.wanted)
    }

    pub fn commit(&mut self, commits: Commits) {
        if self.lacks(&commits) {
            self.background.request(commits.clone());
        }
        self.wanted = commits;
    }

    pub fn forget(&mut self, partitions: &[Partition]) {
        for commits in [&mut self.wanted, &mut self.confirmed] {
            commits.retain(|partition, _| !partitions.contains(partition));
        }
    }

    /// Waits up to `timeout` for the commit in progress. Returns the partitions that were committed, or the error.
    pub fn outcome(&mut self, timeout: Duration) -> Option<KafkaResult<Vec<Partition>>> {
        let outcome = self.background.outcome(timeout)?;
        match &outcome {
            Ok(commits) => {
                self.confirmed.extend(commits.clone());
                self.failing_since = None;
                self.fault.clear();
            }
            Err(error) => {
                tracing::debug!("a commit to Kafka failed: {error}");
                self.failures += 1;
                if self.failing_since.get_or_insert_with(Instant::now).elapsed() >= TOLERATED_FAILURES {
                    self.fault.raise(format!("Kafka's offsets fall behind, since its commits fail: {error}"));
                }
            }
        }
        Some(outcome.map(|commits| commits.into_keys().collect()))
    }
}

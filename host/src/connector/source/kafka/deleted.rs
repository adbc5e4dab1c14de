//! Finds the partitions that have a position but no longer exist. Whatever they held past the position is a gap.
//!
//! Each such partition gets a separate entry in the ledger, so that the gap is reported only once. The position is left
//! alone, because another agent may be claiming a new partition of the same name.

use std::sync::Arc;

use weir_storage::ledger::Update;
use weir_storage::manifest::Reads;

use super::cluster::Cluster;
use super::config::Kafka;
use super::monitor::TopicSummaries;
use super::partition::Partition;
use super::positions::{Position, Positions, Recorded};

#[derive(Default)]
pub struct DeletedPartitions {
    /// The topics as they were at the last check.
    summaries: Arc<TopicSummaries>,
    /// The deleted partitions that the next checkpoint must record.
    found: Positions,
}

impl DeletedPartitions {
    /// Checks once after each poll of the monitor. If a query fails, the check is repeated after the next poll.
    pub fn check(&mut self, plan: &Kafka, cluster: &Cluster, summaries: &Arc<TopicSummaries>, recorded: &Recorded) {
        if Arc::ptr_eq(&std::mem::replace(&mut self.summaries, summaries.clone()), summaries) {
            return;
        }
        let suspect = |name: &str| {
            let (topic, number) = name.rsplit_once('-')?;
            let partition = Partition { topic: topic.to_owned(), number: number.parse().ok()? };
            let exists = summaries.get(topic).is_some_and(|(count, _)| (partition.number as usize) < *count);
            // A partition that has an owner may still be read further.
            let is_due = !exists && plan.reads(topic) && recorded.partitions.get(name)?.owner.is_none();
            let position = is_due.then(|| recorded.position(&partition))??;
            (!recorded.partitions.contains_key(&entry(&partition, &position))).then_some((partition, position))
        };
        let mut suspects = Positions::from_iter(recorded.names().filter_map(suspect));
        // Ask the cluster again, because another agent may have read a partition that is newer than the monitor's poll.
        if !suspects.is_empty()
            && let Ok(layout) = cluster.partitions()
            && layout.problem.is_none()
        {
            suspects.retain(|partition, _| !layout.partitions.contains(partition));
            self.found = suspects;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn progress(&self) -> impl Iterator<Item = (String, Update)> {
        let entries = self.found.iter().map(|(partition, position)| entry(partition, position));
        entries.flat_map(|name| [(name.clone(), Update::Claim(Arc::default())), (name, Update::Release)])
    }

    /// Adds the gaps to `reads`. The source calls this right after `progress`.
    pub fn take_reads(&mut self, reads: &mut Reads) {
        for (partition, position) in std::mem::take(&mut self.found) {
            let stream = position.stream(&partition, true);
            reads.lose_rest(&stream, position.next.unsigned_abs(), "the topic was deleted");
            reads.end(&stream);
        }
    }
}

fn entry(partition: &Partition, position: &Position) -> String {
    format!("deleted {partition}@{}", position.topic_id.as_deref().unwrap_or_default())
}

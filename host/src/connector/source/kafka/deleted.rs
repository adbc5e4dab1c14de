//! Finds the partitions that have a position and no longer exist. What they held past it is a gap.
//!
//! The ledger gets an entry of its own for each, so that it is reported once. The position stays as it is, since another
//! agent may be taking on a new partition of that name.

use std::sync::Arc;

use weir_storage::ledger::Update;
use weir_storage::manifest::Reads;

use super::audit::Shapes;
use super::positions::{Position, Positions, Recorded};
use super::{Cluster, Kafka, Partition};

#[derive(Default)]
pub struct Deleted {
    /// The topics as they were at the last look.
    shapes: Arc<Shapes>,
    /// For the next checkpoint.
    found: Positions,
}

impl Deleted {
    /// It looks once after each audit. A question that fails is asked again after the next.
    pub fn look(&mut self, plan: &Kafka, cluster: &Cluster, shapes: &Arc<Shapes>, recorded: &Recorded) {
        if Arc::ptr_eq(&std::mem::replace(&mut self.shapes, shapes.clone()), shapes) {
            return;
        }
        let suspect = |name: &str| {
            let (topic, number) = name.rsplit_once('-')?;
            let partition = Partition { topic: topic.to_owned(), number: number.parse().ok()? };
            let exists = shapes.get(topic).is_some_and(|(count, _)| (partition.number as usize) < *count);
            // One that has an owner may still be read further.
            let is_due = !exists && plan.reads(topic) && recorded.partitions.get(name)?.owner.is_none();
            let position = is_due.then(|| recorded.position(&partition))??;
            (!recorded.partitions.contains_key(&entry(&partition, &position))).then_some((partition, position))
        };
        let mut suspects = Positions::from_iter(recorded.names().filter_map(suspect));
        // The audit may be older than a partition that another agent has read since.
        if !suspects.is_empty()
            && let Ok(layout) = cluster.partitions()
            && layout.trouble.is_none()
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

    /// It comes right after `progress`.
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

//! The end offsets of a source's partitions at one moment, and whether the group has committed up to them.

use anyhow::Result;
use weir_storage::ledger::Partitions;

use super::cluster::Cluster;
use super::partition::{Offsets, topics_of};
use super::positions::Position;
use super::topic_ids::TopicIds;

#[derive(Clone)]
pub struct EndOffsets {
    pub(super) offsets: Offsets,
    pub(super) topic_ids: TopicIds,
}

impl EndOffsets {
    /// Fetches the end offsets, and fails if any partition cannot be queried. Records after the start of an open
    /// transaction have arrived too, so they count.
    pub fn now(cluster: &Cluster) -> Result<Self> {
        let partitions = cluster.partitions()?.require_all()?;
        Ok(Self { topic_ids: cluster.topic_ids(&topics_of(&partitions))?, offsets: cluster.latest(&partitions)? })
    }

    /// Lowers or drops the ends that Kafka no longer has, after a truncation or the deletion of a topic.
    pub fn lower_to(&mut self, later: Self) {
        self.offsets.retain(|partition, end| {
            let now = later.offsets.get(partition).inspect(|&&now| *end = now.min(*end));
            now.is_some() && self.topic_ids.get(&partition.topic) == later.topic_ids.get(&partition.topic)
        });
    }

    /// Describes a partition whose position in the ledger is before its end, if there is one.
    pub fn shortfall(&self, recorded: &Partitions) -> Option<String> {
        self.offsets.iter().find_map(|(partition, &end)| {
            let position = Position::recorded(recorded, partition);
            let position = position.filter(|it| !it.is_in_other_topic_than(self.topic_ids.get(&partition.topic)));
            let next = position.filter(|it| it.divergence.is_none()).map_or(0, |position| position.next);
            (next < end).then(|| format!("{partition} is committed up to offset {next}, and had reached {end}"))
        })
    }
}

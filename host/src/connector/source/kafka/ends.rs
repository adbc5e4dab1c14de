//! Where a source's partitions ended at some moment, and whether its group has got there.

use anyhow::Result;
use weir_storage::ledger::Partitions;

use super::topic_ids::TopicIds;
use super::{Cluster, Offsets, Position, topics_of};

#[derive(Clone)]
pub struct Ends {
    pub(super) offsets: Offsets,
    pub(super) topic_ids: TopicIds,
}

impl Ends {
    /// Fails while any partition cannot be asked. Records behind an open transaction have arrived too, so they count.
    pub fn now(cluster: &Cluster) -> Result<Self> {
        let partitions = cluster.partitions()?.require_all()?;
        Ok(Self { topic_ids: cluster.topic_ids(&topics_of(&partitions))?, offsets: cluster.latest(&partitions)? })
    }

    /// Gives up what Kafka no longer has.
    pub fn lower_to(&mut self, later: Self) {
        self.offsets.retain(|partition, end| {
            let now = later.offsets.get(partition).inspect(|&&now| *end = now.min(*end));
            now.is_some() && self.topic_ids.get(&partition.topic) == later.topic_ids.get(&partition.topic)
        });
    }

    /// Names a partition whose position in the ledger is before its end.
    pub fn shortfall(&self, recorded: &Partitions) -> Option<String> {
        self.offsets.iter().find_map(|(partition, &end)| {
            let position = Position::recorded(recorded, partition);
            let position = position.filter(|it| !it.is_in_other_topic_than(self.topic_ids.get(&partition.topic)));
            let next = position.filter(|it| it.divergence.is_none()).map_or(0, |position| position.next);
            (next < end).then(|| format!("{partition} is committed up to offset {next}, and had reached {end}"))
        })
    }
}

//! Decides where reading starts in a partition that has no position.
//!
//! `auto.offset.reset` is applied once, at a new group's first start, to all the partitions that exist then. The ledger
//! keeps the resulting offsets. A partition that appears later is read from its start.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use weir_core::fault::Fatal;

use super::cluster::{Cluster, Layout};
use super::commit_metadata::{Commit, Commits};
use super::config::{Kafka, Reset};
use super::partition::{Offsets, Partition};
use super::positions::{Position, Positions, Recorded, Starts};
use super::topic_ids::TopicIds;

/// The offsets of the group and its topics when the source first reached the cluster.
pub struct InitialOffsets {
    /// The partitions for which the group had no offset in Kafka.
    unread: Vec<Partition>,
    /// The offsets that ZooKeeper had for the `unread` partitions.
    zookeeper_offsets: Offsets,
    has_offsets: bool,
    /// Where `latest` starts in each partition, and how many offsets that skips.
    latest: BTreeMap<Partition, (Position, i64)>,
}

impl InitialOffsets {
    pub fn find(plan: &Kafka, cluster: &Cluster, layout: &Layout, commits: &Commits, ids: &TopicIds) -> Result<Self> {
        let unread = Vec::from_iter(layout.partitions.iter().filter(|it| !commits.contains_key(it)).cloned());
        let zookeeper_offsets = cluster.zookeeper_offsets(&unread)?;
        let has_offsets = !commits.is_empty() || !zookeeper_offsets.is_empty();
        let mut ends = Offsets::new();
        if plan.reset == Reset::Latest && !unread.is_empty() {
            ends = cluster.first_ends(&unread)?;
            if ends.is_empty() && !has_offsets {
                ends = cluster.stable_ends(&layout.readable())?;
                // Note the ends in Kafka, in case the agent stops before it reaches its ledger. Kafka refuses the
                // commit if the group has members.
                let notes = ends.iter().map(|(partition, &end)| (partition.clone(), Commit::first_end(end)));
                cluster.commit(&notes.collect()).unwrap_or_else(|error| tracing::debug!("{}: {error:#}", plan.name));
            }
        }
        let oldest =
            cluster.earliest(&Vec::from_iter(layout.readable().into_iter().filter(|it| ends.contains_key(it))))?;
        let latest = ends.into_iter().map(|(partition, end)| {
            let position = Position { topic_id: ids.get(&partition.topic).cloned(), ..Position::at(end) };
            let passed = oldest.get(&partition).map_or(0, |oldest| end - oldest);
            (partition, (position, passed))
        });
        Ok(Self { unread, zookeeper_offsets, has_offsets, latest: latest.collect() })
    }

    /// Chooses the start of each unread partition, for a ledger that has no starts yet.
    pub fn starts(&self, plan: &Kafka, recorded: &Recorded) -> Result<Starts> {
        let (source, known) = (&plan.name, BTreeSet::from_iter(recorded.names()));
        let mut starts = Starts::new();
        for partition in self.unread.iter().filter(|partition| !known.contains(partition.to_string().as_str())) {
            let position = if let Some(&offset) = self.zookeeper_offsets.get(partition) {
                tracing::info!("{source}: adopting offset {offset} of {partition} from ZooKeeper");
                Position::at(offset)
            } else if let Some((position, passed)) = self.latest.get(partition).filter(|_| known.is_empty()) {
                if *passed > 0 {
                    tracing::warn!(
                        "{source}: the group is new to {partition}, and starts after the {passed} records that it holds \
                         (help: to read them, stop the agent and run `weir offsets reset --to earliest`)"
                    );
                }
                position.clone()
            } else if plan.reset == Reset::Refuse && known.is_empty() && !self.has_offsets {
                bail!(Fatal(format!(
                    "{source}: the group has no offset for {partition}, and auto.offset.reset is none\n  \
                     help: run `weir offsets reset`"
                )));
            } else {
                Position::earliest()
            };
            starts.insert(partition.to_string(), position);
        }
        Ok(starts)
    }
}

/// Returns where these partitions start, unless a shared ledger has positions for them.
pub fn first_positions(partitions: &[Partition], commits: &Commits, recorded: &Recorded) -> Positions {
    let starts = recorded.starts();
    let names = recorded.names().chain(starts.keys().map(String::as_str));
    let known_topics = BTreeSet::from_iter(names.filter_map(|name| Some(name.rsplit_once('-')?.0)));
    let position = |partition: &Partition| {
        let known = commits.get(partition).map(Commit::to_position).or_else(|| recorded.position(partition));
        // A partition that was added to one of the group's topics has only ever held records that the group should
        // read.
        let is_added = known_topics.contains(partition.topic.as_str());
        let unknown = || if is_added { Position::at(0) } else { Position::earliest() };
        known.or_else(|| starts.get(&partition.to_string()).cloned()).unwrap_or_else(unknown)
    };
    partitions.iter().map(|partition| (partition.clone(), position(partition))).collect()
}

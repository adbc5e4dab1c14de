//! A partition's position, and how a ledger holds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_storage::ledger::{Partitions, Update};
use weir_storage::manifest::{Stream, Unit};

use super::Partition;
use super::history::History;

/// The entry that has [`Starts`]. No partition can have this name, since theirs end in a number.
const STARTS: &str = "start";

pub type Positions = BTreeMap<Partition, Position>;

/// Where each partition starts that had no position at the flow's first start, by name.
pub type Starts = BTreeMap<String, Position>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub next: i64,
    /// The foreign commit that reading started from, until one of ours has replaced it in Kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<String>,
    /// Of the topic in which `next` is an offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// It stands for the oldest record, wherever that is. What Kafka removed before was never this group's to read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_earliest: bool,
    /// How often a reset, a truncation or a new topic has moved it. With `next`, it puts positions in order of time.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resets: u32,
    #[serde(flatten)]
    pub(super) history: History,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) divergence: Option<Divergence>,
}

/// The log is not the one that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Divergence {
    /// The broker has yet to be asked from where.
    Found,
    /// The broker could not say. Only a reset ends this, since the log may grow until nothing looks amiss.
    Unlocated,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Position {
    pub(super) fn at(next: i64) -> Self {
        Self { next, ..Self::default() }
    }

    pub(super) fn earliest() -> Self {
        Self { is_earliest: true, ..Self::default() }
    }

    pub fn recorded(partitions: &Partitions, partition: &Partition) -> Option<Self> {
        Self::deserialize(&*partitions.get(&partition.to_string())?.position).ok()
    }

    pub(super) fn to_record(&self) -> weir_storage::ledger::Position {
        serde_json::to_value(self).expect("a position holds only numbers and text").into()
    }

    pub(super) fn is_in_other_topic_than(&self, id: Option<&String>) -> bool {
        self.topic_id.as_ref().zip(id).is_some_and(|(ours, now)| ours != now)
    }

    /// `is_shared` if one ledger hears of all that is read from the partition.
    pub(super) fn stream(&self, partition: &Partition, is_shared: bool) -> Stream {
        let id = self.topic_id.as_deref();
        Stream {
            key: format!("{partition}@{}", id.unwrap_or_default()),
            name: partition.to_string(),
            identity: id.filter(|_| is_shared).map(|id| format!("{id}/{}", partition.number)),
            unit: Unit::Offset,
        }
    }
}

/// The source's part of its flow's ledger.
///
/// A flow that shares no ledger has one of its own. Its positions there count only once Kafka has forgotten the group's.
#[derive(Default)]
pub struct Recorded {
    /// In a ledger of the flow's own, names begin with the group, which that ledger may outlive.
    prefix: String,
    pub partitions: Partitions,
}

impl Recorded {
    pub fn new(partitions: Partitions, own_group: Option<&str>) -> Self {
        Self { prefix: own_group.map(|group| format!("{group}/")).unwrap_or_default(), partitions }
    }

    pub fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn position(&self, partition: &Partition) -> Option<Position> {
        Position::deserialize(&*self.partitions.get(&self.key(partition))?.position).ok()
    }

    /// The names of the partitions that have a position.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        // No topic has a space in its name.
        let is_partition = |name: &&str| *name != STARTS && !name.contains(' ');
        self.partitions.keys().filter_map(|key| key.strip_prefix(&self.prefix)).filter(is_partition)
    }

    pub fn has_starts(&self) -> bool {
        self.partitions.contains_key(&self.key(STARTS))
    }

    pub fn starts(&self) -> Starts {
        let entry = self.partitions.get(&self.key(STARTS));
        entry.and_then(|entry| Starts::deserialize(&*entry.position).ok()).unwrap_or_default()
    }

    /// The first agent's count. The entry is given up in the same commit, so claiming it evicts nobody.
    pub fn propose(&self, starts: &Starts) -> [(String, Update); 2] {
        let entry = serde_json::to_value(starts).expect("positions hold only numbers and text").into();
        [(self.key(STARTS), Update::Claim(entry)), (self.key(STARTS), Update::Release)]
    }
}

pub fn partitions_of(positions: &Positions) -> Vec<Partition> {
    positions.keys().cloned().collect()
}

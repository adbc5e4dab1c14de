//! A partition's position, and how the ledger stores it. The serialized fields are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_storage::ledger::{Partitions, Update};
use weir_storage::manifest::{Stream, Unit};

use super::history::History;
use super::partition::Partition;

/// The name of the ledger entry that holds [`Starts`]. No partition can have this name, because a partition's name ends
/// in a number.
const STARTS: &str = "start";

pub type Positions = BTreeMap<Partition, Position>;

/// Where reading starts in each partition that had no position at the flow's first start, by the partition's name.
pub type Starts = BTreeMap<String, Position>;

/// Where reading continues in a Kafka partition, and what identifies the log that was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    /// The offset of the next record to read.
    pub next: i64,
    /// The foreign commit that reading started from, until a commit by Weir has replaced it in Kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<String>,
    /// The id of the topic in which `next` is an offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// Whether the position means the oldest record, wherever that is. Records that Kafka removed earlier are then no
    /// gap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_earliest: bool,
    /// How often a reset, a truncation or a new topic has moved the position. Positions are ordered in time by this
    /// count, and then by `next`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resets: u32,
    #[serde(flatten)]
    pub(super) history: History,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) divergence: Option<Divergence>,
}

/// The broker's log differs from the log that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Divergence {
    /// The broker has not yet been asked where the logs diverge.
    Found,
    /// The broker could not say where the logs diverge. Only a reset clears this state, because the log may grow until
    /// nothing looks wrong.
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

    /// The partition as a stream in the manifest. `is_shared` says that one ledger records all that is read from the
    /// partition.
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
/// A flow that shares no ledger has a local ledger. The positions in a local ledger are used only when Kafka has let
/// the group's offsets expire.
#[derive(Default)]
pub struct Recorded {
    /// In a local ledger each name begins with the group, because the ledger may outlive a change of group.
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
        // Other entries have a space in their names, which no topic has.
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

    /// The updates that record `starts`, unless another agent has recorded its starts first. The entry is released in
    /// the same commit, so a later claim fences nobody.
    pub fn propose(&self, starts: &Starts) -> [(String, Update); 2] {
        let entry = serde_json::to_value(starts).expect("positions hold only numbers and text").into();
        [(self.key(STARTS), Update::Claim(entry)), (self.key(STARTS), Update::Release)]
    }
}

pub fn partitions_of(positions: &Positions) -> Vec<Partition> {
    positions.keys().cloned().collect()
}

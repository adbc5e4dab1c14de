//! Names a Kafka partition.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::Message;

/// An offset in each partition.
pub type Offsets = BTreeMap<Partition, i64>;

/// A partition of a topic. Its text, such as `logs-3`, is its name in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    pub(super) fn of(record: &impl Message) -> Self {
        Self { topic: record.topic().to_owned(), number: record.partition() }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.topic, self.number)
    }
}

/// Returns the distinct topics of `partitions`, which must be sorted.
pub(super) fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<&'a str> {
    let mut topics: Vec<_> = partitions.into_iter().map(|partition| partition.topic.as_str()).collect();
    topics.dedup();
    topics
}

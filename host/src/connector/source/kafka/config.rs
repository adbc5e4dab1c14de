//! What a Kafka source is configured to read.

use std::sync::Arc;
use std::time::Duration;

use weir_storage::store::Location;

use super::records::Decoding;
use super::timers::Timers;
use crate::connector::java_regex::JavaRegex;
use crate::connector::protocol::kafka::Client;
use crate::connector::source::SourcePlan;

/// The configuration of a Kafka source.
#[derive(Clone)]
pub struct Kafka {
    pub name: String,
    pub group: String,
    pub ledger_folder: Option<Location>,
    /// How long an agent may go without a commit before another agent fences it.
    pub fence_after: Duration,
    /// If false, a flow into file channels uses only Kafka's offsets, so that any number of hosts can run the flow.
    pub shares_ledger: bool,
    /// Whether this source is the reading half of a Kafka channel.
    pub is_channel: bool,
    /// Set only for a channel. A source's interval is read with the keys that every source has.
    pub checkpoint_interval: Option<Duration>,
    pub client: Client,
    pub(super) topics: Topics,
    pub(super) reset: Reset,
    /// Whether a partition with no offset in Kafka starts from its offset in ZooKeeper, if `zookeeperConnect` is set.
    pub(super) migrates_zookeeper_offsets: bool,
    pub(super) decoding: Arc<Decoding>,
    pub(super) timers: Arc<Timers>,
}

#[derive(Clone)]
pub(super) enum Topics {
    Listed(Vec<String>),
    Matching { text: String, names: JavaRegex },
}

/// Where a group with no offsets starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reset {
    Latest,
    Earliest,
    Refuse,
}

impl Topics {
    pub(super) fn has(&self, topic: &str) -> bool {
        match self {
            Self::Listed(topics) => topics.iter().any(|listed| listed == topic),
            Self::Matching { names, .. } => names.is_match(topic).unwrap_or(false),
        }
    }

    /// Returns a topic or a pattern that both have. Two different patterns cannot be compared, and count as disjoint.
    fn shared_with<'a>(&'a self, other: &'a Self) -> Option<&'a String> {
        match (self, other) {
            (Self::Listed(topics), rest) | (rest, Self::Listed(topics)) => topics.iter().find(|topic| rest.has(topic)),
            (Self::Matching { text, .. }, Self::Matching { text: other, .. }) => (text == other).then_some(text),
        }
    }
}

impl Kafka {
    /// Returns a topic that both sources read in one group. The group would move the topic's partitions between the two
    /// sources, although each source has its own positions.
    pub fn shared_topic<'a>(&'a self, other: &'a Self) -> Option<&'a String> {
        let is_one_group = self.group == other.group && self.client.servers() == other.client.servers();
        self.topics.shared_with(&other.topics).filter(|_| is_one_group)
    }

    pub fn reads(&self, topic: &str) -> bool {
        self.topics.has(topic)
    }

    /// The header that the source sets to each record's topic.
    pub fn topic_header(&self) -> Option<&str> {
        self.decoding.topic_header.as_deref()
    }

    pub(super) fn no_topic_matches(&self) -> String {
        if self.is_channel {
            return format!("the topic does not exist yet: {}", self.describe().reads.concat());
        }
        let help = "kafka.topics.regex must match a whole name, as logs-.* does";
        format!("no topic matches yet: {} (help: {help})", self.describe().reads.concat())
    }

    /// The name of the shared ledger's folder. It includes the source's name, because many unrelated flows use the
    /// default group, `flume`.
    pub fn home_name(&self, cluster_id: &str) -> String {
        let name = format!("kafka-{cluster_id}-{}-{}", self.group, self.name);
        name.replace(|character: char| "/:".contains(character) || character.is_control(), "_")
    }
}

//! The Kafka source, which is also the reading half of a Kafka channel.
//!
//! Kafka's consumer group only shares out the work. The ledger decides who may deliver a partition, and from which
//! offset. Offsets are also committed to Kafka after each checkpoint, for lag monitors and for a return to Flume. A
//! flow that writes no files shares no ledger. Kafka's offsets are then the only positions, and events may repeat.
//! `docs/internals/kafka-protocol.md` explains the protocol.
//!
//! Each file uses only the files of its own step and of later steps:
//!
//! 1. `keys` reads the configuration, and `plan` implements `SourcePlan`.
//! 2. `consumer` implements `Source`. It runs a `monitor` of the cluster, and one `session` at a time.
//! 3. `session` claims and releases partitions. It checks their positions with `reconcile`, reads with `fetcher`,
//!    answers the group through `member`, and commits to Kafka with `committer`.
//! 4. `cluster` queries the brokers, and `positions` and `commit_metadata` define what is stored.

mod audit;
mod beginning;
mod cluster;
mod committer;
mod consumer;
mod deleted;
mod ends;
mod epochs;
mod fetcher;
mod goal;
mod history;
mod keys;
mod member;
mod positions;
mod reconcile;
mod records;
mod session;
mod stamp;
mod timers;
mod topic_ids;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use weir_core::event::{Batch, Column, TIMESTAMP};
use weir_storage::store::Location;

pub use self::cluster::{Cluster, Offsets};
pub use self::ends::Ends;
pub use self::keys::{configure, configure_exit};
pub use self::positions::Position;
use self::records::{Batcher, Decoding};
pub use self::stamp::{Commit, Commits, Stamp};
use self::timers::Timers;
use super::{Description, Purpose, Reading, Readings, Sample, Source, SourcePlan};
use crate::connector::java_regex::JavaRegex;
use crate::connector::protocol::kafka::Client;

/// The configuration of a Kafka source.
#[derive(Clone)]
pub struct Kafka {
    pub name: String,
    pub group: String,
    pub ledger_folder: Option<Location>,
    /// How long an agent may go without a commit before another agent fences it.
    pub evict_after: Duration,
    /// If false, a flow into file channels uses only Kafka's offsets, so that any number of hosts can run the flow.
    pub shares_ledger: bool,
    /// Whether this source is the reading half of a Kafka channel.
    pub is_channel: bool,
    /// Set only for a channel. A source's interval is read with the keys that every source has.
    pub checkpoint_interval: Option<Duration>,
    pub client: Client,
    topics: Topics,
    reset: Reset,
    /// Whether a partition with no offset in Kafka starts from its offset in ZooKeeper, if `zookeeperConnect` is set.
    inherits_offsets: bool,
    decoding: Arc<Decoding>,
    timers: Arc<Timers>,
}

#[derive(Clone)]
enum Topics {
    Listed(Vec<String>),
    Matching { text: String, names: JavaRegex },
}

/// Where a group with no offsets starts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reset {
    Latest,
    Earliest,
    Refuse,
}

/// A partition of a topic. Its text, such as `logs-3`, is its name in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    fn of(record: &impl Message) -> Self {
        Self { topic: record.topic().to_owned(), number: record.partition() }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.topic, self.number)
    }
}

/// Returns the distinct topics of `partitions`, which must be sorted.
fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<&'a str> {
    let mut topics: Vec<_> = partitions.into_iter().map(|partition| partition.topic.as_str()).collect();
    topics.dedup();
    topics
}

impl Topics {
    fn has(&self, topic: &str) -> bool {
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

    fn no_topic_matches(&self) -> String {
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

impl SourcePlan for Kafka {
    fn describe(&self) -> Description {
        let topics = match &self.topics {
            Topics::Listed(topics) => topics.join(","),
            Topics::Matching { text, .. } => format!("topics like {text}"),
        };
        Description {
            name: self.name.clone(),
            r#type: "kafka",
            reads: vec![format!("{topics} at {}, as the group {}", self.client.servers(), self.group)],
            headers: self.decoding.header_names(),
            max_event_bytes: self.decoding.max_event_bytes,
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn as_kafka(&self) -> Option<&Kafka> {
        Some(self)
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        self.timers.under_flume_names(self.is_channel)
    }

    fn open(&self, purpose: Purpose) -> Result<Box<dyn Source>> {
        Ok(Box::new(consumer::KafkaSource::new(Arc::new(self.clone()), purpose)?))
    }

    fn connect(&self) -> Result<String> {
        let partitions = Cluster::of(self).partitions()?.require_all()?;
        if partitions.is_empty() {
            anyhow::ensure!(self.is_channel, self.no_topic_matches());
            return Ok(self.no_topic_matches());
        }
        Ok(format!("{} has {} partitions to read", self.client.servers(), partitions.len()))
    }

    /// Reads the newest records, without joining the group.
    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        const PATIENCE: Duration = Duration::from_secs(3);
        let cluster = Cluster::as_reader(self);
        let partitions = cluster.partitions()?.require_all()?;
        let (mut starts, ends) = (cluster.earliest(&partitions)?, cluster.latest(&partitions)?);
        let mut available = 0;
        for (start, end) in starts.values_mut().zip(ends.values()) {
            *start = (*start).max(end.saturating_sub_unsigned(most as u64));
            available += (end - *start).unsigned_abs() as usize;
        }
        cluster.consumer()?.assign(&cluster::list(&starts)?)?;
        let (mut readings, mut last) = (Vec::new(), Instant::now());
        while readings.len() < most.min(available) && last.elapsed() < PATIENCE {
            if let Some(record) = cluster.consumer()?.poll(PATIENCE).transpose()? {
                let mut batcher = Batcher::new(&self.decoding);
                batcher.turn_to(Partition::of(&record));
                batcher.add(&record);
                readings.push(batcher.finish());
                last = Instant::now();
            }
        }
        Ok(readings)
    }

    fn read_sample(&self, sample: Sample) -> Result<Readings<'_>> {
        Ok(sample.lines(self.describe(), |event| self.label(event)))
    }
}

impl Kafka {
    /// Gives sample lines the headers that the source would give records.
    fn label(&self, samples: &mut Batch) {
        if !self.decoding.tells_origin {
            return;
        }
        let topic = match &self.topics {
            Topics::Listed(topics) => &topics[0],
            Topics::Matching { .. } => "topic",
        };
        let now = chrono::Utc::now().timestamp_millis().to_string();
        let named_topic = self.decoding.topic_header.as_deref().map(|name| (name, topic));
        for (name, value) in [(TIMESTAMP, &*now), ("partition", "0"), ("offset", "0")].into_iter().chain(named_topic) {
            samples.set_header(Column::constant(name, value, samples.len()));
        }
    }
}

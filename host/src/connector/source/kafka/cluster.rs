//! Queries to the brokers, made without joining the group. Each query has a deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::commit_metadata::{Commit, Commits};
use super::config::{Kafka, Topics};
use super::partition::{Offsets, Partition, topics_of};
use super::topic_ids::{self, TopicIds};
use crate::connector::protocol::kafka::ClientErrors;

pub(super) const DEADLINE: Duration = Duration::from_secs(8);
const CLOSE_DEADLINE: Duration = Duration::from_secs(4);
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

/// The partitions that the source's topics have now.
#[derive(Clone, Default)]
pub struct Layout {
    pub partitions: Vec<Partition>,
    pub leaderless: BTreeSet<Partition>,
    /// What is wrong with a partition, or with a listed topic for which no partition was found.
    pub problem: Option<String>,
}

impl Layout {
    /// The partitions that have a leader. Querying a partition with no leader would delay the answers about the others.
    pub fn readable(&self) -> Vec<Partition> {
        self.partitions.iter().filter(|partition| !self.leaderless.contains(partition)).cloned().collect()
    }

    /// Returns all the partitions, or fails if any topic or partition cannot be read.
    pub fn require_all(self) -> Result<Vec<Partition>> {
        self.problem.map_or(Ok(self.partitions), |problem| Err(anyhow!(problem)))
    }
}

/// A client for queries about the source's topics and group.
pub struct Cluster {
    plan: Kafka,
    /// If true, the client sees as much of a log as the source may read. If false, it also sees open transactions.
    is_reader: bool,
    consumer: OnceLock<ClosingConsumer<ClientErrors>>,
}

impl Kafka {
    pub(super) fn consumer_config(&self) -> Result<ClientConfig> {
        let mut config = self.client.config()?;
        config.set("group.id", &self.group).set("auto.offset.reset", "error");
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        Ok(config)
    }

    /// The configuration for a client that never joins the group.
    pub(super) fn non_member_config(&self) -> Result<ClientConfig> {
        let mut config = self.consumer_config()?;
        config.remove("group.instance.id");
        Ok(config)
    }
}

impl Cluster {
    /// Returns at once, because the client is made only for the first query.
    pub fn of(plan: &Kafka) -> Self {
        Self { plan: plan.clone(), is_reader: false, consumer: OnceLock::new() }
    }

    pub(super) fn as_reader(plan: &Kafka) -> Self {
        Self { is_reader: true, ..Self::of(plan) }
    }

    pub(super) fn consumer(&self) -> Result<&BaseConsumer<ClientErrors>> {
        if let Some(consumer) = self.consumer.get() {
            return Ok(consumer);
        }
        let mut config = self.plan.non_member_config()?;
        if !self.is_reader {
            config.set("isolation.level", "read_uncommitted");
        }
        let consumer = config.create_with_context(ClientErrors::new(&self.plan.client));
        let consumer = ClosingConsumer::new(consumer.context("cannot set up the Kafka client")?);
        Ok(self.consumer.get_or_init(|| consumer))
    }

    fn ask<T>(&self, question: &str, answer: KafkaResult<T>) -> Result<T> {
        // Poll to collect the client's errors, which explain a failure and are out of date after a success. A poll that
        // handles a log line also returns nothing, so one empty poll does not mean that the queue is empty.
        let consumer = self.consumer()?;
        while (0..32).any(|_| consumer.poll(Duration::ZERO).is_some()) {}
        let errors = consumer.context();
        let explain = |error| anyhow!("cannot get {question} from Kafka: {}", errors.cause_of(&error));
        answer.inspect(|_| errors.clear()).map_err(explain)
    }

    pub fn id(&self) -> Result<String> {
        self.id_if_any()?.context("the brokers give no cluster id (help: Kafka 0.10.1 added it)")
    }

    pub fn id_if_any(&self) -> Result<Option<String>> {
        self.partitions()?;
        Ok(self.consumer()?.client().fetch_cluster_id(DEADLINE))
    }

    pub fn partitions(&self) -> Result<Layout> {
        let queries = match &self.plan.topics {
            Topics::Listed(topics) => topics.iter().map(|topic| Some(topic.as_str())).collect(),
            Topics::Matching { .. } => vec![None],
        };
        let is_listed = matches!(self.plan.topics, Topics::Listed(_));
        let is_wanted = |name| is_listed || (self.plan.topics.has(name) && !INTERNAL_TOPICS.contains(&name));
        let mut layout = Layout::default();
        let answers =
            queries.into_iter().map(|topic| self.ask("the topics", self.consumer()?.fetch_metadata(topic, DEADLINE)));
        let answers = answers.collect::<Result<Vec<_>>>()?;
        for topic in answers.iter().flat_map(|metadata| metadata.topics()).filter(|topic| is_wanted(topic.name())) {
            for part in topic.partitions() {
                let partition = Partition { topic: topic.name().to_owned(), number: part.id() };
                if part.leader() < 0 {
                    let help = "start a broker that has a replica of it";
                    layout.problem = Some(format!("cannot read {partition}: it has no leader (help: {help})"));
                    layout.leaderless.insert(partition.clone());
                }
                layout.partitions.push(partition);
            }
            let error = topic.error().map(RDKafkaErrorCode::from).filter(|_| topic.partitions().is_empty());
            // A channel's topic may not exist yet, because the channel's first event creates it.
            let is_to_come = self.plan.is_channel && error == Some(RDKafkaErrorCode::UnknownTopicOrPartition);
            if let Some(error) = error.filter(|_| !is_to_come) {
                let key = if self.plan.is_channel { "kafka.topic" } else { "kafka.topics" };
                let help = format!("check {key}, and that the topic exists and this user may read it");
                layout.problem = Some(format!("cannot read the topic {}: {error} (help: {help})", topic.name()));
            }
        }
        layout.partitions.sort();
        Ok(layout)
    }

    /// The partitions of any topic, whether or not the source reads it now. A topic that does not exist has none.
    pub(super) fn partitions_of(&self, topic: &str) -> Result<Vec<Partition>> {
        let metadata = self.ask("the topics", self.consumer()?.fetch_metadata(Some(topic), DEADLINE))?;
        let Some(found) = metadata.topics().first() else { return Ok(Vec::new()) };
        if let Some(error) =
            found.error().map(RDKafkaErrorCode::from).filter(|it| *it != RDKafkaErrorCode::UnknownTopicOrPartition)
        {
            bail!("cannot read the topic {topic}: {error}");
        }
        Ok(found.partitions().iter().map(|it| Partition { topic: topic.to_owned(), number: it.id() }).collect())
    }

    pub fn topic_ids(&self, topics: &[&str]) -> Result<TopicIds> {
        self.ask("the topics' ids", topic_ids::fetch(self.consumer()?.client().native_client(), topics, DEADLINE))
    }

    /// Returns the group's commit for each of these partitions that has one.
    pub fn commits(&self, partitions: &[Partition]) -> Result<Commits> {
        Ok(self.stored(partitions)?.into_iter().filter(|(_, commit)| !commit.is_first_end()).collect())
    }

    /// Returns the end offsets that were noted at the group's first start, for the partitions that have not been read
    /// since.
    pub(super) fn first_ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        let notes = self.stored(partitions)?.into_iter().filter(|(_, commit)| commit.is_first_end());
        Ok(notes.map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    fn stored(&self, partitions: &[Partition]) -> Result<Commits> {
        let consumer = self.consumer()?;
        let ask = |list| consumer.committed_offsets(list, DEADLINE);
        let answer = self.ask_each("the group's offsets", partitions, Offset::Invalid, ask)?;
        let commits = answer.elements().into_iter().filter_map(|element| {
            let Offset::Offset(offset) = element.offset() else { return None };
            // rdkafka panics on metadata that is not UTF-8. Weir never writes such metadata, so it can count as empty.
            let metadata = catch_unwind(AssertUnwindSafe(|| element.metadata().to_owned())).unwrap_or_default();
            Some((
                Partition { topic: element.topic().to_owned(), number: element.partition() },
                Commit { offset, metadata },
            ))
        });
        Ok(commits.collect())
    }

    /// Returns the offsets that consumers from before Kafka 0.9 left in ZooKeeper. `partitions` must be sorted.
    pub(super) fn zookeeper_offsets(&self, partitions: &[Partition]) -> Result<Offsets> {
        let Some(zookeeper) = self.plan.client.zookeeper().filter(|_| self.plan.migrates_zookeeper_offsets) else {
            return Ok(Offsets::new());
        };
        let mut offsets = Offsets::new();
        for topic in topics_of(partitions) {
            let found = zookeeper.offsets(&self.plan.group, topic).map_err(|error| {
                anyhow!("{error:#} (help: if the group has no offsets there, set migrateZookeeperOffsets = false)")
            })?;
            offsets.extend(
                found.into_iter().map(|(number, offset)| (Partition { topic: topic.to_owned(), number }, offset)),
            );
        }
        Ok(offsets)
    }

    pub fn earliest(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.find(partitions, Offset::Beginning)
    }

    pub fn latest(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.find(partitions, Offset::End)
    }

    /// Returns how far the source can read now, which is up to the first open transaction.
    pub fn stable_ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        Self::as_reader(&self.plan).latest(partitions)
    }

    /// Returns the offset of each partition's first record at or after `millis` since the epoch, or else the
    /// partition's end.
    pub fn at_time(&self, partitions: &[Partition], millis: i64) -> Result<Offsets> {
        let mut offsets = self.latest(partitions)?;
        offsets.extend(self.find(partitions, Offset::Offset(millis.max(0)))?);
        Ok(offsets)
    }

    fn find(&self, partitions: &[Partition], time: Offset) -> Result<Offsets> {
        let consumer = self.consumer()?;
        let ask = |list| consumer.offsets_for_times(list, DEADLINE);
        let offsets = offsets_in(&self.ask_each("the partitions' offsets", partitions, time, ask)?);
        if offsets.len() < partitions.len() && !matches!(time, Offset::Offset(_)) {
            bail!("cannot get the partitions' offsets from Kafka: some have no leader");
        }
        Ok(offsets)
    }

    fn ask_each(
        &self,
        question: &str,
        partitions: &[Partition],
        offset: Offset,
        ask: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        if partitions.is_empty() {
            return Ok(list);
        }
        partitions.iter().try_for_each(|it| list.add_partition(&it.topic, it.number).set_offset(offset))?;
        let answer =
            ask(list).and_then(|answer| answer.elements().iter().try_for_each(|it| it.error()).map(|()| answer));
        self.ask(question, answer)
    }

    pub fn members(&self) -> Result<usize> {
        let groups =
            self.ask("the group's members", self.consumer()?.fetch_group_list(Some(&self.plan.group), DEADLINE))?;
        // rdkafka hands out a null slice for a group with no members.
        let active = groups.groups().iter().filter(|group| !["Empty", "Dead"].contains(&group.state()));
        Ok(active.map(|group| group.members().len()).sum())
    }

    /// Commits for the group, which Kafka allows this client only while the group has no members.
    pub fn commit(&self, commits: &Commits) -> Result<()> {
        self.ask("a commit", commit(self.consumer()?, commits))
    }

    /// Returns `retention.ms` of each topic that deletes by age and whose settings this user may read.
    pub fn retention(&self, topics: &[&str]) -> Result<BTreeMap<String, i64>> {
        let admin: AdminClient<DefaultClientContext> = self.plan.client.config()?.create()?;
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let answer = admin.describe_configs(&resources, &AdminOptions::new().request_timeout(Some(DEADLINE)));
        let answer = tokio::runtime::Builder::new_current_thread().build()?.block_on(answer)?;
        let limits = topics.iter().zip(answer).filter_map(|(topic, config)| {
            let config = config.ok()?;
            let value = |key| config.get(key)?.value.as_deref();
            let millis = value("retention.ms")?.parse().ok().filter(|&millis| millis > 0)?;
            value("cleanup.policy")?.contains("delete").then(|| ((*topic).to_owned(), millis))
        });
        Ok(limits.collect())
    }
}

pub(super) fn commit<C: ConsumerContext>(consumer: &BaseConsumer<C>, commits: &Commits) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (partition, commit) in commits {
        let mut element = list.add_partition(&partition.topic, partition.number);
        element.set_metadata(&commit.metadata);
        element.set_offset(Offset::Offset(commit.offset))?;
    }
    if commits.is_empty() { Ok(()) } else { consumer.commit(&list, CommitMode::Sync) }
}

pub(super) fn list(offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    offsets
        .iter()
        .try_for_each(|(it, &offset)| list.add_partition(&it.topic, it.number).set_offset(Offset::Offset(offset)))?;
    Ok(list)
}

fn offsets_in(list: &TopicPartitionList) -> Offsets {
    let offsets = list.elements().into_iter().filter_map(|element| match element.offset() {
        Offset::Offset(offset) => {
            Some((Partition { topic: element.topic().to_owned(), number: element.partition() }, offset))
        }
        _ => None,
    });
    offsets.collect()
}

/// A consumer that closes on another thread when it is dropped. The drop waits at most `CLOSE_DEADLINE`, because
/// librdkafka's close has no deadline.
pub(super) struct ClosingConsumer<C: ConsumerContext + 'static>(Option<Arc<BaseConsumer<C>>>);

impl<C: ConsumerContext> ClosingConsumer<C> {
    pub fn new(consumer: BaseConsumer<C>) -> Self {
        Self(Some(Arc::new(consumer)))
    }
}

impl<C: ConsumerContext> std::ops::Deref for ClosingConsumer<C> {
    type Target = Arc<BaseConsumer<C>>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl<C: ConsumerContext> Drop for ClosingConsumer<C> {
    fn drop(&mut self) {
        let (consumer, (closed, is_closed)) = (self.0.take(), crossbeam_channel::bounded::<()>(0));
        thread::spawn(move || {
            // The consumer closes on the thread that drops the last reference, so wait until this reference is the
            // last.
            while consumer.as_ref().is_some_and(|consumer| Arc::strong_count(consumer) > 1) {
                thread::sleep(Duration::from_millis(5));
            }
            consumer.into_iter().for_each(close);
            drop(closed);
        });
        is_closed.recv_timeout(CLOSE_DEADLINE).ok();
    }
}

/// Closes a consumer quickly. rdkafka's own drop checks for the end only every 100 ms, and each start and stop closes
/// several consumers.
fn close<C: ConsumerContext>(consumer: Arc<BaseConsumer<C>>) {
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(1));
        }
    }
}

//! A topic that belongs to one test. The test writes numbered lines to it, and watches how far a group has read.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::Kafka;
use crate::support::lines::line;
use crate::support::wait::{deadline, wait_for, wait_until};

/// The timeout of one attempt at a call that is retried.
const ATTEMPT: Duration = Duration::from_secs(5);

pub type Record<'a> = BaseRecord<'a, [u8], [u8]>;

#[derive(Clone)]
pub struct Topic {
    pub name: String,
    /// The consumer group of the jobs that read this topic.
    pub group: String,
    pub partitions: i32,
    pub(super) client: ClientConfig,
    producer: Arc<ThreadedProducer<Deliveries>>,
    next: Arc<AtomicU64>,
}

impl Kafka {
    /// Creates a topic with a name and a consumer group that no other test uses.
    pub fn topic(&self, partitions: i32) -> Topic {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        self.topic_with(&format!("topic{}", COUNT.fetch_add(1, Ordering::Relaxed)), partitions, &[])
    }

    pub fn topic_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        Topic::create(self.client(), name, partitions, settings)
    }
}

impl Topic {
    fn create(mut client: ClientConfig, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        client.remove("isolation.level");
        let new = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let new = settings.iter().fold(new, |new, (key, value)| new.set(key, value));
        let admin: AdminClient<DefaultClientContext> = client.create().unwrap();
        block_on(admin.create_topics([&new], &admin_options())).unwrap().remove(0).unwrap();
        let (name, group) = (name.to_owned(), format!("readers-of-{name}"));
        let producer = producer(&client, &[]);
        client.set("isolation.level", "read_uncommitted");
        let topic = Topic { name, group, partitions, client, producer, next: Arc::default() };
        // Wait for the partitions' leaders, which are elected a moment after the topic is created.
        topic.ends();
        topic
    }

    /// Returns a handle that writes to this topic through a producer with these settings. Both handles share one
    /// numbering of lines.
    pub fn through(&self, settings: &[(&str, &str)]) -> Self {
        let mut client = self.client.clone();
        client.remove("isolation.level");
        Self { producer: producer(&client, settings), ..self.clone() }
    }

    /// Makes this topic share the line numbering of `other`, so that one table can hold the lines of both topics.
    pub fn numbered_with(self, other: &Topic) -> Self {
        Self { next: other.next.clone(), ..self }
    }

    /// Adds partitions until the topic has this many.
    pub fn grown_to(self, partitions: i32) -> Self {
        let admin: AdminClient<DefaultClientContext> = self.client.create().unwrap();
        let new = NewPartitions::new(&self.name, partitions as usize);
        block_on(admin.create_partitions([&new], &admin_options())).unwrap().remove(0).unwrap();
        wait_until("the new partitions", || {
            let metadata = admin.inner().fetch_metadata(Some(&self.name), ATTEMPT);
            metadata.is_ok_and(|metadata| metadata.topics()[0].partitions().len() == partitions as usize)
        });
        Self { partitions, ..self.through(&[]) }
    }

    pub fn delete(&self) {
        let admin: AdminClient<DefaultClientContext> = self.client.create().unwrap();
        block_on(admin.delete_topics(&[&self.name], &admin_options())).unwrap().remove(0).unwrap();
    }

    /// Deletes the topic, and creates an empty topic of the same name. The numbering of lines continues.
    pub fn made_again(self) -> Self {
        self.delete();
        Self::create(self.client.clone(), &self.name, self.partitions, &[]).numbered_with(&self)
    }

    /// Returns a handle that writes to this topic through a transactional producer, ready to begin a transaction.
    pub fn in_transactions(&self) -> Self {
        let topic = self.through(&[("transactional.id", &self.name), ("transaction.timeout.ms", "600000")]);
        topic.producer.init_transactions(deadline()).unwrap();
        topic
    }

    /// Deletes the group's offsets, as the broker does a week after the group's last member has left.
    pub fn forget_group(&self) {
        let admin: AdminClient<DefaultClientContext> = self.client.create().unwrap();
        block_on(admin.delete_groups(&[&self.group], &admin_options())).unwrap().remove(0).unwrap();
    }

    /// Changes the consumer group that jobs use to read this topic.
    pub fn read_by(self, group: &str) -> Self {
        Self { group: group.to_owned(), ..self }
    }

    pub fn producer(&self) -> &impl Producer<Deliveries> {
        &*self.producer
    }

    /// Writes the next `count` numbered lines, to each partition in turn. Returns the numbers of all lines so far.
    pub fn add(&self, count: u64) -> Range<u64> {
        self.enqueue_lines(count);
        self.flush()
    }

    /// Starts a thread that adds a few hundred lines a second, even while the broker is down.
    pub fn keep_adding(&self) -> Flood {
        let (topic, is_over) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let is_told_to_stop = is_over.clone();
        let thread = thread::spawn(move || {
            while !is_told_to_stop.load(Ordering::Relaxed) {
                topic.enqueue_lines(7);
                thread::sleep(Duration::from_millis(20));
            }
        });
        Flood { topic: self.clone(), is_over, thread: Some(thread) }
    }

    pub fn record(&self, partition: i32) -> Record<'_> {
        BaseRecord::to(&self.name).partition(partition)
    }

    /// Queues a record in the producer. Call [`Self::flush`] to be sure that the record has arrived.
    pub fn enqueue(&self, mut record: Record) {
        while let Err((error, refused)) = self.producer.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull), "{error}");
            record = refused;
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until the broker has acknowledged the records queued so far. Returns the numbers of all lines so far.
    pub fn flush(&self) -> Range<u64> {
        // While `keep_adding` runs, a slow broker may always have a record in flight, so count delivery reports too.
        let reported = || self.producer.context().reported.load(Ordering::SeqCst);
        let enough = self.producer.in_flight_count() as u64 + reported();
        wait_until("the broker to take the records", || self.producer.in_flight_count() == 0 || reported() >= enough);
        assert_eq!(*self.producer.context().failure.lock().unwrap(), None);
        0..self.next.load(Ordering::Relaxed)
    }

    /// For each partition, the offset that its next record will have.
    pub fn ends(&self) -> Vec<i64> {
        let end = |partition| self.producer.client().fetch_watermarks(&self.name, partition, ATTEMPT).ok();
        (0..self.partitions).map(|partition| wait_for("a partition's end", || end(partition)).1).collect()
    }

    /// Returns a client that reads the group's offsets without joining the group.
    pub fn observer(&self) -> Observer {
        Observer { consumer: self.client.clone().set("group.id", &self.group).create().unwrap(), topic: self.clone() }
    }

    /// Removes a partition's oldest records, as retention does.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        let admin: AdminClient<DefaultClientContext> = self.client.create().unwrap();
        block_on(admin.delete_records(&list, &admin_options())).unwrap().elements()[0].error().unwrap();
    }

    fn enqueue_lines(&self, count: u64) {
        let first = self.next.fetch_add(count, Ordering::Relaxed);
        for number in first..first + count {
            self.enqueue(self.record((number % self.partitions as u64) as i32).payload(&line(number).body));
        }
    }
}

/// The background writer that [`Topic::keep_adding`] starts.
pub struct Flood {
    topic: Topic,
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Flood {
    /// Stops writing, and returns the numbers of all lines in the topic.
    pub fn stop(mut self) -> Range<u64> {
        self.is_over.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
        self.topic.flush()
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

/// A consumer group as a lag monitor sees it.
pub struct Observer {
    consumer: BaseConsumer,
    topic: Topic,
}

impl Observer {
    /// For each partition, the committed offset and its metadata.
    pub fn commits(&self) -> Vec<Option<(i64, String)>> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.topic.name, 0, self.topic.partitions - 1);
        let list = wait_for("the group's offsets", || {
            let list = self.consumer.committed_offsets(list.clone(), ATTEMPT).ok()?;
            list.elements().iter().all(|element| element.error().is_ok()).then_some(list)
        });
        let commit = |partition| {
            let element = list.find_partition(&self.topic.name, partition).unwrap();
            let Offset::Offset(offset) = element.offset() else { return None };
            Some((offset, element.metadata().to_owned()))
        };
        (0..self.topic.partitions).map(commit).collect()
    }

    /// The committed offset of each partition, or 0 for a partition that has none.
    pub fn offsets(&self) -> Vec<i64> {
        self.commits().into_iter().map(|commit| commit.map_or(0, |(offset, _)| offset)).collect()
    }

    pub fn has_reached(&self, ends: &[i64]) -> bool {
        self.offsets().iter().zip(ends).all(|(offset, end)| offset >= end)
    }

    /// Sets the group's offsets, as Kafka's own tools do. The broker allows this only while the group has no members.
    pub fn commit(&self, offsets: &[i64]) {
        let mut list = TopicPartitionList::new();
        for (partition, &offset) in (0..).zip(offsets) {
            list.add_partition_offset(&self.topic.name, partition, Offset::Offset(offset)).unwrap();
        }
        wait_until("the group to take a commit", || self.consumer.commit(&list, CommitMode::Sync).is_ok());
    }
}

/// Counts a producer's delivery reports, and keeps the latest failure.
#[derive(Default)]
pub struct Deliveries {
    reported: AtomicU64,
    failure: Mutex<Option<KafkaError>>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            *self.failure.lock().unwrap() = Some(error.clone());
        }
        self.reported.fetch_add(1, Ordering::SeqCst);
    }
}

/// The producer is idempotent and retries for ever, so the topic holds each record once whatever happens to the broker.
fn producer(client: &ClientConfig, settings: &[(&str, &str)]) -> Arc<ThreadedProducer<Deliveries>> {
    let mut config = client.clone();
    config.set("enable.idempotence", "true").set("message.timeout.ms", "0");
    // Otherwise the producer could recreate a topic that a test has just deleted.
    config.set("allow.auto.create.topics", "false");
    config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
    Arc::new(config.create_with_context(Deliveries::default()).unwrap())
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(deadline())).operation_timeout(Some(deadline()))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

//! Which records are read, and the events that they become.

use std::fs;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::{plain_job, topic_and_job};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::line;
use crate::support::network::ClosedPort;
use crate::support::store::Store;
use crate::support::wait::{wait_for, wait_until};

const TIME: i64 = 1_595_312_507_640;

fn sampled_events(job: &Job) -> Vec<Value> {
    let tried = job.run(&["try", "--json", "--live", "10"]).expect_code(0);
    tried.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["events"][0].clone()).collect()
}

#[test]
#[ignore = "needs Java"]
fn every_compression_is_read() {
    let (topic, job) = topic_and_job(2, Store::Local);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        topic.through(&[("compression.type", codec)]).add(500);
    }
    job.drain();
    job.table.assert_exactly_once(0..2500);
}

#[test]
#[ignore = "needs Java"]
fn a_backlog_of_more_days_than_open_files_is_delivered_once() {
    let (topic, mut job) = topic_and_job(2, Store::Local);
    job.config.sink("maxOpenFiles", 1);
    let written = topic.add(20_000);
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn a_list_reads_each_of_its_topics() {
    let (one, mut job) = topic_and_job(2, Store::Local);
    let other = Kafka::shared().topic(3).numbered_with(&one);
    job.config.source("kafka.topics", format!("{} , {}", one.name, other.name));
    one.add(500);
    let written = other.add(500);
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn a_pattern_matches_whole_names_and_finds_new_topics() {
    let kafka = Kafka::shared();
    let first = kafka.topic_with("clicks-1", 2, &[]);
    for name in ["clicks-1-copy", "old-clicks-1"] {
        kafka.topic_with(name, 1, &[]).add(10);
    }
    let mut job = Job::reading(&first, Store::Local);
    job.config.source("kafka.topics", "old-clicks-1").source("kafka.topics.regex", r"clicks-\\d+");
    // A topic that appears later is read from its start, despite this setting.
    job.consumer("auto.offset.reset", "latest");
    let mut agent = job.join();
    first.add(500);

    let later = kafka.topic_with("clicks-22", 2, &[]).numbered_with(&first).read_by(&first.group);
    let written = later.add(500);
    first.wait_until_read(&mut agent);
    later.wait_until_read(&mut agent);
    agent.stop();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn the_keys_of_flume_1_6_work() {
    let (topic, mut job) = topic_and_job(2, Store::Local);
    job.config.remove("sources.r1.kafka.bootstrap").remove("sources.r1.kafka.topics");
    job.config.remove("sources.r1.kafka.consumer.group.id").source("groupId", &topic.group);
    job.config.source("topic", &topic.name);
    let zookeeper = ClosedPort::new();
    job.config.source("zookeeperConnect", zookeeper.address()).source("migrateZookeeperOffsets", false);
    job.config.source("brokerList", Kafka::shared().address());
    let written = topic.add(500);
    job.drain();
    job.table.assert_exactly_once(written);
    assert_eq!(topic.observer().offsets(), topic.ends());
}

#[test]
#[ignore = "needs Java"]
fn events_have_flumes_headers() {
    let topic = Kafka::shared().topic(2);
    let mut job = plain_job(&topic);
    job.config.source("header.trace", "X-Trace").source("topicHeader", "from");
    let headers = [("X-Trace", "first"), ("Unmapped", "dropped"), ("X-Trace", "last")];
    let headers =
        headers.iter().fold(OwnedHeaders::new(), |all, &(key, it)| all.insert(Header { key, value: Some(it) }));
    topic.enqueue(topic.record(1).payload(b"bare").timestamp(TIME));
    topic.enqueue(topic.record(1).payload(b"full").timestamp(TIME + 1).key("键".as_bytes()).headers(headers));
    topic.flush();

    let [bare, full] = sampled_events(&job).try_into().unwrap();
    let from = &topic.name;
    assert_eq!(bare["headers"], json!({"timestamp": "1595312507640", "from": from, "partition": "1", "offset": "0"}));
    assert_eq!(
        full["headers"],
        json!({"timestamp": "1595312507641", "from": from, "partition": "1", "offset": "1", "key": "键", "trace": "last"})
    );

    job.partition_by("%{from}/%{partition}/%Y-%m-%d/k%{key}");
    job.drain();
    let folders: Vec<_> = job.table.partitions().into_keys().collect();
    assert_eq!(folders, [format!("{from}/1/2020-07-21/k"), format!("{from}/1/2020-07-21/k键")]);
}

#[test]
#[ignore = "needs Java"]
fn flume_events_bring_their_headers_and_other_bytes_become_dead_letters() {
    let topic = Kafka::shared().topic(1);
    let mut job = plain_job(&topic);
    job.config.source("useFlumeEventFormat", true).source("setTopicHeader", false);
    topic.enqueue(topic.record(0).payload(b"\x04\x02a\x02b\x12timestamp\x027\x00\x04hi").timestamp(TIME));
    topic.flush();
    let [event] = sampled_events(&job).try_into().unwrap();
    assert_eq!(event["headers"], json!({"a": "b", "timestamp": "7", "partition": "0", "offset": "0"}));

    topic.enqueue(topic.record(0).payload(b"not Avro"));
    topic.enqueue(topic.record(0).payload(b"\x00\x0aafter"));
    topic.flush();
    assert_eq!(job.drain()["rejected"], 1);
    assert_eq!(job.table.events(), ["hi", "after"]);

    let home = fs::read_dir(job.table.path("_weir")).unwrap().map(|entry| entry.unwrap().path().join(".dead-letters"));
    let files = home.flat_map(|folder| fs::read_dir(folder).into_iter().flatten()).map(|entry| entry.unwrap().path());
    let letters: String = files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_eq!(letters.lines().count(), 1);
    assert_mentions(&letters, &["not Avro", &format!("{}-0", topic.name)]);
}

#[test]
#[ignore = "needs Java"]
fn a_null_value_is_an_empty_event() {
    let topic = Kafka::shared().topic(1);
    let job = plain_job(&topic);
    for value in [Some(&b"before"[..]), None, Some(b""), Some(b"after"), None] {
        let mut record = topic.record(0);
        record.payload = value;
        topic.enqueue(record);
    }
    topic.flush();
    job.drain();
    assert_eq!(job.table.events(), ["before", "", "", "after", ""]);
}

#[test]
#[ignore = "needs Java"]
fn a_record_larger_than_a_fetch_is_delivered() {
    let topic = Kafka::shared().topic_with("large", 1, &[("max.message.bytes", "20000000")]);
    let (job, large) = (plain_job(&topic), "x".repeat(12 << 20));
    let topic = topic.through(&[("message.max.bytes", "20000000")]);
    for value in ["before", &large, "after"] {
        topic.enqueue(topic.record(0).payload(value.as_bytes()));
    }
    topic.flush();
    job.drain();
    assert_eq!(job.table.events().iter().map(String::len).collect::<Vec<_>>(), [6, large.len(), 5]);
}

#[test]
#[ignore = "needs Java"]
fn the_gaps_that_compaction_leaves_are_no_loss() {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1000"), ("min.cleanable.dirty.ratio", "0")];
    let topic = Kafka::shared().topic_with("compacted", 1, &settings);
    let job = Job::reading(&topic, Store::Local);
    for number in 0..=200_u64 {
        // The last record is so much later that it starts a new segment, which lets the broker compact the others.
        let record = || topic.record(0).timestamp(TIME + i64::from(number == 200) * 60_000);
        if number < 200 {
            topic.enqueue(record().key(&number.to_be_bytes()).payload(b"superseded"));
        } else {
            topic.flush();
        }
        topic.enqueue(record().key(&number.to_be_bytes()).payload(&line(number).body));
    }
    topic.flush();
    wait_until("compaction", || first_offset(&topic) > 0);

    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_eq!(exit.logged_at("ERROR"), [""; 0]);
    job.assert_exact_and_verified(0..201);
}

fn first_offset(topic: &Topic) -> i64 {
    let reader: BaseConsumer = Kafka::shared().client().set("group.id", "never-joined").create().unwrap();
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(&topic.name, 0, Offset::Beginning).unwrap();
    reader.assign(&start).unwrap();
    wait_for("a record", || Some(reader.poll(Duration::from_millis(100))?.ok()?.offset()))
}

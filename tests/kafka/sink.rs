//! The Kafka sink, and flows that read Kafka and write no files.

use std::fs;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::Value;

use super::plain_job;
use crate::file_channel::without;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::contents::Stored;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::{joined, number_of, numbered};
use crate::support::network::ClosedPort;
use crate::support::network::free_port;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::deadline;

fn tail_into(topic: &Topic) -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.kafka_sink("k1", "c1", topic);
    job
}

fn topic_to_topic() -> (Topic, Topic, Job) {
    let (from, to) = (Kafka::shared().topic(2), Kafka::shared().topic(2));
    let mut job = plain_job(&from);
    job.config.kafka_sink("k1", "c1", &to);
    (from, to, job)
}

fn drain_on_a_new_host(job: &Job) -> Value {
    Process::spawn(job.on_a_new_host().args(["--drain", "--json"])).wait().expect_code(0).json()
}

#[test]
#[ignore = "needs Java"]
fn a_record_that_is_too_large_is_a_dead_letter_and_its_neighbours_are_delivered_in_order() {
    let topic = Kafka::shared().topic_with("small-records", 1, &[("max.message.bytes", "2000")]);
    let job = tail_into(&topic);
    let lines =
        Vec::from_iter((0..200).map(|number| format!("line {number:03} of a batch that is too large as a whole")));
    // One record is too large for the broker, and the other for the client.
    let large = ["x".repeat(3000), "y".repeat(2 << 20)];
    job.log("a.log").append(joined(lines[..70].iter().chain(&large[..1]).chain(&lines[70..]).chain(&large[1..])));

    let counts = job.drain();

    assert_eq!((&counts["written"], &counts["rejected"]), (&200.into(), &2.into()));
    assert_eq!(Vec::from_iter(topic.contents().into_iter().map(|it| String::from_utf8(it.value).unwrap())), lines);
    for letter in job.dead_letters() {
        assert_mentions(letter["reason"].as_str().unwrap(), &["small-records", "max.message.bytes"]);
    }
}

#[test]
#[ignore = "needs Java"]
fn headers_choose_the_topic_and_partition_and_an_impossible_choice_is_a_dead_letter() {
    let ((from, to, mut job), other) = (topic_to_topic(), Kafka::shared().topic(2));
    job.config.source("header.to", "to").source("header.part", "part").remove("sinks.k1.allowTopicOverride");
    for (key, value) in [("topicHeader", "to"), ("partitionIdHeader", "part"), ("defaultPartitionId", "1")] {
        job.config.set(&format!("sinks.k1.{key}"), value);
    }
    let choices = [
        ("none", ""),
        ("part", "0"),
        ("to", &other.name),
        ("part", "9"),
        ("part", "one"),
        ("to", "a b"),
        ("to", "__consumer_offsets"),
    ];
    for (key, value) in choices {
        let headers = OwnedHeaders::new().insert(Header { key, value: Some(value) });
        from.enqueue(from.record(0).payload(key.as_bytes()).headers(headers));
    }
    from.flush();

    assert_eq!(job.drain()["rejected"], 4);

    let found = |topic: &Topic| {
        let mut found = Vec::from_iter(topic.contents().into_iter().map(|it| (it.partition, it.value)));
        found.sort();
        found
    };
    assert_eq!(found(&to), [(0, b"part".to_vec()), (1, b"none".to_vec())]);
    assert_eq!(found(&other), [(1, b"to".to_vec())]);
    let listed = job.run(&["dead-letters", "list", "--state-dir", "state"]).expect_code(0).stdout;
    assert_mentions(&listed, &["partition 9", "not a partition's number", "\"a b\"", "__consumer_offsets"]);
}

#[test]
#[ignore = "needs Java"]
fn a_fault_of_the_configuration_holds_events_back_until_it_is_put_right() {
    let topic = Kafka::shared().topic(1);
    let mut job = tail_into(&topic);
    job.config.set("sinks.k1.defaultPartitionId", 1);
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    agent.wait_for_log("cannot write to partition 1");
    assert_eq!(job.position(&job.log("a.log")).unwrap_or(0), 0);

    let topic = topic.grown_to(2);
    agent.wait_until("the events", || topic.size() == 100);
    agent.stop();
    assert_eq!((topic.assert_at_least_once(0..100), job.dead_letters().len()), (0, 0));
}

#[test]
#[ignore = "needs Java"]
fn a_crash_before_the_offsets_are_committed_loses_nothing_even_for_a_new_group() {
    let (from, to, mut job) = topic_to_topic();
    job.consumer("auto.offset.reset", "latest");
    let mut agent = job.spawn_failing("before-kafka-commit=return");
    agent.wait_for_log("assigned ");
    let written = from.add(1000);
    assert!(agent.wait().was_aborted());
    assert_eq!(from.observer().commits().iter().flatten().map(|commit| commit.0).collect::<Vec<_>>(), [0, 0]);

    assert_eq!(drain_on_a_new_host(&job)["written"], 1000);
    assert!(to.assert_at_least_once(written) > 0);
}

#[test]
#[ignore = "needs Java"]
fn hosts_that_share_no_ledger_go_by_the_groups_offsets_alone() {
    let (from, to, job) = topic_to_topic();
    from.add(100);
    assert_eq!(job.drain()["written"], 100);
    from.add(200);
    assert_eq!(drain_on_a_new_host(&job)["written"], 200);
    let shown = job.run(&["offsets", "show", "--json", "--state-dir", "state"]).expect_code(0).json();
    assert_eq!((&shown["partitions"][0]["position"], &shown["partitions"][0]["lag"]), (&150.into(), &0.into()));

    // The first host comes back, and a second host joins it while records keep coming.
    let flood = from.keep_adding();
    let mut first = job.start();
    first.wait_for_assignment(1);
    let mut second = job.join();
    first.wait_for_assignment(2);
    let written = flood.stop();
    from.wait_until_read(&mut second);
    first.stop();
    second.stop();
    to.assert_at_least_once(written.clone());
    let early = |record: &Stored| number_of(&record.value) < Some(300);
    assert_eq!(to.contents().into_iter().filter(early).count(), 300);

    job.run(&["offsets", "reset", "--to", "earliest"]).expect_code(0);
    assert_eq!(job.drain()["written"], written.end);
}

#[test]
#[ignore = "needs Java"]
fn a_sources_topic_header_never_sends_events_back_whatever_lies_between() {
    let kafka = Kafka::shared();
    for channel in ["memory", "file", "kafka"] {
        let (from, to) = (kafka.topic(2), kafka.topic(2));
        let mut job = Job::on_defaults(&from, Store::Local);
        // The sink knows the same broker by another name.
        let alias = kafka.address().replace("127.0.0.1", "localhost");
        job.config
            .kafka_sink("k1", "c1", &to)
            .set("sinks.k1.kafka.bootstrap.servers", alias)
            .remove("sinks.k1.allowTopicOverride");
        let data = job.path("channel");
        match channel {
            "file" => job
                .config
                .set("channels.c1.type", "file")
                .set("channels.c1.dataDirs", data.display())
                .set("channels.c1.spool", "always"),
            "kafka" => job.config.kafka_channel("c1", &kafka.topic(2)),
            _ => &mut job.config,
        };
        job.drain();
        let written = from.add(200);
        if channel == "kafka" {
            // Run each end of the channel as a separate agent, which knows nothing of the other end.
            without(&mut job, "sinks", Job::drain);
            job.config.remove("sources");
        }
        job.drain();
        assert_eq!((from.size(), to.size()), (200, 200), "{channel}");
        to.assert_at_least_once(written);
    }
}

#[test]
#[ignore = "needs Java"]
fn a_sources_topic_header_sends_no_event_back_from_the_far_end_of_an_avro_hop() {
    let (from, to, port) = (Kafka::shared().topic(1), Kafka::shared().topic(1), free_port());
    let (mut near, mut far) = (Job::on_defaults(&from, Store::Local), Job::unchanged(Store::Local));
    near.config.remove("sinks.k1.hdfs.").set("sinks.k1.type", "avro");
    near.config.set("sinks.k1.hostname", "127.0.0.1").set("sinks.k1.port", port);
    far.config.remove("sources.r1.").source("channels", "c1").source("type", "avro");
    far.config.source("bind", "127.0.0.1").source("port", port);
    far.config.kafka_sink("k1", "c1", &to).remove("sinks.k1.allowTopicOverride");
    let agent = far.start();
    near.drain();
    from.add(200);
    near.drain();
    agent.stop();
    far.drain();
    assert_eq!((from.size(), to.size()), (200, 200));
}

#[test]
#[ignore = "needs Java"]
fn a_topics_name_carries_over_to_another_cluster_which_need_not_offer_idempotence() {
    let (from, other) = (Kafka::shared().topic(1), MockCluster::new(1).unwrap());
    other.create_topic(&from.name, 1, 1).unwrap();
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
    other.request_errors(RDKafkaApiKey::InitProducerId, &[refusal; 100]);
    let mut job = Job::on_defaults(&from, Store::Local);
    job.config.kafka_sink("k1", "c1", &from).remove("sinks.k1.kafka.topic").remove("sinks.k1.allowTopicOverride");
    job.config.set("sinks.k1.kafka.bootstrap.servers", other.bootstrap_servers());
    job.drain();
    from.add(200);

    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_mentions(&exit.log, &["offers no idempotence"]);
    assert_eq!(exit.logged_at("ERROR"), [""; 0]);
    let onlooker: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", other.bootstrap_servers()).create().unwrap();
    assert_eq!(onlooker.fetch_watermarks(&from.name, 0, deadline()).unwrap(), (0, 200));
}

#[test]
fn check_warns_of_events_that_would_go_back_to_their_topic() {
    let (job, broker) = (Job::plain(Store::Local), ClosedPort::new());
    let check = |more: &str| {
        let text = format!(
            "a1.sources = r1\na1.channels = c1\na1.sinks = k1\na1.channels.c1.type = memory
             a1.sources.r1.type = org.apache.flume.source.kafka.KafkaSource
             a1.sources.r1.kafka.bootstrap.servers = {0}\na1.sources.r1.kafka.topics = raw\na1.sources.r1.channels = c1
             a1.sinks.k1.type = org.apache.flume.sink.kafka.KafkaSink\na1.sinks.k1.channel = c1
             a1.sinks.k1.brokerList = {0}\na1.sinks.k1.topic = clean\na1.sinks.k1.requiredAcks = -1\n{more}",
            broker.address()
        );
        fs::write(job.path("loop.conf"), text).unwrap();
        Process::spawn(job.weir().args(["check", "-f", "loop.conf"])).wait().expect_code(0).stdout
    };
    assert!(!check("").contains("warning"), "{}", check(""));
    assert_mentions(&check("a1.sinks.k1.topic = raw"), &["r1 reads raw", "without end", "at least once"]);
    assert_mentions(&check("a1.sinks.k1.brokerList = 127.0.0.1:9"), &["another cluster", "allowTopicOverride = false"]);
}

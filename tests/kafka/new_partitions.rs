//! Partitions and topics that are new to a group, and groups that are new to Kafka.

use super::assert_gaps;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::network::ClosedPort;
use crate::support::store::Store;

#[test]
#[ignore = "needs Java"]
fn added_partitions_are_read_from_their_start_whether_or_not_the_agent_runs() {
    let topic = Kafka::shared().topic(1);
    let (job, skipped) = (Job::on_defaults(&topic, Store::Local), topic.add(100));
    // The Kafka client's own metadata refresh would come after the test's deadline, so Weir must find the partitions
    // itself.
    let mut agent = job.join();
    let topic = topic.grown_to(3);
    topic.add(300);
    topic.wait_until_read(&mut agent);
    agent.stop();

    let written = topic.grown_to(5).add(300);
    job.drain();
    job.assert_exact_and_verified(skipped.end..written.end);
}

#[test]
#[ignore = "needs Java"]
fn topics_that_come_to_match_while_the_agent_is_down_are_read_from_their_start() {
    let (kafka, other) = (Kafka::shared(), Kafka::shared().topic(1));
    let mut job = Job::on_defaults(&other, Store::Local);
    job.config.remove("sources.r1.kafka.topics").source("kafka.topics.regex", "orders-.*");
    // After this run the group is no longer new, although it had nothing to read.
    job.drain();
    for name in ["orders-1", "orders-2"] {
        kafka.topic_with(name, 2, &[]).numbered_with(&other).add(200);
        job.drain();
    }
    job.assert_exact_and_verified(0..400);
}

#[test]
#[ignore = "needs Java"]
fn a_new_group_starts_where_the_topic_ended_at_its_first_start_however_that_went() {
    let (topic, nowhere) = (Kafka::shared().topic(2), ClosedPort::new());
    let (mut job, skipped) = (Job::on_defaults(&topic, Store::Local), topic.add(100));
    job.config.source("ledger.dir", format!("hdfs://{}/ledgers", nowhere.address()));
    let (mut agent, group) = (job.spawn(), topic.observer());
    agent.wait_until("the group to be known to Kafka", || group.offsets() == [50, 50]);
    agent.kill();
    topic.add(100);

    job.config.remove("sources.r1.ledger.dir");
    assert!(job.spawn_failing("commit-before-head=return").wait().was_aborted());
    let written = topic.add(100);
    job.drain();
    job.assert_exact_and_verified(skipped.end..written.end);
}

#[test]
#[ignore = "needs Java"]
fn a_group_that_kafka_has_forgotten_goes_on_where_it_was() {
    let (topic, copy) = (Kafka::shared().topic(2), Kafka::shared().topic(1));
    let mut relayed = topic.clone().read_by(&copy.group);
    let (to_files, mut to_kafka) = (Job::on_defaults(&topic, Store::Local), Job::on_defaults(&relayed, Store::Local));
    to_kafka.config.kafka_sink("k1", "c1", &copy);
    let drain = || [&to_files, &to_kafka].map(Job::drain);
    let skipped = topic.add(100);
    drain();
    topic.add(100);
    drain();

    [&topic, &relayed].into_iter().for_each(Topic::forget_group);
    relayed = relayed.grown_to(3);
    let written = relayed.add(300);
    drain();
    to_files.assert_exact_and_verified(skipped.end..written.end);
    assert_eq!(copy.assert_at_least_once(skipped.end..written.end), 0);
}

#[test]
#[ignore = "needs Java"]
fn what_retention_took_is_a_gap_in_an_added_partition_and_not_in_a_newly_listed_topic() {
    let topic = Kafka::shared().topic(1);
    let old = Kafka::shared().topic(1).numbered_with(&topic);
    old.add(100);
    old.delete_before(0, 60);
    let mut job = Job::on_defaults(&topic, Store::Local);
    job.drain();
    job.config.source("kafka.topics", format!("{},{}", topic.name, old.name));
    assert_eq!(job.drain()["written"], 40);

    let topic = topic.grown_to(2);
    topic.add(100);
    topic.delete_before(1, 20);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["retention removed 20 records"]);
    assert_gaps(&job, &[("gap", &format!("{}-1", topic.name), 0, Some(20))]);
}

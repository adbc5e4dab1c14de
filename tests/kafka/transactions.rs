//! Topics that are written in transactions.

use rdkafka::producer::Producer;

use super::plain_job;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::{line, with_time};
use crate::support::store::Store;
use crate::support::wait::deadline;

fn begin_doomed(topic: &Topic) {
    topic.producer().begin_transaction().unwrap();
    (0..topic.partitions).for_each(|partition| topic.enqueue(topic.record(partition).payload(b"aborted")));
    topic.flush();
}

#[test]
#[ignore = "needs Java"]
fn only_committed_records_are_read_and_the_rest_leave_neither_lag_nor_gap() {
    let topic = Kafka::shared().topic(2).in_transactions();
    let (job, producer) = (Job::on_defaults(&topic, Store::Local), topic.producer());
    let mut channel = Job::plain(Store::Local);
    channel.config.remove("sources").kafka_channel("c1", &topic).set("channels.c1.parseAsFlumeEvent", false);
    channel.config.set("channels.c1.kafka.consumer.group.id", format!("{}-channel", topic.group));
    job.drain();
    for _ in 0..2 {
        begin_doomed(&topic);
        producer.abort_transaction(deadline()).unwrap();
        producer.begin_transaction().unwrap();
        topic.add(300);
        producer.commit_transaction(deadline()).unwrap();
    }
    // A transaction that stays open must not block a drain.
    begin_doomed(&topic);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["a transaction is open"]);
    job.table.assert_exactly_once(0..600);

    producer.abort_transaction(deadline()).unwrap();
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
    job.assert_exact_and_verified(0..600);
    assert_eq!(channel.drain()["written"], 600);

    let mut as_flume_does = plain_job(&topic);
    as_flume_does.consumer("group.id", &format!("{}-uncommitted", topic.group));
    assert_eq!(as_flume_does.consumer("isolation.level", "read_uncommitted").drain()["written"], 606);
}

#[test]
#[ignore = "needs Java"]
fn a_partition_is_not_complete_while_its_events_wait_behind_an_open_transaction() {
    const DAY: &str = "dt=2020-07-21";
    let (plain, busy) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let (doomed, mut job) = (plain.in_transactions(), Job::on_defaults(&plain, Store::Local));
    job.config.sink("complete.after", "2h").sink("complete.reviseAfter", "1s");
    job.config.source("kafka.topics", format!("{},{}", plain.name, busy.name));
    let marker = || job.table.store.read(&job.table.path(&format!("{DAY}/_SUCCESS")));
    job.drain();
    plain.add(100);
    begin_doomed(&doomed);
    let written = plain.add(100);
    job.drain();
    assert_eq!(marker(), None);

    let mut agent = job.join();
    doomed.producer().abort_transaction(deadline()).unwrap();
    // The log ends in the transaction's marker. The agent must move past that marker although other records keep it
    // busy.
    agent.wait_until("the marker", || {
        busy.enqueue(busy.record(0).payload(&with_time(0, "1500000000000")));
        marker().is_some()
    });
    let marker: serde_json::Value = serde_json::from_slice(&marker().unwrap()).unwrap();
    assert_eq!(marker["revision"], 1);
    assert_eq!(marker["events"], written.filter(|&number| line(number).partition == DAY).count());
}

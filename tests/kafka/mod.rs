//! The Kafka source, sink and channel, against a real broker.

mod backfill;
mod channel;
mod commands;
mod crashes;
mod faults;
mod flume;
mod groups;
mod new_partitions;
mod offsets;
mod records;
mod replaced_logs;
mod security;
mod sink;
mod spooling;
mod stalls;
mod transactions;
mod zookeeper;

use crate::delivery::crashes::CHECKPOINT_STEPS;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::store::Store;

pub fn checkpoint_steps() -> Vec<&'static str> {
    [&CHECKPOINT_STEPS[..], &["before-kafka-commit"]].concat()
}

/// Creates a topic on the shared broker, and a reference job that reads the topic.
fn topic_and_job(partitions: i32, store: Store) -> (Topic, Job) {
    let topic = Kafka::shared().topic(partitions);
    let job = Job::reading(&topic, store);
    (topic, job)
}

/// A job with no guest, which copies the records' values into text files in the table's root.
fn plain_job(topic: &Topic) -> Job {
    let mut job = Job::reading(topic, Store::Local);
    job.config.remove("sources.r1.interceptors").sink("fileType", "DataStream").sink("path", &job.table.root);
    job
}

/// Checks that `weir verify` fails with exactly these gaps and repeats, and then acknowledges them. Each is given as
/// its kind, stream, start and end.
#[track_caller]
fn assert_gaps(job: &Job, expected: &[(&str, &str, u64, Option<u64>)]) {
    let report = job.run(&["verify", "--json"]).expect_code(1).json();
    let gaps = report["gaps"].as_array().unwrap().iter().filter(|gap| gap["isAcknowledged"] == false);
    let mut found = Vec::from_iter(gaps.map(|gap| {
        let text = |field: &str| gap[field].as_str().unwrap();
        (text("kind"), text("stream"), gap["start"].as_u64().unwrap(), gap["end"].as_u64())
    }));
    found.sort();
    assert_eq!(found, expected, "{report}");
    job.run(&["verify", "--acknowledge"]).expect_code(0);
}

/// Makes files small, so that some are always being closed and published, and fences silent agents quickly.
fn roll_and_fence_often(job: &mut Job) {
    job.config.sink("rollSize", 100_000).sink("rollCount", 300).source("ledger.evictAfter", "8s");
}

//! The Kafka source, sink and channel, against a real broker.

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

/// A new topic on the shared broker, and the reference job on it.
fn topic_and_job(partitions: i32, store: Store) -> (Topic, Job) {
    let topic = Kafka::shared().topic(partitions);
    let job = Job::reading(&topic, store);
    (topic, job)
}

/// Copies values into text files in the table's root, with no guest.
fn plain_job(topic: &Topic) -> Job {
    let mut job = Job::reading(topic, Store::Local);
    job.config.remove("sources.r1.interceptors").sink("fileType", "DataStream").sink("path", &job.table.root);
    job
}

/// Expects `weir verify` to fail for just these gaps and repeats, each with its stream, start and end, and acknowledges them.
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

/// Small files, so that some are always being closed and published, and little patience with silent agents.
fn roll_and_evict_often(job: &mut Job) {
    job.config.sink("rollSize", 100_000).source("ledger.evictAfter", "8s");
}

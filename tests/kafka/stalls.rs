//! A sink that stalls for longer than the consumer's poll interval, or behind a large backlog.

use super::{plain_job, roll_and_fence_often, topic_and_job};
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::process::Process;
use crate::support::store::Store;

/// Starts an agent in which one checkpoint takes `millis` milliseconds.
fn stalling_agent(job: &Job, after_checkpoints: usize, millis: u64) -> Process {
    let failpoints = format!("checkpoint-after-sync={after_checkpoints}*off->1*sleep({millis})->off");
    Process::spawn(job.on_a_new_host().env("FAILPOINTS", failpoints))
}

#[test]
#[ignore = "needs Java"]
fn a_sink_that_stalls_past_the_poll_interval_loses_and_repeats_nothing() {
    for has_company in [false, true] {
        let (topic, mut job) = topic_and_job(4, Store::hdfs());
        roll_and_fence_often(&mut job);
        job.consumer("max.poll.interval.ms", "3000");
        let (flood, company) = (topic.keep_adding(), has_company.then(|| job.join()));
        let mut agent = stalling_agent(&job, 6, 7000);
        // Cause enough checkpoints to reach the one that stalls.
        agent.wait_for_log("assigned ");
        for _ in 0..10 {
            topic.add(100);
            topic.wait_until_read(&mut agent);
        }
        company.map(Process::stop);
        let written = flood.stop();
        topic.wait_until_read(&mut agent);
        agent.stop();
        job.drain();
        job.table.assert_exactly_once(written);
    }
}

#[test]
#[ignore = "needs Java"]
fn a_backlog_behind_a_stalled_sink_stays_in_kafka() {
    const RECORDS: usize = 150_000;
    const VALUE_BYTES: usize = 2000;
    let topic = Kafka::shared().topic(8).through(&[("compression.type", "lz4")]);
    let job = plain_job(&topic);
    let mut idle = job.join();
    topic.add(8);
    topic.wait_until_read(&mut idle);
    let at_rest = idle.peak_memory().unwrap();
    idle.stop();

    // The values compress about twentyfold, as logs do.
    let (mut value, mut random) = ([b'x'; VALUE_BYTES], fastrand::Rng::with_seed(1));
    for number in 0..RECORDS {
        value[..80].fill_with(|| random.alphanumeric() as u8);
        topic.enqueue(topic.record(number as i32 % 8).payload(&value));
    }
    topic.flush();
    let mut agent = stalling_agent(&job, 1, 4000);
    topic.wait_until_read(&mut agent);

    let growth = agent.peak_memory().unwrap().saturating_sub(at_rest) >> 20;
    println!("a backlog of {} MiB took {growth} MiB", (RECORDS * VALUE_BYTES) >> 20);
    assert!(growth < 75);
    agent.stop();
    assert_eq!(job.table.published().iter().map(|file| job.table.bodies(file).len()).sum::<usize>(), RECORDS + 8);
}

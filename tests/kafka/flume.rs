//! Moves a consumer group between Apache Flume and Weir.

use super::topic_and_job;
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::kafka::Topic;
use crate::support::process::Signal;
use crate::support::store::Store;

/// Flume commits offsets as soon as events are in its channel, so this also waits for Flume's files.
fn run_flume_until_published(job: &Job, topic: &Topic, events: u64) {
    let mut flume = start_flume(job);
    topic.wait_until_read(&mut flume);
    flume.wait_until("Flume to publish everything", || {
        job.table.in_use().is_empty() && job.table.events().len() as u64 >= events
    });
    flume.end_with(Signal::TERM);
}

#[test]
#[ignore = "needs Java"]
fn a_group_moves_from_flume_to_weir_and_back_and_forth_without_a_loss_or_a_repeat() {
    let (topic, mut job) = topic_and_job(4, Store::Local);
    job.config.sink("idleTimeout", 1).set("channels.c1.keep-alive", 0);
    // Flume repeats a batch if its session times out before it commits.
    job.consumer("session.timeout.ms", "60000");
    for has_weir_run in [false, true] {
        let written = topic.add(2000);
        run_flume_until_published(&job, &topic, written.end);
        job.table.assert_exactly_once(written);

        let written = topic.add(2000);
        // Weir records as a gap whatever Flume has read since Weir's last run.
        let drain = job.run(&["run", "--drain", "--json"]).expect_code(has_weir_run.into());
        assert_eq!(drain.json()["read"], 2000);
        job.table.assert_exactly_once(written);
    }
}

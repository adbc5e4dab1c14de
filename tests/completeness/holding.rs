//! A marker is held back while too many events are bad. The agent gives the reason, and the operator can raise the
//! limit or mark the partition by hand.

use std::fs;

use super::{DAY, assert_counts_are_exact, at_noon, marker, through_a_file_channel, wait_for_marker, with_markers};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{joined, with_time};
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

/// Starts an agent on a log in which a fifth of the lines have no time, and waits until the marker is held back.
fn start_held(job: &Job, reason: &str) -> Process {
    job.log("a.log").append([at_noon(0..80), b"no time\n".repeat(20)].concat());
    let mut agent = job.start();
    agent.wait_for_log("is held back");
    agent.wait_until("the status to say why", || job.status().contains(reason));
    assert_mentions(&fs::read_to_string(job.table.path(&format!("{DAY}/_HELD"))).unwrap(), &[reason, "maxBadShare"]);
    assert_eq!(marker(&job.table, DAY), None);
    agent
}

#[test]
fn fallbacks_hold_it_across_a_restart_until_the_share_is_raised() {
    let mut job = with_markers(Job::reference(Store::Local));
    start_held(&job, "20.0% fell back").kill();
    let mut agent = job.start();
    agent.wait_until("the status to say why", || job.status().contains("20.0% fell back"));

    job.config.sink("complete.maxBadShare", "25%");
    job.save();
    agent.signal(Signal::HUP);
    assert_eq!(wait_for_marker(&job, &mut agent, DAY, 1)["events"], 80);
    agent.wait_until("the hold to go", || job.table.store.read(&job.table.path(&format!("{DAY}/_HELD"))).is_none());
    agent.stop();
}

#[test]
fn rejections_before_a_channel_hold_it_until_the_partition_is_marked_by_hand() {
    let mut job = with_markers(Job::reference(Store::Local));
    through_a_file_channel(&mut job);
    job.config.guest("onError", "reject");
    let mut agent = start_held(&job, "20.0% of the events were rejected");

    fs::write(job.table.path(&format!("{DAY}/_SUCCESS")), "").unwrap();
    agent.wait_for_log("is complete");
    assert_counts_are_exact(&job.table, DAY);
    agent.stop();
}

#[test]
fn bad_events_before_the_first_file_of_a_backfill_hold_it_but_not_those_before_the_last_marker() {
    let job = with_markers(Job::reference(Store::Local));
    for lines in [b"no time\n".repeat(200), at_noon(0..5)] {
        job.log("a.log").append(lines);
        job.drain();
    }
    assert_held(&job, DAY, "97.6% fell back");

    fs::write(job.table.path(&format!("{DAY}/_SUCCESS")), "").unwrap();
    job.drain();
    job.log("a.log").append(joined([with_time(5, "1595419200000")]));
    let mut agent = job.start();
    agent.wait_for_log("\"dt=2020-07-22\" is complete: revision 1, events: 1, files: 1");
    agent.stop();
}

#[test]
fn what_was_rejected_before_a_channel_is_counted_once_by_a_later_run() {
    let mut job = with_markers(Job::reference(Store::Local));
    through_a_file_channel(&mut job);
    job.config.guest("onError", "reject");
    job.log("a.log").append([at_noon(0..80), b"no time\n".repeat(20)].concat());
    // The sink cannot create its folder, so the flow after the channel commits nothing.
    let (path, obstacle) = (job.config.get("sinks.k1.hdfs.path").unwrap().to_owned(), job.path("obstacle"));
    fs::write(&obstacle, "").unwrap();
    job.config.sink("path", format!("file://{}/dt=%{{eventDate}}", obstacle.display()));
    let mut agent = job.spawn();
    let length = fs::metadata(job.path("middlelog/a.log")).unwrap().len();
    agent.wait_until("the log to be in the channel", || job.position(&job.log("a.log")) == Some(length));
    agent.kill();

    job.config.sink("path", path);
    for _ in 0..2 {
        job.drain();
        assert_held(&job, DAY, "20.0% of the events were rejected");
    }
}

#[track_caller]
fn assert_held(job: &Job, partition: &str, reason: &str) {
    assert_eq!(marker(&job.table, partition), None);
    assert_mentions(&fs::read_to_string(job.table.path(&format!("{partition}/_HELD"))).unwrap(), &[reason]);
}

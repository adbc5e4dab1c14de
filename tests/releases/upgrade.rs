//! The first release crashes with work in progress, and this build finishes the work. `scripts/test-upgrade` builds the
//! first release.

use std::mem;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use crate::file_channel::{with_channel, without};
use crate::support::assert_mentions;
use crate::support::clients::send;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::numbered;
use crate::support::network::free_port;
use crate::support::store::Store;
use crate::support::wait::wait_until;

/// Runs `act` with the first release as the job's binary. Lines that have no time become dead letters.
fn as_released<T>(job: &mut Job, act: impl FnOnce(&mut Job) -> T) -> T {
    let released = std::env::var_os("WEIR_RELEASED").expect("scripts/test-upgrade runs this test");
    let present = mem::replace(&mut job.binary, released.into());
    job.config.guest("onError", "reject");
    let outcome = act(job);
    job.binary = present;
    outcome
}

/// Crashes the agent while its open files hold bytes beyond the last checkpoint.
fn crash_in_mid_work(job: &Job, checkpoints: usize, mut feed: impl FnMut()) {
    let mut agent = job.spawn_failing(&format!("checkpoint-after-sync={checkpoints}*off->return"));
    agent.wait_for_log(": running");
    wait_until("the crash", || {
        feed();
        thread::sleep(Duration::from_millis(100));
        agent.has_exited()
    });
    assert!(agent.wait().was_aborted());
    assert_ne!(job.table.in_use(), [""; 0]);
}

fn letters(job: &Job) -> usize {
    job.run(&["dead-letters", "list", "--json"]).expect_code(0).stdout.lines().count()
}

#[track_caller]
fn finish(job: &mut Job, lines: Range<u64>) {
    job.drain();
    let waiting = letters(job);
    assert!(waiting > 0);
    assert_eq!(job.table.events().len() + waiting, lines.clone().count());

    job.config.remove("sources.r1.interceptors.i1.onError");
    job.run(&["dead-letters", "replay"]).expect_code(0);
    job.drain();
    job.assert_exact_and_verified(lines);
}

#[test]
#[ignore = "needs the first release"]
fn a_kafka_group_goes_on_and_the_first_release_then_refuses_its_ledger() {
    let topic = Kafka::shared().topic(3);
    let mut job = Job::on_defaults(&topic, Store::hdfs());
    as_released(&mut job, |job| {
        job.drain();
        topic.add(1000);
        job.drain();
        crash_in_mid_work(job, 4, || _ = topic.add(20));
    });
    let written = topic.add(500);
    finish(&mut job, written);
    assert_mentions(&as_released(&mut job, |job| job.run(&["run"])).expect_code(1).log, &["format 5"]);
}

#[test]
#[ignore = "needs the first release"]
fn a_tailed_log_goes_on_behind_a_full_file_channel() {
    let mut job = with_channel(Job::unchanged(Store::hdfs()));
    job.config.set("channels.c1.capacity", 5000);
    let (log, mut written) = (job.log("a.log"), 0);
    let mut append = |count| {
        log.append(numbered(written..written + count));
        written += count;
    };
    as_released(&mut job, |job| {
        crash_in_mid_work(job, 16, || append(5));
        append(20_000);
        without(job, "sinks", |job| {
            let mut agent = job.spawn();
            agent.wait_for_log("is full");
            agent.kill();
        });
    });
    finish(&mut job, 0..written);
}

#[test]
#[ignore = "needs the first release"]
fn what_a_listener_has_acknowledged_into_a_file_channel_is_delivered() {
    let (mut job, port) = (with_channel(Job::unchanged(Store::hdfs())), free_port());
    job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
    job.config.source("type", "netcat").source("bind", "127.0.0.1").source("port", port);
    as_released(&mut job, |job| {
        let mut agent = job.start();
        assert_eq!(send(port, numbered(0..1000)), "OK\n".repeat(1000));
        agent.wait_until("open files", || !job.table.in_use().is_empty());
        assert_eq!(send(port, numbered(1000..2000)), "OK\n".repeat(1000));
        agent.kill();
    });
    finish(&mut job, 0..2000);
}

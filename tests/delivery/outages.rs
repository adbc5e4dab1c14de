//! When a table cannot be reached or written, the agent logs one message, retries, and loses nothing.

use crate::support::assert_mentions;
use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::lines::{joined, numbered, with_time};
use crate::support::log::{Log, Rotation};
use crate::support::network::{ClosedPort, Relay};
use crate::support::process::Signal;
use crate::support::store::Store;

on_each_store!(
    a_forbidden_table_gets_one_message_and_loses_nothing_while_the_log_rotates_three_times,
    a_forbidden_partition_is_named_and_floods_no_other_with_repeats,
    drain_gives_up_on_a_forbidden_table_with_status_1,
    drain_fails_while_a_file_cannot_be_published,
);

/// Writes the lines 100..500, with three rotations between them.
fn rotate_three_times(log: &Log) {
    for start in [100, 200, 300] {
        log.append(numbered(start..start + 100));
        log.rotate(Rotation::Rename);
    }
    log.append(numbered(400..500));
}

fn a_forbidden_table_gets_one_message_and_loses_nothing_while_the_log_rotates_three_times(store: Store) {
    let job = Job::reference(store);
    store.forbid(&job.table.root);
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.spawn();
    agent.wait_for_log("ERROR");

    rotate_three_times(&job.log("a.log"));
    store.allow(&job.table.root);
    job.wait_for_events(&mut agent, 500);
    agent.wait_for_log("working again");

    let exit = agent.stop();
    let [message] = exit.logged_at("ERROR").try_into().unwrap();
    assert_mentions(message, &[&job.table.root]);
    job.table.assert_exactly_once(0..500);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn a_namenode_that_goes_away_gets_one_message_and_nothing_is_lost_while_the_log_rotates_three_times() {
    let hdfs = Hdfs::shared();
    let relay = Relay::to(hdfs.port);
    let mut job = Job::reference(Store::Hdfs(hdfs));
    job.hadoop.insert("fs.defaultFS", format!("hdfs://{}", relay.address));
    job.config.sink("callTimeout", 10_000);
    let log = job.log("a.log");
    log.append(numbered(0..50));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 50);

    relay.cut();
    log.append(numbered(50..100));
    agent.wait_for_log("ERROR");
    rotate_three_times(&log);
    let attempts = relay.turned_away();
    agent.wait_until("more attempts", || relay.turned_away() >= attempts + 3);
    relay.mend();
    job.wait_for_events(&mut agent, 500);
    agent.wait_for_log("working again");

    let exit = agent.stop();
    // The failed write and the failed reconnections may each log one error.
    let messages = exit.logged_at("ERROR");
    assert!(messages.len() <= 2, "{}", exit.log);
    assert_mentions(messages[0], &[&relay.address]);
    job.table.assert_exactly_once(0..500);
    job.verify();
}

#[test]
fn drain_gives_up_on_an_unreachable_hdfs_with_status_1_and_nothing_is_lost() {
    let (mut job, port) = (Job::reference(Store::Local), ClosedPort::new());
    job.config.sink("path", format!("hdfs://{}/table/dt=%{{eventDate}}", port.address()));
    job.log("a.log").append(numbered(0..100));

    let exit = job.run(&["run", "--drain", "--give-up-after", "3s"]).expect_code(1);

    assert_mentions(&exit.log, &[&port.address(), "refused"]);
    assert!(exit.logged_at("ERROR").len() <= 2, "more than the fault and the giving up:\n{}", exit.log);
    job.partition_by("dt=%{eventDate}");
    job.drain();
    job.table.assert_exactly_once(0..100);
    job.verify();
}

#[test]
fn drain_gives_up_on_a_namenode_that_never_answers() {
    let mut job = Job::reference(Store::Local);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    job.config.sink("path", format!("hdfs://{address}/table")).sink("callTimeout", 500);
    job.log("a.log").append(numbered(0..100));
    assert_mentions(&job.run(&["run", "--drain", "--give-up-after", "2s"]).expect_code(1).log, &[&address]);
}

fn drain_gives_up_on_a_forbidden_table_with_status_1(store: Store) {
    let job = Job::reference(store);
    store.forbid(&job.table.root);
    job.log("a.log").append(numbered(0..100));

    let exit = job.run(&["run", "--drain", "--give-up-after", "2s"]).expect_code(1);

    assert_mentions(&exit.log, &[&job.table.root]);
    assert!(exit.logged_at("ERROR").len() <= 2, "more than the fault and the giving up:\n{}", exit.log);
}

#[test]
fn a_stop_or_a_kill_during_an_outage_leaves_no_gap() {
    for signal in [Signal::TERM, Signal::KILL] {
        let job = Job::reference(Store::Local);
        let log = job.log("a.log");
        Store::Local.forbid(&job.table.root);
        log.append(numbered(0..10_000));
        let mut agent = job.spawn();
        agent.wait_for_log("ERROR");
        agent.end_with(signal);
        assert_eq!(job.position(&log).unwrap_or(0), 0);

        Store::Local.allow(&job.table.root);
        job.drain();
        job.table.assert_exactly_once(0..10_000);
        job.verify();
    }
}

/// A job that has written one day, and may not write the next day's folder. Returns that folder too.
fn job_with_a_forbidden_day(store: Store) -> (Job, String) {
    let mut job = Job::reference(store);
    job.config.sink("idleTimeout", 1);
    job.log("a.log").append(joined([with_time(0, "1595312507640")]));
    job.drain();
    let forbidden = job.table.path("dt=2020-07-22");
    store.forbid(&forbidden);
    job.log("a.log").append(joined([with_time(1, "1595312507640"), with_time(2, "1595398907640")]));
    (job, forbidden)
}

#[track_caller]
fn assert_days_hold(job: &Job, counts: [usize; 2]) {
    assert_eq!(job.table.partitions().values().map(Vec::len).collect::<Vec<_>>(), counts);
    job.table.assert_nothing_is_left_over();
}

fn a_forbidden_partition_is_named_and_floods_no_other_with_repeats(store: Store) {
    let (job, forbidden) = job_with_a_forbidden_day(store);
    let allowed = || job.table.published().iter().filter(|file| file.starts_with("dt=2020-07-21/")).count();
    let mut agent = job.spawn();
    agent.wait_for_log("ERROR");
    // The allowed day's events keep flowing during the retries.
    for files in 2..=4 {
        agent.wait_until("the allowed day's file", || allowed() >= files);
        job.log("a.log").append(joined([with_time(files as u64 + 1, "1595312507640")]));
    }

    store.allow(&forbidden);
    job.wait_for_events(&mut agent, 6);

    let exit = agent.stop();
    let [message] = exit.logged_at("ERROR").try_into().unwrap();
    assert_mentions(message, &[&forbidden]);
    assert_days_hold(&job, [5, 1]);
}

fn drain_fails_while_a_file_cannot_be_published(store: Store) {
    let (job, forbidden) = job_with_a_forbidden_day(store);
    assert_mentions(&job.run(&["run", "--drain", "--give-up-after", "2s"]).expect_code(1).log, &[&forbidden]);
    store.allow(&forbidden);
    job.drain();
    assert_days_hold(&job, [2, 1]);
}

#[test]
fn a_stop_fails_while_a_file_cannot_be_published() {
    let (job, forbidden) = job_with_a_forbidden_day(Store::Local);
    let mut agent = job.spawn();
    agent.wait_for_log("ERROR");
    agent.end_with(Signal::TERM).expect_code(1);
    Store::Local.allow(&forbidden);
    job.drain();
    assert_days_hold(&job, [2, 1]);
}

#[test]
fn an_open_file_that_was_moved_away_is_reported() {
    let job = Job::reference(Store::Local);
    job.log("a.log").append(numbered(0..1));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);
    std::fs::rename(job.table.path(&job.table.open()[0]), job.path("archived")).unwrap();
    assert!(agent.stop().log.contains("is not published: something removed or moved it"));
}

#[test]
fn check_finds_a_local_table_that_cannot_be_written() {
    let mut job = Job::plain(Store::Local);
    let folder = job.path("forbidden").display().to_string();
    job.config.sink("path", format!("file://{folder}/table"));
    job.run(&["check", "--connect"]).expect_code(0);
    Store::Local.forbid(&folder);
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).output(), &["cannot write to", &folder]);
}

//! The TAILDIR source: which files it reads, how it splits lines, and how it follows logs through rotation.

mod archives;
mod copies;
mod edits;
mod identity;
mod lines;
mod logrotate;
mod many;
mod multiline;
mod positions;
mod rotation;

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::store::Store;
use crate::support::wait::wait_until;

/// Runs a script in the job's folder.
fn shell(job: &Job, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(job.path("")).status().unwrap().success());
}

#[test]
fn a_line_ends_at_a_line_feed_and_waits_for_it() {
    let mut job = Job::plain(Store::Local);
    job.config.source("byteOffsetHeader", true).set("sinks.k1.serializer", "header_and_text");
    let log = job.log("a.log");
    log.append("a\n\nb\r\nc\rd\ne");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 4);
    agent.wait_until("the position of the unfinished line", || job.position(&log) == Some(10));

    log.append("f\n");
    job.wait_for_events(&mut agent, 5);
    agent.stop();

    let lines = [(0, "a"), (2, ""), (3, "b"), (6, "c\rd"), (10, "ef")];
    assert_eq!(job.table.events(), lines.map(|(offset, body)| format!("{{byteoffset={offset}}} {body}")));
    assert_eq!(job.position(&log), Some(13));
}

#[test]
fn a_pattern_must_match_the_whole_name_of_a_file() {
    let mut job = Job::plain(Store::Local);
    job.follow("[ab].log");
    let second = job.log("c.log.*").path;
    job.config.source("filegroups", "f1 f2").source("filegroups.f2", second.display());
    for name in ["a.log", "a.log.1", "b.log", "c.log.yyyy-MM-01", "xa.log"] {
        job.log(name).append(joined([name]));
    }
    fs::create_dir(job.log("c.log.d").path).unwrap();
    job.log("c.log.d/c.log").append("nested\n");

    job.drain();

    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["a.log", "b.log", "c.log.yyyy-MM-01"]);
}

#[test]
fn hidden_files_and_symbolic_links_are_read() {
    let job = Job::plain(Store::Local);
    job.log(".hidden.log").append("hidden\n");
    fs::write(job.path("elsewhere"), "linked\n").unwrap();
    std::os::unix::fs::symlink(job.path("elsewhere"), job.log("link.log").path).unwrap();
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["hidden", "linked"]);
}

#[test]
fn the_oldest_file_is_read_first() {
    let job = Job::plain(Store::Local);
    for (name, age) in [("a.log", 20), ("b.log", 30), ("c.log", 10)] {
        job.log(name).append(joined([name]));
        job.log(name).open().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    job.drain();
    assert_eq!(job.table.events(), ["b.log", "a.log", "c.log"]);
}

#[test]
fn files_take_turns_of_max_batch_count_batches() {
    let mut job = Job::plain(Store::Local);
    job.config.source("batchSize", 1).source("maxBatchCount", 2);
    job.log("x.log").append("X1\nX2\nX3\nX4\n");
    job.log("x.log").open().set_modified(SystemTime::now() - Duration::from_secs(10)).unwrap();
    job.log("y.log").append("Y1\nY2\nY3\nY4\n");
    job.drain();
    assert_eq!(job.table.events(), ["X1", "X2", "Y1", "Y2", "X3", "X4", "Y3", "Y4"]);
}

#[test]
fn a_long_backlog_in_one_file_does_not_starve_another() {
    let job = Job::plain(Store::Local);
    job.log("busy.log").append(numbered(0..1000).repeat(150));
    job.log("busy.log").open().set_modified(SystemTime::now() - Duration::from_secs(10)).unwrap();
    job.log("quiet.log").append("quiet\n");
    job.drain();
    let events = job.table.events();
    assert_eq!(events.len(), 150_001);
    assert_ne!(events.last().unwrap(), "quiet");
}

#[test]
fn events_carry_their_groups_headers_and_their_files_path() {
    let mut job = Job::plain(Store::Local);
    job.config.source("headers.f1.app.name", "shop").source("fileHeader", true).source("fileHeaderKey", "from");
    job.config.set("sinks.k1.serializer", "header_and_text");
    job.log("a.log").append("x\n");
    job.drain();
    let path = format!("from={}", job.log("a.log").path.display());
    assert_mentions(&job.table.events()[0], &["app.name=shop", &path, "} x"]);
}

#[test]
fn skip_to_end_skips_only_what_unknown_files_hold_at_a_start() {
    let mut job = Job::plain(Store::Local);
    job.config.source("skipToEnd", true);
    job.log("a.log").append("1\n");
    let mut agent = job.start();
    job.log("a.log").append("2\n");
    job.wait_for_events(&mut agent, 1);
    job.log("b.log").append("3\n");
    job.wait_for_events(&mut agent, 2);
    agent.stop();
    assert_eq!(job.table.events(), ["2", "3"]);

    job.log("a.log").append("4\n");
    job.log("c.log").append("5\n");
    job.drain();
    assert_eq!(job.table.events(), ["2", "3", "4"]);
}

#[test]
fn two_logs_that_begin_alike_are_both_delivered() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append(numbered(0..20));
    job.drain();
    job.log("b.log").append(numbered(0..20));
    assert_eq!(job.drain()["written"], 20);
}

#[test]
fn a_deleted_log_is_not_held_open() {
    let mut job = Job::plain(Store::Local);
    job.config.source("idleTimeout", 2000);
    let log = job.log("a.log");
    let mut agent = job.start();
    log.append("1\n");
    job.wait_for_events(&mut agent, 1);
    fs::remove_file(&log.path).unwrap();
    wait_until("the log to be closed", || !agent.open_files().iter().any(|path| path.contains("a.log")));
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
}

//! The control socket, and `weir status`.

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use super::guests::{DROP, digest, on, version, version_that};
use super::*;
use crate::support::assert_mentions;

#[test]
fn the_status_has_the_counts_the_guests_and_no_setting() {
    let guest = version_that("v1", &(on('!', DROP) + "(call $count <<seen>> (i64.const 1))"));
    let mut job = job_with(&guest);
    job.config.guest("salt", "hunter2");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    agent.wait_until("the counts", || status(&job)["flows"][0]["read"] == 100);
    swap(&job, &version_that("bad", guests::TRAP), &[]).expect_code(1);

    let (status, text) = (status(&job), ask(&job, &["status"]).expect_code(0).stdout);
    let flow = &status["flows"][0];
    assert_eq!([&flow["written"], &flow["dropped"], &flow["backlog"]], [90, 10, 0]);
    assert_eq!(flow["counters"], serde_json::json!({ "r1.i1.seen": 100 }), "a trial counts for nothing");
    assert_eq!(flow["guests"][0]["digest"], digest(&guest));
    assert_mentions(&text, &["r1 -> c1 -> k1: running", "100 read, 90 written, 10 dropped", "r1.i1.seen: 100"]);
    assert!(!format!("{status}{text}").contains("hunter2"));
}

#[test]
fn commands_find_one_agent_alone_and_one_of_several_by_its_file_or_folder() {
    let (job, other) = (job_with(&version("v1")), Job::plain(Store::Local));
    assert_mentions(&ask(&job, &["status"]).expect_code(1).log, &["no such agent is running"]);
    let first = job.start();
    // This path is longer than a Unix socket's address can be.
    let deep = other.path(&"deep/".repeat(40)).display().to_string();
    let mut second = Process::spawn(job.weir().args(["run", "--state-dir", &deep, "-f"]).arg(other.save()));
    second.wait_for_log(": running");

    assert_mentions(&ask(&job, &["status"]).expect_code(1).log, &["2 agents are running", "-f ", "--state-dir"]);
    let file_of =
        |args: &[&str]| ask(&job, &[&["status", "--json"], args].concat()).expect_code(0).json()["files"][0].clone();
    assert_eq!(file_of(&["-f", "agent.conf", "-n", "a1"]), job.save().to_str().unwrap());
    assert_eq!(file_of(&["--state-dir", &deep]), other.save().to_str().unwrap());
    first.kill();
    assert_eq!(file_of(&[]), other.save().to_str().unwrap());
    second.stop();
    ask(&job, &["status"]).expect_code(1);
}

#[test]
fn the_socket_is_private_even_in_an_open_folder_and_outlasts_silent_and_garbled_clients() {
    let job = job_with(&version("v1"));
    let agent = job.start();
    for path in ["state/control", "state/control/socket", "state/swaps", "state/modules"] {
        assert_eq!(fs::metadata(job.path(path)).unwrap().mode() & 0o077, 0, "{path}");
    }
    let connect = || UnixStream::connect(job.path("state/control/socket")).unwrap();
    let (_silent, mut garbled, mut answer) = (connect(), connect(), String::new());
    garbled.write_all(b"\xff{\n").unwrap();
    garbled.read_to_string(&mut answer).unwrap();
    assert_mentions(&answer, &["does not know this request"]);
    status(&job);
    agent.stop();
    assert!(!job.path("state/control/socket").exists());
}

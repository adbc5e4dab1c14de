//! The agent's log: its formats, the secrets and forged lines that it keeps out, and its reminders of lasting faults.

use std::fs;

use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

/// The level and the message of each log line. Fails unless every line is JSON.
#[track_caller]
fn entries(exit: &Exit) -> String {
    let entry = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
        chrono::DateTime::parse_from_rfc3339(entry["timestamp"].as_str().unwrap()).unwrap();
        format!("{} {}\n", entry["level"].as_str().unwrap(), entry["message"].as_str().unwrap())
    };
    exit.log.lines().map(entry).collect()
}

#[test]
fn on_request_every_line_is_json_even_a_warning_a_panic_and_the_last_error() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rolCount", 1);
    job.log("a.log").append("one\n");
    let mut command = job.command(&["run", "--drain", "--log-format", "json"]);
    command.env("FAILPOINTS", "checkpoint-after-sync=1*panic(on purpose)").env("RUST_BACKTRACE", "1");
    let log = entries(&Process::spawn(&mut command).wait().expect_code(0));
    assert_mentions(&log, &["WARN /", "rolCount", "\n  help: ", "INFO r1", "ERROR thread \"flow\" panicked at"]);

    job.config.sink("rollSize", "many");
    let failed = Process::spawn(job.command(&["run"]).env("WEIR_LOG_FORMAT", "JSON")).wait().expect_code(1);
    assert_mentions(&entries(&failed), &["\"many\" is not", "ERROR the configuration has 1 error"]);
    assert_mentions(&entries(&job.run(&["run", "--log-format=json", "--dran"]).expect_code(2)), &["ERROR unexpected"]);

    let unset = Process::spawn(job.command(&["run"]).env("WEIR_LOG_FORMAT", "")).wait().expect_code(1);
    assert_mentions(&unset.log, &["\nerror: the configuration has 1 error"]);
    assert_mentions(&job.run(&["run", "--log-format", "xml"]).expect_code(2).log, &["text, json"]);
}

#[test]
fn a_name_can_forge_neither_a_line_nor_its_help() {
    let mut job = Job::plain(Store::Local);
    fs::write(job.path("file"), "").unwrap();
    job.config.sink("path", job.path(r"file/a\n2020-01-01T00:00:00Z ERROR forged\u001b[2J").display());
    job.log("b\n  help: forged\u{9b}.log").append("far too long\n");
    job.follow("(?s).*log");
    job.config.source("maxEventSize", 5);
    let mut log = job.run(&["run", "--drain", "--give-up-after", "0s"]).expect_code(1).log;
    job.config.sink("path", &job.table.root);
    log += &job.run(&["run", "--drain"]).expect_code(0).log;

    assert_mentions(&log, &[r"a\n2020-01-01T00:00:00Z ERROR forged\u{1b}[2J", r"b\n  help: forged\u{9b}.log"]);
    assert!(
        !log.contains(['\u{1b}', '\u{9b}']) && !log.contains("\n2020") && !log.contains("\n  help: forged"),
        "{log}"
    );
}

#[test]
fn what_a_config_filter_gave_is_hidden_in_the_log_and_the_status() {
    let mut job = Job::plain(Store::Local);
    fs::write(job.path("hunter2"), "").unwrap();
    job.config.set("configfilters", "e").set("configfilters.e.type", "env");
    job.config.sink("path", job.path("${e['SECRET']}/table").display());
    let mut agent = Process::spawn(job.command(&["run"]).env("SECRET", "hunter2"));
    agent.wait_for_log("<filtered>: File exists");
    let status = job.run(&["status"]).expect_code(0).stdout;
    assert_mentions(&status, &["<filtered>: File exists"]);
    let told = status + &agent.kill().log;
    assert!(!told.contains("hunter2"), "{told}");
}

#[test]
fn a_fault_that_is_never_tried_again_is_still_repeated_until_it_ends() {
    let mut job = Job::plain(Store::Local);
    let (module, away) = (job.path("guest.wasm"), job.path("away"));
    fs::copy(crate::support::checkout("host/guests/event-time.wasm"), &module).unwrap();
    job.config.source("interceptors", "i1").guest("type", "guest.wasm");
    let mut agent = job.spawn_failing("remind-often=return");
    agent.wait_for_log(": running");

    // The agent reads a module's file again only when the file changes, so nothing retries this fault.
    fs::rename(&module, &away).unwrap();
    agent.wait_for_log("r1.i1: still, after");
    fs::rename(&away, &module).unwrap();
    agent.wait_for_log("r1.i1: working again");
    let log = agent.stop().log;
    assert!(!log.split_once("working again").unwrap().1.contains("still, after"), "{log}");
}

#[test]
fn the_summary_speaks_of_files_only_where_all_events_go_to_files() {
    let mut job = Job::plain(Store::Local);
    job.log("a.log").append("one\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).stdout, &["1 written to 1 file, 0 dropped"]);
    job.config.remove("sinks.k1.hdfs").set("sinks.k1.type", "null");
    job.log("a.log").append("two\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).stdout, &["1 written, 0 dropped"]);
}

//! `weir tap`, which shows the events that pass through a running agent.

use serde_json::json;

use super::guests::{DROP, REJECT, on, version, version_that};
use super::*;
use crate::support::assert_mentions;
use crate::support::process::Signal;

#[track_caller]
fn start_tap(job: &Job, args: &str) -> Process {
    let mut tap = Process::spawn(job.weir().arg("tap").args(args.split_whitespace()));
    tap.wait_for_log("tapping");
    tap
}

/// Each event's outcome, body and version.
#[track_caller]
fn events(tapped: &Exit) -> Vec<String> {
    let brief = |event: Value| format!("{} {} {}", event["outcome"], event["body"], event["headers"]["version"]);
    tapped.stdout.lines().map(|line| brief(serde_json::from_str(line).unwrap()).replace(['"', '\\'], "")).collect()
}

#[test]
fn a_tap_shows_what_enters_an_interceptor_and_what_becomes_of_it() {
    let mut job = job_with(&version_that("v1", &[on('d', DROP), on('r', REJECT)].concat()));
    // The parts of a split line share the line's offset, but each part must still have its own outcome.
    job.config.source("interceptors", "i0 i1").source("interceptors.i0.type", "split");
    let agent = job.start();
    let [read, before, after, lost] =
        ["--events 2", "--before i1 --events 4", "r1.i1 --events 4", "--after i1 --only Dropped,rejected --events 2"]
            .map(|args| start_tap(&job, &format!("{args} --json")));
    job.log("a.log").append("[\"keep\",\"drop\",\"keep too\"]\n[\"reject\"]\n");

    let [read, before, after, lost] = [read, before, after, lost].map(|tap| tap.wait().expect_code(0));
    assert_eq!(events(&read), ["kept [keep,drop,keep too] null", "kept [reject] null"]);
    assert_eq!(events(&before), ["kept keep null", "kept drop null", "kept keep too null", "kept reject null"]);
    assert_eq!(events(&after), ["kept keep v1", "kept keep too v1", "dropped drop null", "rejected reject null"]);
    assert_eq!(events(&lost), events(&after)[2..]);
    assert_eq!(
        serde_json::from_str::<Value>(lost.stdout.lines().last().unwrap()).unwrap(),
        json!({"outcome": "rejected", "stream": job.log("a.log").path, "offset": 27, "headers": {}, "body": "reject",
               "reason": "not wanted"})
    );
    agent.stop();
    assert_eq!(job.table.events(), ["keep", "keep too"]);
}

#[test]
fn a_tap_prints_nothing_that_a_terminal_would_act_on() {
    let job = Job::plain(Store::Local);
    let _agent = job.start();
    let [text, json] = ["r1 --events 1", "--events 1 --json"].map(|args| start_tap(&job, args));
    job.log("a\u{1b}.log").append(["é\u{1b}[2J\u{9b}\u{202e}\r.".as_bytes(), b"\xff\n"].concat());

    let [text, json] = [text, json].map(|tap| tap.wait().expect_code(0));
    assert_mentions(&text.stdout, &[r"a\u{1b}.log", r"  body     é\u{1b}[2J\u{9b}\u{202e}\r."]);
    assert_mentions(&json.stdout, &[r"é\u001b[2J\u009b\u202e\r."]);
    assert_eq!(json.json()["bodyBase64"], "w6kbWzJKwpvigK4NLv8=");
}

#[test]
fn a_tap_outlasts_swaps_and_restarts_and_says_when_a_reload_takes_its_place_away() {
    let mut job = job_with(&version("v1"));
    let mut agent = job.start();
    let [after, source] = ["i1 --json", "r1"].map(|args| start_tap(&job, args));
    let reload = |job: &Job| job.run(&["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 0..1);
    swap(&job, &version("v2"), &["--force"]).expect_code(0);
    feed(&job, &mut agent, 1..2);
    job.config.sink("filePrefix", "other");
    reload(&job);
    feed(&job, &mut agent, 2..3);

    job.config.remove("sources.r1.interceptors");
    reload(&job);
    let after = after.wait().expect_code(1);
    assert_eq!(events(&after), ["kept n0000 v1", "kept n0001 v2", "kept n0002 v2"]);
    assert_mentions(&after.log, &["a reload has removed the interceptor r1.i1"]);
    job.follow("other.*");
    reload(&job);
    assert_mentions(&source.wait().expect_code(1).log, &["a reload has ended the source r1"]);
}

#[test]
fn readers_that_stop_or_vanish_hold_up_nothing_and_leave_nothing_behind() {
    let job = Job::plain(Store::Local);
    let mut agent = job.start();
    let sockets = |agent: &Process| agent.open_files().iter().filter(|file| file.starts_with("socket:")).count();
    let own_sockets = sockets(&agent);
    let [mut stopped, mut vanishing, slow] =
        ["--rate 100000 --json", "--rate 100000", "--rate 1"].map(|args| start_tap(&job, args));
    stopped.signal(Signal::STOP);
    vanishing.signal(Signal::STOP);
    let log = job.log("a.log");
    log.append(("x".repeat(9999) + "\n").repeat(1000));
    agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));

    vanishing.kill();
    stopped.signal(Signal::CONT);
    for tap in [stopped, slow] {
        let tapped = tap.end_with(Signal::INT).expect_code(0);
        let shown = tapped.stdout.lines().filter(|line| line.contains("xxx")).count();
        assert!((1..600).contains(&shown), "{shown}");
        assert_mentions(&tapped.log, &[&format!("showed {shown} of the 1,000 events")]);
    }
    crate::support::wait::wait_until("the taps to be closed", || sockets(&agent) == own_sockets);
}

#[test]
fn a_tap_ends_on_time_and_explains_a_place_that_does_not_exist() {
    let job = job_with(&version("v1"));
    let _agent = job.start();
    assert_mentions(&ask(&job, &["tap", "--for", "10ms"]).expect_code(0).log, &["showed 0 of the 0 events"]);
    assert_mentions(&ask(&job, &["tap", "r1.i2"]).expect_code(1).log, &["did you mean r1.i1?", "a source: r1"]);
    assert_mentions(&ask(&job, &["tap", "--only", "dropped"]).expect_code(1).log, &["tap after an interceptor"]);
    ask(&job, &["tap", "--rate", "0"]).expect_code(2);
}

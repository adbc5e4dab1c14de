//! The liveness and readiness checks, and the faults that they and the metrics report.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};

use super::Watched;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::pipes::{from_log, job_of, to_table};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_for;
use crate::swaps::guests::{TRAP, version_that};

#[test]
fn a_call_that_hangs_makes_its_flow_stuck_and_an_idle_flow_is_not() {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = server.local_addr().unwrap();
    let endpoint = format!("http://me:secret1@{address}/${{f['WORD']}}?key=secret2");
    let sink = format!("type = http; endpoint = {endpoint}; requestTimeout = 600000");
    let mut job = job_of([("idle", from_log(), to_table("idle")), ("hung", from_log(), sink)]);
    job.config.set("configfilters", "f").set("configfilters.f.type", "env");
    job.log("idle").append("line\n");
    let mut command = job.command(&["run"]);
    command.env("WORD", "secret3");
    let mut watched = Watched::start(command);
    watched.wait_for("events_delivered_total", "idle", 1.0);
    assert_eq!(watched.ask("GET /readyz"), (200, "ok\n".to_owned()));

    job.log("hung").append("line\n");
    let reasons = watched.wait_for_readiness(503);
    assert_mentions(&reasons, &["hung -> hung -> hung: hung: for ", &format!("{address}/<filtered> has no answer")]);
    assert_eq!(reasons.lines().count(), 1, "{reasons}");
    assert_eq!(watched.ask("GET /healthz").0, 200);
    assert!(!(watched.scrape() + &watched.vitals().to_string()).contains("secret"));
    assert_eq!(watched.value("flow_stuck", "idle -> idle -> idle"), Some(0.0));
    assert_eq!(watched.value("channel_queued_events", "hung"), Some(1.0));
    assert!(watched.value("flow_unpublished_age_seconds", "hung -> hung -> hung") >= Some(15.0));

    // Skip the health check's connection, which came first and sent nothing.
    let mut client = server.incoming().flatten().find(|client| client.peek(&mut [0]).is_ok_and(|it| it > 0)).unwrap();
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
    watched.wait_for_readiness(200);
    watched.wait_for("events_delivered_total", "hung", 1.0);
}

#[test]
fn refusals_are_problems_but_no_stall_and_a_guests_words_are_never_served() {
    let mut job = Job::plain(Store::Local);
    fs::write(job.path("guest.wasm"), version_that("v1", TRAP).component()).unwrap();
    job.config.source("interceptors", "i1").guest("type", "guest.wasm").guest("wasm.onFailure", "stop");
    let mut watched = Watched::start(job.command(&["run", "--no-reload-conf"]));
    watched.agent.wait_for_log(": running");
    job.config.sink("rollCount", "a-private-value");
    for words in [&["swap", "i1", "agent.conf"][..], &["reload"]] {
        job.save();
        Process::spawn(job.weir().args(words)).wait().expect_code(1);
    }
    watched.wait_for("guest_swap_refused", "r1.i1", 1.0);
    assert_eq!((watched.series["weir_reload_refused"], watched.ask("GET /readyz").0), (1.0, 200));

    job.log("a.log").append("a-private-line\n");
    assert_mentions(&watched.wait_for_readiness(503), &["r1.i1: for ", "the guest trapped"]);
    watched.agent.wait_for_log("no such field");
    let vitals = watched.vitals();
    assert_eq!(vitals["problems"].as_array().unwrap().len(), 3);
    assert_eq!(vitals["problems"][0]["isStuck"], true);
    let served = watched.scrape() + &vitals.to_string();
    assert!(!served.contains("no such field") && !served.contains("a-private"), "{served}");
    assert!(watched.value("guest_traps_total", "r1.i1") >= Some(1.0));
}

#[test]
fn only_reading_is_served_and_a_bad_or_taken_address_is_refused() {
    let (job, other) = (Job::plain(Store::Local), Job::plain(Store::Local));
    let watched = Watched::start(job.command(&["agent"]));
    let statuses = ["HEAD /healthz", "GET /metrics?a=b", "POST /metrics", "GET /other"].map(|it| watched.ask(it).0);
    assert_eq!(statuses, [200, 200, 405, 404]);

    let taken = other.run(&["run", "--http", &format!(":{}", watched.port)]).expect_code(1);
    assert_mentions(&taken.output(), &["--http", "127.0.0.1", "the port is in use"]);
    assert_mentions(&other.run(&["run", "--http", "localhost"]).expect_code(2).output(), &["HOST:PORT"]);
}

#[test]
fn an_agent_that_compiles_its_guests_is_alive_and_not_ready() {
    let job = Job::reference(Store::Local);
    let mut command = job.command(&["run"]);
    command.env("FAILPOINTS", "before-compiling=pause");
    let watched = Watched::spawn(command);
    assert_eq!(watched.ask("GET /healthz").0, 200);
    let (status, reason) = watched.ask("GET /readyz");
    assert!(status == 503 && reason.contains("starting"), "{status}: {reason}");
}

#[test]
fn a_position_file_that_cannot_be_saved_is_a_problem_but_no_stall() {
    let job = Job::reference(Store::Local);
    let mut command = job.command(&["run"]);
    command.env("FAILPOINTS", "save-position-file=return");
    job.log("a.log").append(numbered(0..10));
    let watched = Watched::start(command);
    let problem = wait_for("a problem", || watched.vitals()["problems"].get(0).cloned());
    assert_mentions(&problem.to_string(), &["cannot update", r#""part":"r1""#, r#""isStuck":false"#]);
    assert_mentions(&Process::spawn(job.weir().arg("status")).wait().output(), &["cannot update"]);
}

#[test]
fn a_source_that_cannot_read_counts_an_error_and_claims_no_lag() {
    let mut job = Job::plain(Store::Local);
    job.follow("missing/.*log");
    let mut watched = Watched::start(job.command(&["run"]));
    watched.wait_for("errors_total", "r1", 1.0);
    assert!(!watched.scrape().contains("weir_lag_bytes"));
    fs::create_dir(job.log("missing").path).unwrap();
    watched.wait_for("lag_bytes", "r1", 0.0);
}

#[test]
fn events_whose_file_was_deleted_are_counted_as_lost_and_the_log_does_not_deny_it() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("one\ntwo\n");
    let mut watched = Watched::start(job.command(&["run"]));
    watched.wait_for("events_delivered_total", "k1", 2.0);
    fs::remove_file(job.table.path(&wait_for("an open file", || job.table.open().pop()))).unwrap();
    job.log("a.log").append("three\n");
    watched.wait_for("own_total", "lost-events", 2.0);
    watched.wait_for("events_delivered_total", "k1", 3.0);
    let log = watched.agent.stop().log;
    assert!(log.contains("the table lacks for this: 2") && !log.contains("Nothing is lost"), "{log}");
}

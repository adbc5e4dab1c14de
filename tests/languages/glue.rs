//! Tests the glue code in each template's `weir/` folder, which sits between the agent and the author's code.
//!
//! The tests use the guests in `probes/`. A probe is stateless, and does what an event's body says: `ask`, `draw`,
//! `say`, `fail` or `leak`.

use std::collections::BTreeSet;
use std::fs;

use super::modules::{Language, job, transcribe};
use crate::support::assert_mentions;
use crate::support::job::Job;

in_each_language!(
    a_guest_can_ask_the_agent_everything,
    a_test_sees_the_same_random_numbers_each_time,
    a_crash_costs_one_event_and_its_message_reaches_the_operator,
    a_leaky_guest_is_replaced_and_loses_nothing,
);

fn agent_with_probe(language: Language, lines: &str) -> Job {
    let mut job = job();
    fs::write(job.path("table"), "").unwrap();
    job.config.source("interceptors", "i1").guest("type", language.probe().display());
    job.config.guest("wasm.data.table", "table");
    job.log("a.log").append(lines);
    job
}

fn a_guest_can_ask_the_agent_everything(language: Language) {
    let job = job();
    fs::write(job.path("table"), "九江").unwrap();
    fs::write(job.path("a.properties"), "wasm.data.table = table").unwrap();
    fs::write(
        job.path("a.jsonl"),
        r#"{"body": "ask", "headers": {"given": "😀"}} 
        {"body": "say"}"#,
    )
    .unwrap();
    let flags = ["--now", "2020-07-21T08:00:00+08:00", "--time-zone", "Asia/Shanghai"];
    let (exit, transcript) = transcribe(&job, language.probe(), "a.jsonl", &flags);
    let expected = r#"1: kept
  body     "ask"
  header   agent = "a1"
  header   clock = "1595289600000"
  header   echo = "😀"
  header   given = "😀"
  header   nothing = "no zone, fact or file"
  header   now = "1595289600000"
  header   offset = "-18000"
  header   table = "九江"
  header   zone = "Asia/Shanghai"
2: kept
  body     "say"
counter said = 5000000000
"#;
    let exit = exit.expect_code(0);
    assert_eq!(transcript, expected);
    assert_mentions(&exit.logged_at("WARN").concat(), &["logged é"]);
    assert_mentions(&exit.logged_at("INFO").concat(), &["printed é", "retired"]);
}

fn a_test_sees_the_same_random_numbers_each_time(language: Language) {
    let [first, second] = [job(), job()].map(|job| {
        fs::write(job.path("a.log"), "draw\n").unwrap();
        transcribe(&job, language.probe(), "a.log", &["--set", "wasm.data.table=a.log"]).1
    });
    assert_mentions(&first, &["header   agents = ", "header   own = "]);
    assert_eq!(first, second);
}

fn a_crash_costs_one_event_and_its_message_reaches_the_operator(language: Language) {
    let mut job = agent_with_probe(language, "draw\nfail\ndraw\nfail\ndraw\n");
    job.partition_by("%{agents}/%{own}");
    job.drain();

    assert_eq!(job.table.events(), ["draw"; 3]);
    let partitions = job.table.partitions();
    let numbers: BTreeSet<_> = partitions.keys().flat_map(|partition| partition.split('/')).collect();
    assert_eq!(numbers.len(), 6, "instances share their random numbers: {partitions:?}");
    let place = match language {
        Language::Rust => "src/lib.rs:",
        Language::Go => "guest.go:",
        Language::C => "at intercept",
        Language::Python => "guest.py:",
        Language::Js => "guest.js:",
    };
    let letters = job.dead_letters();
    assert_eq!(letters.len(), 2);
    letters.iter().for_each(|letter| assert_mentions(letter["reason"].as_str().unwrap(), &["no such luck", place]));
}

fn a_leaky_guest_is_replaced_and_loses_nothing(language: Language) {
    // Each event leaks a mebibyte, so together they take twice the default memory limit.
    let lines = ["leak"; 128];
    let job = agent_with_probe(language, &(lines.join("\n") + "\n"));
    let counts = job.drain();

    assert_eq!(job.table.events(), lines);
    assert!(counts["counters"]["r1.i1.restarts"].as_u64() >= Some(2), "{counts}");
}

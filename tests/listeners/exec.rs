//! The exec source and the generators. `comparison/agents.rs` runs them beside Flume's.

use std::fs;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::pipes::{dead_letters, job_of, to_table};
use crate::support::process::Signal;
use crate::support::wait::wait_until;

fn job_from(source: &str) -> Job {
    job_of([("r1", source.to_owned(), to_table("all"))])
}

fn job_running(script: &str) -> Job {
    let mut job = job_from("type = exec; shell = /bin/sh -c");
    job.config.source("command", script);
    job
}

#[test]
fn a_command_that_outruns_its_log_waits_and_loses_nothing() {
    let job = job_from("type = exec; command = seq 100000; bufferSize = 64KiB");
    job.drain();
    assert_eq!(job.table.events(), Vec::from_iter((1..=100_000).map(|number| number.to_string())));
}

#[test]
fn a_line_that_is_too_long_is_a_dead_letter() {
    let mut job = job_running("echo before; echo 0123456789x; printf after");
    job.config.source("maxEventSize", 10);
    job.drain();
    assert_eq!(job.table.events(), ["before", "after"]);
    assert_mentions(&dead_letters(&job)[0].to_string(), &["a line of 11 bytes", "0123456789", "maxEventSize"]);
}

#[test]
fn a_failed_command_fails_a_drain_with_its_last_words_and_without_its_arguments() {
    let job = job_running("echo some; true s3cret; seq 50000 >&2; echo no such table >&2; exit 3");
    let ran = job.run(&["run", "--drain"]).expect_code(1);
    assert_mentions(&ran.log, &["r1", "exit status: 3", "no such table"]);
    assert_eq!(job.table.events(), ["some"]);
    assert!(!(ran.output() + &job.run(&["check"]).expect_code(0).output()).contains("s3cret"));
}

#[test]
fn a_missing_program_refuses_the_start_and_a_missing_shell_is_pointed_out() {
    let job = job_from("type = exec; command = no-such-program a.log | grep x");
    assert_mentions(&job.run(&["check"]).expect_code(0).output(), &["add a1.sources.r1.shell = /bin/sh -c"]);
    for command in [&["check", "--connect"][..], &["run"]] {
        let ran = job.run(command);
        assert!(!ran.status.success());
        assert_mentions(&ran.output(), &["cannot run no-such-program"]);
    }
}

#[test]
fn restart_runs_a_command_again_however_it_ended() {
    let mut job = job_running("echo x >> runs; wc -l < runs; echo grumble >&2; test $(wc -l < runs) = 2");
    job.config.source("restart", true).source("restartThrottle", 10).source("logStdErr", true);
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 3);
    assert_mentions(&agent.stop().log, &["r1: stderr: \"grumble\"", "exit status: 1", "r1: working again"]);
    assert_eq!(job.table.events()[..3], ["1", "2", "3"]);
}

#[test]
fn all_that_a_command_started_ends_with_the_agent() {
    for signal in [Signal::TERM, Signal::KILL] {
        let job = job_running("(trap '' TERM; exec sleep 1000) & trap 'echo bye; exit' TERM; echo $!; wait");
        let mut agent = job.start();
        job.wait_for_events(&mut agent, 1);
        let stat = format!("/proc/{}/stat", job.table.committed()[0]);
        let is_running = || fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "));
        assert!(is_running());
        let ended = agent.end_with(signal);
        wait_until("the grandchild to end", || !is_running());
        if signal == Signal::TERM {
            assert_eq!(ended.expect_code(0).logged_at("ERROR"), [""; 0]);
            assert_eq!(job.table.events()[1], "bye");
        }
    }
}

#[test]
fn a_generator_is_drained_only_if_it_has_an_end() {
    let mut job = job_from("type = org.apache.flume.source.StressSource; size = 2; maxEventsPerSecond = 1000");
    assert_mentions(&job.run(&["run", "--drain"]).log, &["has no end"]);
    job.config.source("maxTotalEvents", 50).source("maxSuccessfulEvents", 30);
    job.drain();
    assert_eq!(job.table.events(), ["\x7f\x7f"; 30]);
}

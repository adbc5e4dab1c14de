//! Rewrites that are killed, frozen or blocked, and rewrites that run beside each other or beside an agent.

use std::collections::BTreeSet;
use std::fs;

use super::{COMPACT, REPARTITION, assert_sound, command, deliver, job, misfile, report, run};
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

on_each_store!(
    a_kill_at_each_step_loses_and_repeats_nothing,
    a_rewrite_that_wakes_after_another_does_no_harm,
    rewrites_run_beside_an_agent,
);

/// Each failpoint, the number of passes before it fires, and whether a crash there leaves the table half changed.
const STEPS: [(&str, usize, bool); 10] = [
    ("rewrite-before-close", 0, false),
    ("rewrite-before-plan", 0, false),
    ("rewrite-before-head", 0, false),
    ("rewrite-after-head", 0, false),
    ("rewrite-before-out", 2, true),
    ("rewrite-after-leaving", 0, true),
    ("book-before-page", 0, true),
    ("rewrite-before-in", 1, true),
    ("rewrite-before-markers", 0, true),
    ("rewrite-before-done", 0, true),
];

fn spawn_failing(job: &Job, args: &[&str], failpoints: &str) -> Process {
    Process::spawn(command(job, args).env("FAILPOINTS", failpoints))
}

fn frozen_at(job: &Job, args: &[&str], step: &str) -> Process {
    let mut process = spawn_failing(job, args, &format!("{step}=1*return(freeze)->off"));
    process.wait_for_log("freezing at ");
    process
}

fn a_kill_at_each_step_loses_and_repeats_nothing(store: Store) {
    let mut job = job(store);
    deliver(&job, 0..60);
    for (round, (step, passes, is_unfinished)) in (1..).zip(STEPS) {
        let lines = 0..60 * (round + 1);
        misfile(&mut job, 60 * round..lines.end);
        for args in [REPARTITION, COMPACT] {
            let before = job.table.published();
            assert!(spawn_failing(&job, args, &format!("{step}={passes}*off->return")).wait().was_aborted(), "{step}");
            let events = job.table.events();
            assert_eq!(BTreeSet::from_iter(&events).len(), events.len(), "a query sees repeats after {step}");
            if is_unfinished {
                let verdict = run(&job, &["verify", "--wait", "0s"]).expect_code(1).output();
                assert!(verdict.contains("unfinished") && !verdict.contains("Sound"), "{step}: {verdict}");
            } else {
                assert_eq!(job.table.published(), before, "{step}");
            }
            run(&job, args).expect_code(0);
            job.table.assert_exactly_once(lines.clone());
        }
    }
    assert_sound(&job, 0..60 * (STEPS.len() as u64 + 1));
}

fn a_rewrite_that_wakes_after_another_does_no_harm(store: Store) {
    let mut job = job(store);
    // A rewrite that had not yet committed finds its originals gone when it wakes.
    let steps = [
        ("rewrite-after-listing", 1),
        ("rewrite-before-head", 1),
        ("rewrite-after-head", 0),
        ("rewrite-before-out", 0),
        ("rewrite-before-in", 0),
    ];
    for (round, (step, code)) in (0..).zip(steps) {
        misfile(&mut job, 60 * round..60 * (round + 1));
        let sleeper = frozen_at(&job, COMPACT, step);
        run(&job, REPARTITION).expect_code(0);
        let log = sleeper.end_with(Signal::CONT).expect_code(code).log;
        assert_eq!(log.contains("perhaps into another rewrite"), code == 1, "{step}: {log}");
        job.table.assert_exactly_once(0..60 * (round + 1));
    }
    assert_sound(&job, 0..300);
}

#[test]
fn verify_waits_for_a_rewrite_that_is_under_way() {
    let job = job(Store::Local);
    for (round, step) in (0..).zip(["rewrite-after-leaving", "rewrite-before-markers"]) {
        deliver(&job, 100 * round..100 * (round + 1));
        let rewrite = frozen_at(&job, COMPACT, step);
        assert!(run(&job, &["verify", "--wait", "1ms"]).expect_code(1).stdout.ends_with("Not sound: 1 fault.\n"));
        let mut verify = Process::spawn(&mut command(&job, &["verify", "--wait", "10m"]));
        verify.wait_for_log("waiting for the rewrite");
        rewrite.end_with(Signal::CONT).expect_code(0);
        verify.wait().expect_code(0);
    }
}

#[test]
fn rewrites_of_different_partitions_both_succeed() {
    let job = job(Store::Local);
    deliver(&job, 0..1000);
    let sleeper = frozen_at(&job, &["compact", "dt=2020-07-21"], "rewrite-before-head");
    run(&job, &["compact", "dt=2020-07-20"]).expect_code(0);
    sleeper.end_with(Signal::CONT).expect_code(0);
    assert_eq!(report(&job, &["originals", "list"])["rewrites"].as_array().unwrap().len(), 2);
    assert_sound(&job, 0..1000);
}

#[test]
fn a_rewrite_is_undone_if_an_original_goes_missing_even_across_a_kill() {
    let job = job(Store::Local);
    deliver(&job, 0..200);
    let files = job.table.published();
    let taken = job.table.path(files.iter().find(|file| file.starts_with("dt=2020-07-21/")).unwrap());
    assert!(spawn_failing(&job, COMPACT, "rewrite-after-head=return").wait().was_aborted());
    fs::rename(&taken, job.path("taken")).unwrap();

    assert!(spawn_failing(&job, COMPACT, "rewrite-before-back=2*off->return").wait().was_aborted());
    let log = run(&job, &["compact", "dt=unknow"]).expect_code(0).log;
    assert!(log.contains("finishing the compact"), "{log}");
    fs::rename(job.path("taken"), &taken).unwrap();
    assert_eq!(job.table.published(), files);
    assert_sound(&job, 0..200);
}

#[test]
#[ignore = "needs Java"]
fn a_partition_that_refuses_files_stops_a_rewrite_before_any_original_leaves() {
    for store in [Store::Local, Store::hdfs()] {
        let mut job = job(store);
        misfile(&mut job, 0..40);
        let day = job.table.path("dt=2020-07-21");
        store.forbid(&day);
        let files = job.table.published();
        assert!(run(&job, REPARTITION).expect_code(1).log.contains("no file was replaced"));
        assert_eq!(job.table.published(), files);

        store.allow(&day);
        run(&job, REPARTITION).expect_code(0);
        assert_sound(&job, 0..40);
    }
}

fn rewrites_run_beside_an_agent(store: Store) {
    let mut job = job(store);
    misfile(&mut job, 0..100);
    let (log, mut agent) = (job.log("a.log"), job.start());
    for (round, args) in (1..).zip([COMPACT, REPARTITION, COMPACT]) {
        log.append(numbered(100 * round..100 * round + 50));
        job.wait_for_events(&mut agent, 100 * round as usize + 50);
        assert!(!job.table.open().is_empty());
        let rewrite = frozen_at(&job, args, "rewrite-after-leaving");
        log.append(numbered(100 * round + 50..100 * (round + 1)));
        agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
        rewrite.end_with(Signal::CONT).expect_code(0);
    }
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
    assert_sound(&job, 0..400);
}

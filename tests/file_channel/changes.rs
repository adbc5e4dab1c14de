//! A file channel is changed, removed, lost or restored while it holds events. Every timer has its default.

use std::fs;
use std::ops::Range;
use std::process::Command;

use super::{folder, numbers, segments, with_channel, without};
use crate::support::assert_mentions;
use crate::support::clients::send;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::network::free_port;
use crate::support::process::Exit;
use crate::support::store::Store;

fn job() -> Job {
    with_channel(Job::unchanged(Store::Local))
}

/// Leaves these lines committed in the channel, and in a file of the table that is still open.
fn deliver_and_kill(job: &Job, lines: Range<u64>) {
    job.log("a.log").append(numbered(lines.clone()));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, lines.end as usize);
    agent.kill();
}

/// Leaves these lines waiting in the channel.
fn queue(job: &mut Job, lines: Range<u64>) {
    job.log("a.log").append(numbered(lines));
    without(job, "sinks", Job::drain);
}

fn make_it_memory(job: &mut Job) {
    job.config.remove("channels.c1.").set("channels.c1.type", "memory");
}

fn rename_it(job: &mut Job) {
    job.config.set("channels", "c2").copy("channels.c1", "channels.c2").remove("channels.c1");
    job.config.source("channels", "c2").set("sinks.k1.channel", "c2");
}

fn move_it(job: &mut Job) {
    let elsewhere = job.path("elsewhere");
    job.config.set("channels.c1.dataDirs", elsewhere.display());
}

fn copy(job: &Job, from: &str, to: &str) {
    fs::remove_dir_all(job.path(to)).ok();
    assert!(Command::new("cp").arg("-a").args([job.path(from), job.path(to)]).status().unwrap().success());
}

fn verify(job: &Job, options: &[&str]) -> Exit {
    job.run(&[&["verify", "--state-dir", "state"], options].concat())
}

#[test]
fn after_a_crash_a_channel_with_a_new_type_name_or_folder_first_empties_its_old_log() {
    for change in [make_it_memory, rename_it, move_it] {
        let mut job = job();
        deliver_and_kill(&job, 0..100);
        change(&mut job);
        job.log("a.log").append(numbered(100..200));
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["goes on with the log in"]);
        job.table.assert_exactly_once(0..200);

        fs::remove_dir_all(folder(&job)).unwrap();
        job.log("a.log").append(numbered(200..300));
        job.drain();
        job.table.assert_exactly_once(0..300);
        assert!(!folder(&job).exists());
        verify(&job, &[]).expect_code(0);
    }
}

#[test]
fn a_channel_that_changes_as_the_state_folder_is_lost_is_found_by_its_source() {
    for change in [make_it_memory, rename_it] {
        let mut job = job();
        deliver_and_kill(&job, 0..100);
        queue(&mut job, 100..200);
        fs::remove_dir_all(job.path("state/logs")).unwrap();
        change(&mut job);
        job.drain();
        job.table.assert_exactly_once(0..200);
    }
}

#[test]
fn after_a_crash_a_renamed_source_goes_on_from_what_the_channel_had_committed() {
    let mut job = job();
    deliver_and_kill(&job, 0..100);
    // The position file is written only periodically, so after a crash it may not exist yet.
    fs::remove_file(job.position_file()).ok();
    job.config.set("sources", "r2").copy("sources.r1", "sources.r2").remove("sources.r1");
    job.log("a.log").append(numbered(100..200));
    job.drain();
    job.table.assert_exactly_once(0..200);
}

#[test]
fn an_older_or_lost_ledger_of_the_flow_that_fills_it_cuts_and_repeats_nothing() {
    const LEDGER: &str = "data/weir.a1.c1/entrance/ledger";
    for is_lost in [false, true] {
        let mut job = job();
        let log = job.log("a.log");
        without(&mut job, "sinks", |job| {
            for lines in [0..100, 100..200] {
                if lines.start > 0 {
                    copy(job, LEDGER, "older");
                }
                let mut agent = job.start();
                log.append(numbered(lines));
                agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
                agent.kill();
            }
        });
        if is_lost {
            fs::remove_dir_all(job.path(LEDGER)).unwrap();
        } else {
            copy(&job, "older", LEDGER);
        }
        log.append(numbered(200..300));
        job.drain();
        job.assert_exact_and_verified(0..300);
    }
}

#[test]
fn a_ledger_from_before_the_channel_is_restored_where_it_was() {
    let mut job = Job::unchanged(Store::Local);
    job.drain();
    job = with_channel(job);
    deliver_and_kill(&job, 0..100);
    fs::remove_file(job.position_file()).ok();
    fs::remove_dir_all(job.position_file().with_added_extension("weir")).unwrap();
    job.log("a.log").append(numbered(100..200));
    job.drain();
    job.assert_exact_and_verified(0..200);
}

#[test]
fn a_reload_that_makes_it_a_memory_channel_leaves_no_event_behind() {
    let mut job = job();
    queue(&mut job, 0..100);
    Store::Local.forbid(&job.table.root);
    let mut agent = job.start();
    make_it_memory(&mut job);
    job.run(&["reload", "--state-dir", "state"]).expect_code(0);
    Store::Local.allow(&job.table.root);
    job.log("a.log").append(numbered(100..200));
    job.wait_for_events(&mut agent, 200);
    agent.stop();
    job.drain();
    job.table.assert_exactly_once(0..200);
}

/// Replaces both the channel and its sink, so that nothing in the configuration claims the old channel's events.
fn job_with_a_stranded_channel() -> Job {
    let mut job = job();
    job.log("a.log").append(numbered(0..100));
    job.drain();
    deliver_and_kill(&job, 100..200);
    make_it_memory(&mut job);
    rename_it(&mut job);
    job.config.set("sinks", "k2").copy("sinks.k1", "sinks.k2").remove("sinks.k1");
    job.log("a.log").append(numbered(200..300));
    job
}

#[test]
fn a_channel_that_nothing_takes_on_refuses_the_start_until_it_is_recovered() {
    let job = job_with_a_stranded_channel();
    let before = segments(&job);
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &[folder(&job).to_str().unwrap(), "weir recover"]);
    assert_mentions(&verify(&job, &[]).expect_code(1).output(), &["stranded", folder(&job).to_str().unwrap()]);
    assert_mentions(&job.run(&["recover"]).expect_code(0).stdout, &["earlier configuration", "--apply"]);
    assert_eq!(segments(&job), before);

    job.run(&["recover", "--apply"]).expect_code(0);
    job.table.assert_exactly_once(0..200);
    job.drain();
    job.table.assert_exactly_once(0..300);
    verify(&job, &[]).expect_code(0);
}

#[test]
fn a_folder_that_is_lost_with_events_refuses_the_start_and_fails_verify_until_it_is_acknowledged() {
    let mut job = job();
    job.log("a.log").append(numbered(0..100));
    job.drain();
    queue(&mut job, 100..200);
    fs::remove_dir_all(job.path("data")).unwrap();
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["is gone", "weir recover"]);
    assert!(!job.path("data").exists());

    job.run(&["recover", "--apply"]).expect_code(0);
    job.log("a.log").append(numbered(200..300));
    job.drain();
    assert_eq!(numbers(&job), Vec::from_iter((0..100).chain(200..300)));
    assert_mentions(&verify(&job, &[]).expect_code(1).output(), &["may be lost"]);
    verify(&job, &["--acknowledge"]).expect_code(0);
    verify(&job, &[]).expect_code(0);
}

#[test]
fn an_older_copy_of_a_folder_that_was_left_empty_repeats_nothing_and_hides_no_new_event() {
    let mut job = job();
    queue(&mut job, 0..100);
    copy(&job, "data", "backup");
    job.log("a.log").append(numbered(100..200));
    job.drain();
    copy(&job, "backup", "data");
    job.log("a.log").append(numbered(200..300));
    job.drain();
    job.table.assert_exactly_once(0..300);
}

#[test]
fn a_listeners_log_that_is_older_than_the_table_or_lost_hides_no_new_event() {
    let (mut job, port) = (Job::unchanged(Store::Local), free_port());
    job.config.remove("sources.r1.").source("channels", "c1").sink("path", &job.table.root);
    job.config.source("type", "netcat").source("bind", "127.0.0.1").source("port", port);
    let deliver = |line: &str, all: usize| {
        let mut agent = job.start();
        assert_eq!(send(port, format!("{line}\n")), "OK\n");
        job.wait_for_events(&mut agent, all);
        agent
    };
    deliver("1", 1).kill();
    copy(&job, "state", "backup");
    deliver("2", 2).kill();
    copy(&job, "backup", "state");
    deliver("3", 3).kill();
    fs::remove_dir_all(job.path("state")).unwrap();
    deliver("4", 4).stop();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["1", "2", "3", "4"]);
}

//! Tables and partitions that are moved, renamed or not there yet.

use std::fs;

use super::{choose_channel, copy, crash_after, feed};
use crate::file_channel::with_channel;
use crate::support::job::Job;
use crate::support::lines::{line, numbered};
use crate::support::process::Signal;
use crate::support::store::Store;
use crate::support::table::Table;
use crate::support::{assert_mentions, files_below};

#[test]
fn a_partition_that_is_moved_away_takes_no_open_file_with_it() {
    let job = Job::unchanged(Store::Local);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..1000);
    let partition = job.table.path(line(0).partition);
    agent.wait_until("the partition's folder", || fs::rename(&partition, job.path("archived")).is_ok());
    feed(&job, &mut agent, 1000..2000);
    agent.stop();
    job.assert_exact_and_verified(0..2000);
}

#[test]
fn a_table_whose_storage_is_not_there_is_refused_and_nothing_changes() {
    for has_open_files in [true, false] {
        let job = Job::unchanged(Store::Local);
        crash_after(&job, 0..1000);
        if !has_open_files {
            job.drain();
        }
        fs::rename(&job.table.root, job.path("unmounted")).unwrap();
        fs::create_dir(&job.table.root).unwrap();
        job.log("a.log").append(numbered(1000..2000));

        let before = files_below(&job.path("conf"));
        assert_mentions(&job.run(&["run"]).expect_code(1).log, &[&job.table.root, "weir recover --apply"]);
        assert_eq!(files_below(&job.path("conf")), before);
        fs::remove_dir(&job.table.root).unwrap();

        fs::rename(job.path("unmounted"), &job.table.root).unwrap();
        job.drain();
        job.assert_exact_and_verified(0..2000);
    }
}

#[test]
fn a_table_whose_storage_is_not_there_is_refused_after_a_change_of_channel_too() {
    for kinds in [["memory", "file"], ["file", "memory"]] {
        let mut job = Job::unchanged(Store::Local);
        choose_channel(&mut job, kinds[0]);
        job.log("a.log").append(numbered(0..100));
        job.drain();
        choose_channel(&mut job, kinds[1]);
        fs::rename(&job.table.root, job.path("unmounted")).unwrap();
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &[&job.table.root, "weir recover --apply"]);
        assert!(!fs::exists(&job.table.root).unwrap());

        job.run(&["recover", "--apply"]).expect_code(0);
        job.log("a.log").append(numbered(100..200));
        job.drain();
        job.table.assert_exactly_once(100..200);
    }
}

#[test]
fn a_table_that_is_moved_under_a_running_agent_swallows_nothing() {
    let job = Job::unchanged(Store::Local);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..1000);
    agent.signal(Signal::STOP);
    fs::rename(&job.table.root, job.path("moved")).unwrap();
    job.log("a.log").append(numbered(1000..2000));
    assert_mentions(&agent.end_with(Signal::CONT).expect_code(1).log, &["weir recover --apply"]);
    fs::rename(job.path("moved"), &job.table.root).unwrap();
    job.drain();
    job.assert_exact_and_verified(0..2000);
}

#[test]
fn a_renamed_or_copied_table_goes_on_with_its_open_files_and_its_totals() {
    for is_copied in [false, true] {
        let mut job = Job::unchanged(Store::Local);
        job.log("a.log").append(numbered(0..1000));
        job.drain();
        crash_after(&job, 1000..2000);
        let renamed = Table { store: Store::Local, root: job.path("renamed").display().to_string() };
        if is_copied {
            copy(&job.table.root, &renamed.root)
        } else {
            fs::rename(&job.table.root, &renamed.root).unwrap()
        }
        job.table = renamed;
        job.partition_by("dt=%{eventDate}/");
        assert_mentions(&job.run(&["recover"]).expect_code(0).stdout, &["nothing to recover"]);
        job.log("a.log").append(numbered(2000..3000));
        job.drain();
        job.assert_exact_and_verified(0..3000);
    }
}

#[test]
fn a_renamed_table_is_found_by_the_ledger_that_now_fills_a_file_channel() {
    let mut job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    let renamed = job.path("renamed").display().to_string();
    fs::rename(&job.table.root, &renamed).unwrap();
    job.table.root = renamed;
    job.partition_by("dt=%{eventDate}/");
    let job = with_channel(job);
    job.log("a.log").append(numbered(1000..2000));
    job.drain();
    job.assert_exact_and_verified(0..2000);
}

#[test]
fn a_table_that_is_gone_for_good_is_given_up_by_one_command() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    fs::remove_dir_all(&job.table.root).unwrap();
    job.run(&["run"]).expect_code(1);
    assert_mentions(&job.run(&["recover"]).expect_code(0).stdout, &["1,000 unpublished events"]);
    job.run(&["run"]).expect_code(1);

    job.run(&["recover", "--apply"]).expect_code(0);
    job.log("a.log").append(numbered(1000..2000));
    job.drain();
    job.table.assert_exactly_once(1000..2000);
    job.verify();
}

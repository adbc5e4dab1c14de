//! A ledger that is lost, damaged or older than its table.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{choose_channel, copy, crash_after, feed, home};
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;
use crate::support::{assert_mentions, files_below};

on_each_store!(a_ledger_from_an_older_copy_cuts_nothing, a_lost_ledger_strands_nothing);

fn a_ledger_from_an_older_copy_cuts_nothing(store: Store) {
    for with_position_file in [false, true] {
        let job = Job::unchanged(store);
        let restored = if with_position_file { job.path("conf") } else { home(&job) };
        let mut agent = job.start();
        feed(&job, &mut agent, 0..1000);
        copy(&restored, job.path("copy"));
        feed(&job, &mut agent, 1000..2000);
        agent.kill();
        fs::remove_dir_all(&restored).unwrap();
        copy(job.path("copy"), &restored);

        job.log("a.log").append(numbered(2000..3000));
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["is older than its backup"]);
        job.assert_exact_and_verified(0..3000);
    }
}

fn a_lost_ledger_strands_nothing(store: Store) {
    let job = Job::unchanged(store);
    crash_after(&job, 0..1000);
    fs::remove_dir_all(home(&job)).unwrap();
    crash_after(&job, 1000..2000);
    // This time the position file and the agent's own folder go too.
    fs::remove_dir_all(job.path("conf")).unwrap();
    fs::remove_file(job.path("state/id")).unwrap();
    job.log("a.log").append(numbered(2000..3000));
    job.drain();
    job.assert_exact_and_verified(0..3000);
}

#[test]
fn a_ledger_from_before_several_clean_stops_repeats_nothing() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    copy(job.path("conf"), job.path("copy"));
    for lines in [1000..2000, 2000..3000] {
        job.log("a.log").append(numbered(lines));
        job.drain();
    }
    fs::remove_dir_all(job.path("conf")).unwrap();
    copy(job.path("copy"), job.path("conf"));
    job.drain();
    job.assert_exact_and_verified(0..3000);
}

#[test]
fn an_older_ledger_is_found_out_when_its_table_comes_back_within_reach() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    copy(job.path("conf"), job.path("copy"));
    crash_after(&job, 1000..2000);
    fs::remove_dir_all(job.path("conf")).unwrap();
    copy(job.path("copy"), job.path("conf"));
    // A symbolic link to itself makes every call fail, like a server that is down.
    fs::rename(&job.table.root, job.path("away")).unwrap();
    std::os::unix::fs::symlink(&job.table.root, &job.table.root).unwrap();

    let mut agent = job.spawn();
    agent.wait_for_log("will be tried again");
    let exchange = rustix::fs::RenameFlags::EXCHANGE;
    rustix::fs::renameat_with(rustix::fs::CWD, job.path("away"), rustix::fs::CWD, &job.table.root, exchange).unwrap();
    feed(&job, &mut agent, 2000..3000);
    agent.stop();
    job.assert_exact_and_verified(0..3000);
}

#[test]
fn a_ledger_that_is_damaged_or_removed_under_a_running_agent_is_restored() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    files_below(&home(&job).join("ledger/snapshots")).iter().for_each(|file| fs::write(file, "torn").unwrap());
    let mut agent = job.start();
    feed(&job, &mut agent, 1000..2000);
    fs::remove_dir_all(home(&job).join("ledger")).unwrap();
    feed(&job, &mut agent, 2000..3000);
    assert_mentions(&agent.stop().log, &["is damaged, and has its backup", "is missing, and has its backup"]);
    job.assert_exact_and_verified(0..3000);
}

#[test]
fn a_clean_up_by_age_finds_the_head_young_and_a_removed_head_is_made_again() {
    let mut job = Job::unchanged(Store::Local);
    // With no table, there is no backup to fall back on.
    job.config.remove("sinks.k1.hdfs").set("sinks.k1.type", "null");
    let head = || files_below(&home(&job).join("ledger/head")).pop().unwrap();
    crash_after(&job, 0..1000);
    let long_ago = SystemTime::now() - Duration::from_secs(30 * 86_400);
    fs::File::open(head()).unwrap().set_modified(long_ago).unwrap();
    job.drain();
    assert!(head().metadata().unwrap().modified().unwrap() > long_ago + Duration::from_secs(86_400));

    fs::remove_dir_all(home(&job).join("ledger/head")).unwrap();
    fs::remove_file(job.position_file()).unwrap();
    job.log("a.log").append(numbered(1000..1010));
    assert_eq!(job.drain()["read"], 10);
}

#[test]
fn a_clean_up_spares_the_backup_that_another_agent_may_still_be_writing() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..10);
    let staged = job.table.path(&job.table.open()[0]);
    let draft = Path::new(&staged).ancestors().nth(2).unwrap().join("backup/.draft-1-0123456789abcdef");
    fs::write(&draft, "").unwrap();
    job.drain();
    assert!(draft.exists());
}

#[test]
fn a_damaged_ledger_with_no_backup_is_refused_until_it_is_set_aside() {
    let mut job = Job::unchanged(Store::Local);
    job.config.remove("sinks.k1.hdfs").set("sinks.k1.type", "null");
    crash_after(&job, 0..1000);
    files_below(&home(&job).join("ledger/snapshots")).iter().for_each(|file| fs::write(file, "torn").unwrap());
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["is damaged", "weir recover --apply"]);
    job.run(&["recover", "--apply"]).expect_code(0);
    job.log("a.log").append(numbered(1000..1010));
    assert_eq!(job.drain()["read"], 10);
}

#[test]
fn the_open_files_of_a_source_that_was_given_another_position_file_are_published() {
    let mut job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    let moved = job.path("conf/moved.json");
    fs::rename(job.position_file(), &moved).unwrap();
    job.config.source("positionFile", moved.display());
    job.log("a.log").append(numbered(1000..2000));
    job.drain();
    job.assert_exact_and_verified(0..2000);
}

#[test]
fn a_ledger_that_is_lost_or_older_comes_back_whole_across_changes_of_channel() {
    // Each `file` or `memory` step sets the channel's type, and then delivers some lines.
    for steps in [
        "file copy file restore memory",
        "memory copy file restore memory file",
        "memory file memory lose memory file",
        "memory file file lose memory memory file memory",
        "file memory copy memory restore file memory",
    ] {
        println!("{steps}");
        let (mut job, mut lines) = (Job::unchanged(Store::Local), 0);
        for step in steps.split(' ') {
            let mut heads = files_below(&job.path("")).into_iter().filter(|it| !it.starts_with(job.path("copy")));
            let is_sources = |it: &str| it.ends_with("entrance") || it.ends_with(".weir");
            let home = heads.find_map(|it| {
                Some(it.to_str()?.split_once("/ledger/head/").filter(|it| is_sources(it.0))?.0.to_owned())
            });
            let ledger = Path::new(&home.unwrap_or_default()).join("ledger");
            match step {
                "copy" => copy(&ledger, job.path("copy")),
                "lose" => fs::remove_dir_all(&ledger).unwrap(),
                "restore" => fs::remove_dir_all(&ledger).map(|()| copy(job.path("copy"), &ledger)).unwrap(),
                kind => {
                    choose_channel(&mut job, kind);
                    job.log("a.log").append(numbered(lines..lines + 100));
                    lines += 100;
                    job.drain();
                }
            }
        }
        job.assert_exact_and_verified(0..lines);
    }
}

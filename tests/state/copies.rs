//! Ledgers that are cloned with a host's image, moved, or left behind by a host that is gone.

use std::fs;
use std::path::Path;

use super::{copy, crash_after, feed, home};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

on_each_store!(clones_of_one_ledger_write_one_table_side_by_side);

/// A job for another host, which has its own logs and writes the same table.
fn beside(job: &Job) -> Job {
    let mut other = Job::unchanged(job.table.store);
    other.table = job.table.clone();
    other.partition_by("dt=%{eventDate}/");
    other
}

fn clones_of_one_ledger_write_one_table_side_by_side(store: Store) {
    let original = Job::unchanged(store);
    original.drain();
    let jobs = [beside(&original), beside(&original), original];
    jobs[..2].iter().for_each(|clone| copy(home(&jobs[2]), home(clone)));

    let mut agents = jobs.each_ref().map(Job::spawn);
    for round in 0..2 {
        for (first, job) in (3000 * round..).step_by(1000).zip(&jobs) {
            job.log("a.log").append(numbered(first..first + 1000));
        }
        jobs[0].wait_for_events(&mut agents[0], 3000 * (round as usize + 1));
    }
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    jobs[0].assert_exact_and_verified(0..6000);
}

#[test]
fn the_open_files_of_a_ledger_that_was_cloned_in_mid_work_are_published_once() {
    for original_goes_on_first in [false, true] {
        let original = Job::unchanged(Store::Local);
        let (clone, mut agent) = (beside(&original), original.start());
        feed(&original, &mut agent, 0..1000);
        copy(home(&original), home(&clone));
        if original_goes_on_first {
            feed(&original, &mut agent, 1000..2000);
        }
        clone.log("b.log").append(numbered(3000..4000));
        clone.drain();
        feed(&original, &mut agent, if original_goes_on_first { 2000..3000 } else { 1000..3000 });
        agent.stop();
        original.assert_exact_and_verified(0..4000);
    }
}

#[test]
fn a_clone_is_found_out_after_its_table_has_been_renamed() {
    let mut original = Job::unchanged(Store::Local);
    crash_after(&original, 0..1000);
    let clone = beside(&original);
    copy(home(&original), home(&clone));
    clone.log("b.log").append(numbered(1000..1100));
    clone.drain();

    let renamed = original.path("renamed").display().to_string();
    fs::rename(&original.table.root, &renamed).unwrap();
    original.table.root = renamed;
    original.partition_by("dt=%{eventDate}/");
    original.log("a.log").append(numbered(1100..2000));
    original.drain();
    original.assert_exact_and_verified(0..2000);
}

#[test]
fn a_state_folder_that_was_moved_after_a_crash_keeps_its_files_and_its_dead_letters() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("onError", "reject");
    let (log, mut agent) = (job.log("a.log"), job.start());
    log.append("no time here\n");
    feed(&job, &mut agent, 0..10);
    agent.kill();
    fs::rename(job.path("conf"), job.path("elsewhere")).unwrap();
    let moved = job.path("elsewhere/startlog_position.json");
    job.config.source("positionFile", moved.display());
    job.drain();

    let letters = job.run(&["dead-letters", "list", "--json"]).expect_code(0).stdout;
    assert!(letters.contains("no time here"), "{letters}");
    assert_eq!(job.table.events().len() + letters.lines().count(), 11);
    job.verify();
}

#[test]
fn recover_publishes_what_a_dead_agent_left_and_that_agent_repeats_none_of_it() {
    let dead = Job::unchanged(Store::Local);
    let other = beside(&dead);
    crash_after(&dead, 0..1000);
    assert_mentions(&other.run(&["recover"]).expect_code(0).stdout, &["1,000 unpublished events", "--apply"]);
    assert_eq!(dead.table.published().len(), 0);
    other.run(&["recover", "--apply"]).expect_code(0);
    dead.assert_exact_and_verified(0..1000);

    dead.log("a.log").append(numbered(1000..2000));
    dead.drain();
    dead.assert_exact_and_verified(0..2000);
    assert_mentions(&other.run(&["recover"]).expect_code(0).stdout, &["nothing to recover"]);
}

#[test]
fn the_files_of_a_ledger_that_is_gone_fail_verify_and_a_drain_until_they_are_published() {
    let dead = Job::unchanged(Store::Local);
    let other = beside(&dead);
    crash_after(&dead, 0..1000);
    // The dead agent may only be restarting, so its open files are no fault yet.
    other.run(&["verify"]).expect_code(0);
    fs::remove_dir_all(home(&dead)).unwrap();

    assert_mentions(&other.run(&["verify"]).expect_code(1).output(), &["no ledger will publish", "weir recover"]);
    assert_mentions(&other.run(&["run", "--drain"]).expect_code(1).log, &["stranded"]);
    other.run(&["recover", "--apply"]).expect_code(0);
    other.drain();
    dead.assert_exact_and_verified(0..1000);
}

#[test]
fn files_that_have_lost_their_ledger_and_its_backup_fail_verify_until_they_are_acknowledged() {
    let job = Job::unchanged(Store::Local);
    crash_after(&job, 0..1000);
    let staged = job.table.path(&job.table.open()[0]);
    fs::remove_dir_all(Path::new(&staged).ancestors().nth(2).unwrap().join("backup")).unwrap();
    fs::remove_dir_all(home(&job)).unwrap();
    job.drain();

    assert_mentions(&job.run(&["verify"]).expect_code(1).output(), &["no ledger will publish"]);
    assert!(Path::new(&staged).exists());
    job.run(&["verify", "--acknowledge"]).expect_code(0);
    job.run(&["verify"]).expect_code(0);
}

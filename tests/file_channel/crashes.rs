//! Delivery through a file channel is exactly once, whenever the agent dies.

use std::fs;

use super::{assert_empty, folder, numbers, place_of_line, segments, with_channel, without};
use crate::delivery::crashes::{CHECKPOINT_STEPS, MANIFEST_STEPS, crash_at, rolling_job, survive_kills};
use crate::support::assert_mentions;
use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::store::Store;

on_each_store!(twenty_kills_lose_and_repeat_nothing);

/// A job with small segments, so that some are always being closed and deleted.
fn job_with_small_segments(store: Store) -> Job {
    let mut job = with_channel(rolling_job(store));
    job.config.set("channels.c1.maxFileSize", 60_000);
    job
}

fn twenty_kills_lose_and_repeat_nothing(store: Store) {
    let job = job_with_small_segments(store);
    survive_kills(&[&job], Feeder::new([(job.log("a.log"), Rotation::Rename)]));
    assert_empty(&job);
}

#[test]
fn a_crash_at_any_step_of_either_flow_loses_and_repeats_nothing() {
    let mut job = job_with_small_segments(Store::Local);
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::CopyTruncate)]);
    job.drain();
    for step in CHECKPOINT_STEPS {
        // The flows before and after the channel share their failpoints, so also crash the first flow by itself.
        without(&mut job, "sinks", |job| crash_at(job, &mut feeder, step, 3));
        crash_at(&job, &mut feeder, step, 4);
        crash_at(&job, &mut feeder, step, 0);
    }
    for step in ["channel-before-taken", "channel-before-delete"].into_iter().chain(MANIFEST_STEPS) {
        crash_at(&job, &mut feeder, step, 2);
        crash_at(&job, &mut feeder, step, 0);
    }
    let written = feeder.pause();
    job.drain();
    job.assert_exact_and_verified(written);
    assert_empty(&job);
}

/// Leaves an open segment in which the lines 0..100 are committed, and the lines 100..200 are written but not
/// committed.
fn job_killed_with_an_open_segment() -> Job {
    let mut job = with_channel(Job::reference(Store::Local));
    let log = job.log("a.log");
    log.append(numbered(0..100));
    without(&mut job, "sinks", |job| {
        let mut agent = job.spawn_failing("checkpoint-after-sync=1*off->return");
        agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
        log.append(numbered(100..200));
        assert!(agent.wait().was_aborted());
    });
    job
}

#[test]
fn with_no_source_it_delivers_what_was_committed_and_the_source_later_goes_on_from_there() {
    let mut job = job_killed_with_an_open_segment();
    without(&mut job, "sources", Job::drain);
    job.table.assert_exactly_once(0..100);
    job.verify();
    assert_empty(&job);

    let log = job.run(&["run", "--drain"]).expect_code(0).log;
    assert!(!log.contains("not published"), "{log}");
    job.table.assert_exactly_once(0..200);
    job.verify();
}

#[test]
fn with_no_source_it_finds_a_segment_that_a_crash_left_in_staging() {
    for steps in [&["files-after-commit"][..], &["files-after-commit", "adopt-after-move"]] {
        let mut job = with_channel(Job::reference(Store::Local));
        job.log("a.log").append(numbered(0..100));
        for step in steps {
            assert!(without(&mut job, "sinks", |job| job
                .spawn_failing(&format!("{step}=return"))
                .wait()
                .was_aborted()));
        }
        assert!(matches!(&segments(&job)[..], [only] if only.starts_with(folder(&job).join("_weir"))));

        without(&mut job, "sources", Job::drain);
        job.table.assert_exactly_once(0..100);
        job.verify();
        assert_empty(&job);
    }
}

#[test]
fn an_open_segment_whose_ledger_is_gone_is_delivered_as_far_as_it_was_committed() {
    let mut job = job_killed_with_an_open_segment();
    fs::remove_dir_all(folder(&job).join("entrance")).unwrap();
    without(&mut job, "sources", Job::drain);
    job.drain();
    job.table.assert_exactly_once(0..200);
    job.verify();
    assert_empty(&job);
}

#[test]
fn an_open_segment_that_lost_committed_bytes_holds_nothing_up() {
    let job = job_killed_with_an_open_segment();
    let segment = &segments(&job)[0];
    let bytes = fs::read(segment).unwrap();
    fs::write(segment, &bytes[..place_of_line(&bytes, 99)]).unwrap();

    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["torn or damaged", "a gap is recorded"]);
    assert_eq!(numbers(&job), (0..200).filter(|&number| number != 99).collect::<Vec<_>>());
    assert_empty(&job);
}

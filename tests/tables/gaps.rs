//! The gaps and repeats that `weir verify` reports. Each gap is compared with the bytes that the test withheld from the
//! agent.

use serde_json::json;

use super::*;
use crate::file_channel::{segments, with_channel, without};
use crate::spooldir::spooling;
use crate::support::assert_mentions;
use crate::support::log::{Log, Rotation};

on_each_store!(a_skip_fails_the_drain_and_verify_until_it_is_acknowledged_and_a_later_one_fails_again);

/// The kind, start and end of each unacknowledged gap or repeat. `weir verify` must fail if there is any.
#[track_caller]
fn gaps(job: &Job) -> Value {
    let exit = job.run(&["verify", "--json"]);
    let report = exit.json();
    let open = report["gaps"].as_array().unwrap().iter().filter(|gap| gap["isAcknowledged"] == false);
    let open = Vec::from_iter(open.map(|gap| json!([gap["kind"], gap["start"], gap["end"]])));
    exit.expect_code(i32::from(!open.is_empty()));
    open.into()
}

fn set_position(job: &Job, log: &Log, position: u64) {
    fs::write(job.position_file(), json!([{"inode": log.inode(), "pos": position, "file": log.path}]).to_string())
        .unwrap();
}

/// Appends the lines, and returns their offsets.
fn append(log: &Log, numbers: Range<u64>) -> Range<u64> {
    let start = log.open().metadata().unwrap().len();
    log.append(numbered(numbers));
    start..log.size()
}

#[track_caller]
fn drain_with_gap(job: &Job) {
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["a gap is recorded", "--acknowledge"]);
}

fn a_skip_fails_the_drain_and_verify_until_it_is_acknowledged_and_a_later_one_fails_again(store: Store) {
    let job = Job::unchanged(store);
    let log = job.log("a.log");
    append(&log, 0..100);
    job.drain();
    let skipped = append(&log, 100..200);
    append(&log, 200..300);
    set_position(&job, &log, skipped.end);
    drain_with_gap(&job);
    assert_eq!(job.table.events().len(), 200);
    assert_eq!(gaps(&job), json!([["gap", skipped.start, skipped.end]]));
    assert_mentions(&job.run(&["verify"]).expect_code(1).output(), &["a.log", "not read", "1 fault", "--acknowledge"]);

    assert_mentions(&job.run(&["verify", "--acknowledge"]).expect_code(0).stdout, &["Acknowledged: 1", "Sound"]);
    job.drain();
    assert_eq!(gaps(&job), json!([]));

    let skipped = append(&log, 300..400);
    set_position(&job, &log, skipped.end);
    drain_with_gap(&job);
    assert_eq!(gaps(&job), json!([["gap", skipped.start, skipped.end]]));
}

#[test]
fn a_position_that_is_moved_back_fills_its_gap_and_what_is_read_twice_is_a_repeat() {
    let job = Job::unchanged(Store::Local);
    let log = job.log("a.log");
    append(&log, 0..50);
    let repeated = append(&log, 50..100);
    job.drain();
    set_position(&job, &log, append(&log, 100..200).end);
    drain_with_gap(&job);

    set_position(&job, &log, repeated.start);
    assert_eq!(job.drain()["read"], 150);
    assert_eq!(gaps(&job), json!([["repeat", repeated.start, repeated.end]]));
}

#[test]
fn a_log_that_is_replaced_with_no_copy_while_the_agent_is_down_is_a_gap_of_unknown_length() {
    for rotation in [Rotation::Rename, Rotation::CopyTruncate] {
        let job = Job::unchanged(Store::Local);
        let log = job.log("a.log");
        let read = append(&log, 0..100);
        job.drain();
        append(&log, 100..200);
        log.rotate(rotation);
        fs::remove_file(log.generation(1)).unwrap();
        append(&log, 200..300);
        drain_with_gap(&job);
        job.drain();
        assert_eq!(gaps(&job), json!([["gap", read.end, null]]));
    }
}

#[test]
fn bytes_that_were_seen_and_then_truncated_are_a_gap_whether_a_copy_has_some_of_them_or_none() {
    for has_copy in [false, true] {
        let job = Job::unchanged(Store::Local);
        let log = job.log("a.log");
        let copied = append(&log, 0..100);
        fs::copy(&log.path, job.path("copy")).unwrap();
        let last = append(&log, 100..200);
        assert!(job.drain_failing("checkpoint-after-sync=return").was_aborted());
        log.rewrite("");
        if has_copy {
            fs::copy(job.path("copy"), log.generation(1)).unwrap();
        }
        drain_with_gap(&job);
        // Gaps that are found in the same millisecond are listed in either order.
        let first = gaps(&job).as_array().unwrap().iter().min_by_key(|gap| gap[1].as_u64()).cloned().unwrap();
        assert_eq!(first, json!(["gap", if has_copy { copied.end } else { 0 }, last.end]));
    }
}

#[test]
fn rotations_with_nothing_lost_and_the_end_of_old_logs_are_no_gaps() {
    let mut job = Job::unchanged(Store::Local);
    job.config.source("skipToEnd", true);
    let (log, daily) = (job.log("a.log"), job.log("monday.log"));
    append(&log, 1000..1100);
    append(&daily, 1100..1200);
    job.drain();
    for (first, rotation) in [(0, Rotation::Rename), (100, Rotation::CopyTruncate), (200, Rotation::Rename)] {
        append(&log, first..first + 50);
        log.rotate(rotation);
        append(&log, first + 50..first + 100);
        job.drain();
    }
    [log.generation(3), log.generation(2), daily.path].iter().for_each(|old| fs::remove_file(old).unwrap());
    job.drain();
    job.assert_exact_and_verified(0..300);
}

#[test]
fn a_second_ledger_that_starts_after_the_first_one_ended_or_before_is_found_out() {
    let mut job = Job::unchanged(Store::Local);
    let log = job.log("a.log");
    let first = append(&log, 0..100);
    job.drain();
    let (skipped, positions) = (append(&log, 100..200), [job.path("second.json"), job.path("third.json")]);
    job.config.source("positionFile", positions[0].display()).source("skipToEnd", true);
    job.drain();
    assert_eq!(gaps(&job), json!([["gap", skipped.start, skipped.end]]));

    job.config.source("positionFile", positions[1].display()).source("skipToEnd", false);
    job.drain();
    assert_eq!(gaps(&job), json!([["repeat", first.start, first.end]]));
    job.run(&["verify", "--acknowledge"]).expect_code(0);
    assert_eq!(gaps(&job), json!([]));
}

#[test]
fn a_gap_before_a_file_channel_reaches_the_table() {
    let job = with_channel(Job::unchanged(Store::Local));
    let log = job.log("a.log");
    append(&log, 0..100);
    job.drain();
    let skipped = append(&log, 100..200);
    set_position(&job, &log, skipped.end);
    let mut agent = job.start();
    agent.wait_until("verify to fail", || gaps(&job) == json!([["gap", skipped.start, skipped.end]]));
    agent.kill();
}

#[test]
fn the_rest_of_a_spooled_file_that_is_removed_half_read_is_a_gap() {
    let (mut job, spool) = spooling(with_channel(Job::plain(Store::Local)), &[]);
    job.config.set("channels.c1.capacity", 100).set("channels.c1.transactionCapacity", 100).sink("rollSize", 0);
    let line = format!("{}\n", "x".repeat(999));
    spool.put("a.log", line.repeat(50_000));
    // With no sink the channel fills up, which stops the source in the middle of the file.
    without(&mut job, "sinks", |job| {
        let mut agent = job.start();
        agent.wait_until("events in the channel", || !segments(job).is_empty());
        agent.stop();
    });
    fs::remove_file(spool.folder.join("a.log")).unwrap();
    spool.put("a.log", &line);
    drain_with_gap(&job);
    let delivered = job.table.events().len() - 1;
    assert_eq!(gaps(&job), json!([["gap", delivered * 1000, 50_000_000]]));
}

#[test]
fn a_committed_file_that_is_removed_before_it_is_published_is_a_gap() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("one\ntwo\n");
    let mut agent = job.start();
    agent.wait_until("a checkpoint", || job.position(&job.log("a.log")) == Some(8));
    agent.kill();
    job.table.staged().iter().for_each(|file| remove(&job, file));
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["found a gap"]);
    assert_eq!(gaps(&job), json!([["removedFile", 0, 2]]));
    job.run(&["verify", "--acknowledge"]).expect_code(0);
    assert_eq!(gaps(&job), json!([]));
}

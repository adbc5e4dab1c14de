//! A position belongs to a file's content, whatever happens to its name.

use std::fs;
use std::io::Write;

use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::process::Signal;
use crate::support::store::Store;

fn sorted(mut events: Vec<String>) -> Vec<String> {
    events.sort();
    events
}

#[test]
fn a_renamed_log_that_still_matches_is_not_sent_again() {
    let mut job = Job::plain(Store::Local);
    job.follow("shop.log.*");
    let log = job.log("shop.log");
    let mut old_handle = log.open();
    log.append("n1\nn2\nn3\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 3);

    log.rotate(Rotation::Rename);
    old_handle.write_all(b"n4\n").unwrap();
    log.append("n5\n");
    job.wait_for_events(&mut agent, 5);
    agent.stop();
    job.drain();

    assert_eq!(sorted(job.table.events()), ["n1", "n2", "n3", "n4", "n5"]);
}

#[test]
fn a_log_renamed_while_the_agent_is_down_is_delivered_once() {
    for pattern in ["shop.log.*", "shop.log"] {
        let mut job = Job::plain(Store::Local);
        job.follow(pattern);
        let log = job.log("shop.log");
        let mut old_handle = log.open();
        log.append("n1\nn2\nn3\n");
        job.drain();

        log.rotate(Rotation::Rename);
        old_handle.write_all(b"n4\n").unwrap();
        log.append("n5\n");
        job.drain();

        assert_eq!(sorted(job.table.events()), ["n1", "n2", "n3", "n4", "n5"], "following {pattern}");
    }
}

#[test]
fn a_log_renamed_out_of_the_pattern_is_read_to_its_end() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("1\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);

    log.append("2\npart");
    log.rotate(Rotation::Rename);
    log.append("3\n");
    job.wait_for_events(&mut agent, 4);

    assert_eq!(sorted(job.table.committed()), ["1", "2", "3", "part"]);
}

#[test]
fn an_application_may_keep_writing_to_a_log_renamed_out_of_the_pattern() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    let mut old_handle = log.open();
    log.append("1\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);
    log.rotate(Rotation::Rename);
    log.append("2\n");
    job.wait_for_events(&mut agent, 2);

    old_handle.write_all(b"3\n").unwrap();
    job.wait_for_events(&mut agent, 3);
    assert_eq!(job.table.committed(), ["1", "2", "3"]);
}

#[test]
fn a_log_rewritten_in_place_is_read_from_its_start_however_long_it_is() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    let mut agent = job.start();
    for (content, events) in [("aaaa\nbbbb\n", 2), ("c\n", 3), ("dddd\ne\n", 5)] {
        log.rewrite(content);
        job.wait_for_events(&mut agent, events);
    }
    agent.stop();
    assert_eq!(job.table.events(), ["aaaa", "bbbb", "c", "dddd", "e"]);
}

#[test]
fn copytruncate_is_noticed_even_if_the_log_outgrows_its_position_between_two_looks() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);
    log.rotate(Rotation::CopyTruncate);
    log.append(numbered(100..103));
    job.wait_for_events(&mut agent, 103);

    agent.signal(Signal::STOP);
    log.rotate(Rotation::CopyTruncate);
    log.append(numbered(103..303));
    agent.signal(Signal::CONT);
    job.wait_for_events(&mut agent, 303);
    agent.stop();

    job.table.assert_exactly_once(0..303);
}

#[test]
fn the_unread_rest_of_a_truncated_log_is_taken_from_its_copy() {
    for pattern in ["a.log", "a.log.*"] {
        let mut job = Job::reference(Store::Local);
        job.follow(pattern);
        let log = job.log("a.log");
        log.append(numbered(0..100));
        job.drain();
        log.append(numbered(100..200));
        log.rotate(Rotation::CopyTruncate);
        log.append(numbered(200..500));
        job.drain();
        job.table.assert_exactly_once(0..500);
    }
}

#[test]
fn generations_that_came_and_went_while_the_agent_was_down_are_delivered() {
    for rotation in [Rotation::Rename, Rotation::CopyTruncate] {
        let job = Job::reference(Store::Local);
        let log = job.log("a.log");
        log.append(numbered(0..50));
        job.drain();
        for start in [50, 150, 250] {
            log.append(numbered(start..start + 100));
            log.rotate(rotation);
        }
        log.append(numbered(350..400));
        job.drain();
        assert_eq!(job.drain()["read"], 0);
        job.table.assert_exactly_once(0..400);
    }
}

#[test]
fn generations_from_before_the_first_start_are_left_alone() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("history\n");
    log.rotate(Rotation::Rename);
    log.append("1\n");
    job.drain();
    log.rotate(Rotation::Rename);
    log.append("2\n");
    job.drain();
    assert_eq!(job.table.events(), ["1", "2"]);
}

#[test]
fn a_new_log_in_a_deleted_ones_place_is_read_from_its_start() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..10));
    job.drain();
    // Many file systems give the new file the old file's inode.
    fs::remove_file(&log.path).unwrap();
    log.append(numbered(10..50));
    // The agent cannot know whether the old log had grown, so it records a gap.
    assert!(job.run(&["run", "--drain"]).expect_code(1).log.contains("replaced while the agent was down"));
    job.table.assert_exactly_once(0..50);
}

#[test]
fn another_log_whose_name_looks_rotated_is_not_read_when_both_rotate() {
    let mut job = Job::plain(Store::Local);
    job.follow("access[.]log");
    let (ours, theirs) = (job.log("access.log"), job.log("access_8080.log"));
    for line in ["1\n", "2\n", "3\n"] {
        ours.append(line);
        theirs.append("theirs\n");
        job.drain();
        ours.rotate(Rotation::Rename);
        theirs.rotate(Rotation::Rename);
    }
    assert_eq!(job.table.events(), ["1", "2", "3"]);
}

#[test]
fn a_backup_with_a_rotated_name_is_not_a_missed_generation() {
    for rotation in [Rotation::Rename, Rotation::CopyTruncate] {
        let job = Job::reference(Store::Local);
        let log = job.log("a.log");
        log.append(numbered(0..50));
        job.drain();
        fs::copy(&log.path, job.log("a.log.20240101").path).unwrap();
        log.append(numbered(50..100));
        job.drain();
        log.rotate(rotation);
        log.append(numbered(100..150));
        job.drain();
        job.table.assert_exactly_once(0..150);
    }
}

#[test]
fn a_copy_under_any_name_is_found_among_many() {
    let job = Job::reference(Store::Local);
    let logs: Vec<_> = (0..300).map(|number| (number * 3, job.log(&format!("app{number}x.log")))).collect();
    logs.iter().for_each(|(first, log)| log.append(numbered(*first..first + 1)));
    job.drain();
    for (first, log) in &logs {
        log.append(numbered(first + 1..first + 2));
        fs::copy(&log.path, log.path.with_extension("old")).unwrap();
        log.rewrite(numbered(first + 2..first + 3));
    }
    job.drain();
    job.table.assert_exactly_once(0..900);
}

#[test]
fn a_start_before_the_logs_volume_is_mounted_forgets_no_position() {
    let job = Job::reference(Store::Local);
    job.log("a.log").append(numbered(0..50));
    job.drain();
    fs::rename(job.path("middlelog"), job.path("volume")).unwrap();
    fs::create_dir(job.path("middlelog")).unwrap();
    assert!(job.run(&["run", "--drain"]).expect_code(0).log.contains("no file matches"));

    fs::rename(job.path("volume"), job.path("middlelog")).unwrap();
    job.log("a.log").append(numbered(50..100));
    job.drain();
    job.table.assert_exactly_once(0..100);
}

#[test]
fn a_drain_waits_to_tell_a_log_that_begins_like_another_from_an_unfinished_copy() {
    let job = Job::plain(Store::Local);
    job.log("app.log").append("starting\nready\n");
    job.drain();
    job.log("app-2.log").append("starting\n");
    assert_eq!(job.drain()["read"], 1);
    job.log("app-2.log").append("failed\n");
    job.drain();
    assert_eq!(sorted(job.table.events()), ["failed", "ready", "starting", "starting"]);
}

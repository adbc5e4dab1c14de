//! Lines that are unfinished, wide, or wrapped by a container's runtime.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::log::Rotation;
use crate::support::store::Store;

fn make_old(job: &Job, name: &str) {
    job.log(name).open().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
}

#[test]
fn a_running_agent_shows_an_unfinished_line_and_keeps_it_however_old_it_is() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("whole\ncard 4111 1111");
    make_old(&job, "a.log");
    let mut agent = job.start();
    agent.wait_until("the line in the status", || job.status().contains("the last 14 bytes of"));
    job.log("a.log").append(" 1111 1111\n");
    job.wait_for_events(&mut agent, 2);
    assert_eq!(job.table.committed(), ["whole", "card 4111 1111 1111 1111"]);
}

#[test]
fn an_unfinished_line_is_sent_once_its_file_is_rotated_or_deleted() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("a\nrotated");
    job.log("b.log").append("b\ndeleted");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 2);
    job.log("a.log").rotate(Rotation::Rename);
    job.wait_for_events(&mut agent, 3);
    fs::remove_file(job.log("b.log").path).unwrap();
    job.wait_for_events(&mut agent, 4);
    assert_eq!(job.table.committed()[2..], ["rotated", "deleted"]);
}

#[test]
fn a_line_that_copytruncate_cuts_in_two_is_joined() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("whole\nfirst half");
    job.drain();
    log.rotate(Rotation::CopyTruncate);
    log.append(", second half\nlast\n");
    job.drain();
    assert_eq!(job.table.events(), ["whole", "first half, second half", "last"]);
}

#[test]
fn a_drain_sends_an_unfinished_line_only_from_a_quiet_file_and_its_rest_is_a_dead_letter() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("whole\npart");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).output(), &["a.log", "no newline yet"]);
    assert_eq!(job.table.events(), ["whole"]);

    make_old(&job, "a.log");
    job.drain();
    log.append(" and its rest\nnext\n");
    job.drain();
    assert_eq!(job.table.events(), ["whole", "part", "next"]);
    assert_eq!(Vec::from_iter(job.dead_letters().iter().map(|it| &it["body"])), [" and its rest"]);
}

#[test]
fn a_file_that_has_just_grown_is_not_quiet_whatever_its_own_time_says() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("whole\n");
    job.drain();
    job.log("a.log").append("part");
    make_old(&job, "a.log");
    job.drain();
    assert_eq!(job.table.events(), ["whole"]);
}

#[test]
fn a_utf_16_log_is_read_as_text() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let job = Job::plain(Store::Local);
        for text in ["\u{feff}first\r\n上海 \u{a0a}\r\nthi", "rd\r\n"] {
            job.log("a.log").append(Vec::from_iter(text.encode_utf16().flat_map(to_bytes)));
            job.drain();
        }
        assert_eq!(job.table.events(), ["first", "上海 \u{a0a}", "third"]);
    }
}

#[test]
fn a_containers_lines_are_unwrapped_and_their_pieces_joined_across_a_restart_and_a_rotation() {
    const TIME: &str = "2020-07-21T06:21:48.298702110Z";
    let cri = |stream: &str, text: &str| match text.strip_suffix('\n') {
        Some(text) => format!("{TIME} {stream} F {text}\n"),
        None => format!("{TIME} {stream} P {text}\n"),
    };
    let docker = |stream: &str, text: &str| format!("{}\n", json!({"log": text, "stream": stream, "time": TIME}));
    for wrap in [cri, docker] {
        let mut job = Job::plain(Store::Local);
        job.config.source("format", "container").set("sinks.k1.serializer", "header_and_text");
        let log = job.log("0.log");
        log.append([wrap("stdout", "short\n"), wrap("stdout", "a \"long\""), wrap("stderr", "between\n")].concat());
        job.drain();
        log.append(wrap("stdout", " line"));
        log.rotate(Rotation::Rename);
        log.append([&wrap("stdout", " ends\n"), "not wrapped\n"].concat());
        job.drain();

        let events = job.table.events();
        let expected = [("stdout", "short"), ("stdout", "a \"long\" line ends"), ("stderr", "between")];
        assert_eq!(events.len(), expected.len(), "{events:?}");
        for (event, (stream, body)) in events.iter().zip(expected) {
            assert_mentions(event, &[&format!("stream={stream}"), TIME, "timestamp=1595312508298"]);
            assert!(event.ends_with(&format!("}} {body}")), "{event}");
        }
        assert_eq!(Vec::from_iter(job.dead_letters().iter().map(|it| &it["body"])), ["not wrapped"]);
    }
}

//! No event can stop the flow. Each event is delivered, or becomes a dead letter.

use std::fs;
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{joined, numbered, with_time};
use crate::support::log::Log;
use crate::support::seeded;
use crate::support::store::Store;
use crate::support::table::partition_of;

on_each_store!(a_header_cannot_lead_out_of_the_table_or_hide_from_hive, a_header_too_long_for_a_path_is_a_dead_letter);

#[test]
fn bytes_that_are_not_utf8_pass_unchanged_and_keep_their_day() {
    let job = Job::reference(Store::Local);
    let mut line = with_time(2, "1595312507640");
    let inside_a_string = line.len() - 5;
    line[inside_a_string] = 0xff;
    job.log("a.log").append(joined([&line]));
    job.drain();
    let [file] = job.table.published().try_into().unwrap();
    assert_eq!((partition_of(&file), job.table.bodies(&file)), ("dt=2020-07-21", vec![line]));
}

#[test]
fn random_damage_to_lines_loses_none() {
    let job = Job::reference(Store::Local);
    let mut random = seeded();
    let mut log = numbered(0..5000);
    for _ in 0..10_000 {
        let place = random.usize(..log.len() - 1);
        log[place] = random.u8(..);
    }
    log.extend(joined([r#"{"a":"#.repeat(100_000), "[".repeat(100_000)]));
    job.log("a.log").append(&log);
    job.drain();

    let lines = log.strip_suffix(b"\n").unwrap().split(|&byte| byte == b'\n');
    let mut expected: Vec<_> = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    let mut delivered: Vec<_> = job.table.published().iter().flat_map(|file| job.table.bodies(file)).collect();
    expected.sort();
    delivered.sort();
    assert!(delivered == expected);
}

const HUGE: usize = 64 << 20;

/// Writes something huge between the lines `n1` and `n3`, checks that both lines arrive, and returns the only dead
/// letter.
fn divert_under_a_limit_of_1_mib(write_huge: impl Fn(&Log)) -> Value {
    let mut job = Job::plain(Store::Local);
    job.config.source("maxEventSize", "1MiB");
    let log = job.log("a.log");
    log.append("n1\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);
    let before = agent.peak_memory().unwrap();

    write_huge(&log);
    log.append("n3\n");
    job.wait_for_events(&mut agent, 2);
    let growth = agent.peak_memory().unwrap() - before;
    let exit = agent.stop();

    assert_eq!(job.table.events(), ["n1", "n3"]);
    assert!(growth < HUGE as u64 / 2, "memory grew by {growth} bytes");
    assert_mentions(&exit.logged_at("WARN").join("\n"), &["a.log", "offset 3"]);
    let [letter] = job.dead_letters().try_into().unwrap();
    assert_eq!(letter["offset"], 3);
    assert_mentions(letter["stream"].as_str().unwrap(), &["a.log"]);
    letter
}

#[test]
fn a_line_over_the_limit_is_a_dead_letter_and_is_never_held_whole() {
    let letter = divert_under_a_limit_of_1_mib(|log| log.append(joined([vec![b'x'; HUGE]])));
    assert_mentions(letter["reason"].as_str().unwrap(), &["maxEventSize"]);
    assert!(letter["body"].as_str().unwrap().len() <= 1 << 20);
}

#[test]
fn a_hole_of_nul_bytes_does_not_swallow_the_line_after_it() {
    let letter = divert_under_a_limit_of_1_mib(|log| log.open().set_len(HUGE as u64).unwrap());
    assert_mentions(letter["reason"].as_str().unwrap(), &["NUL"]);
}

#[test]
fn a_line_of_16_mib_passes_through_the_guest_and_a_longer_one_is_diverted() {
    let job = Job::reference(Store::Local);
    let padded = |size: usize| {
        let line = with_time(0, "1595312507640");
        [vec![b'.'; size - line.len()], line].concat()
    };
    job.log("a.log").append(joined([padded(16 << 20), padded((16 << 20) + 1), padded(1000)]));

    let counts = job.drain();

    assert_eq!(["read", "written", "rejected"].map(|count| &counts[count]), [3, 2, 1]);
    assert_eq!(job.table.partitions()["dt=2020-07-21"].iter().map(String::len).collect::<Vec<_>>(), [16 << 20, 1000]);
}

#[test]
fn an_event_with_no_time_for_the_paths_escapes_is_a_private_dead_letter() {
    let mut job = Job::reference(Store::Local);
    job.partition_by("%Y%m%d");
    let good = with_time(0, "1595312507640");
    job.log("a.log").append(joined([&good[..], b"no time", b"\xff\xfe", &good]));

    assert_eq!(job.drain()["rejected"], 2);

    assert_eq!(job.table.partitions()["20200721"].len(), 2);
    let [text, binary] = job.dead_letters().try_into().unwrap();
    assert_eq!(text["body"], "no time");
    assert_eq!(text["offset"], good.len() + 1);
    assert_eq!(text["headers"]["eventDate"], "unknow");
    assert_mentions(text["refusedBy"].as_str().unwrap(), &["k1"]);
    assert_mentions(text["reason"].as_str().unwrap(), &["timestamp"]);
    assert_eq!(BASE64_STANDARD.decode(binary["bodyBase64"].as_str().unwrap()).unwrap(), b"\xff\xfe");
    assert_ne!(text["id"], binary["id"]);
    for file in job.dead_letter_files() {
        assert_eq!(fs::metadata(file).unwrap().mode() & 0o077, 0);
    }
}

#[test]
fn a_timestamp_that_is_no_number_does_not_stop_a_sequence_file() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("fileType", "SequenceFile").source("headers.f1.timestamp", "yesterday");
    job.log("a.log").append("one\ntwo\n");
    job.drain();
    assert_eq!(job.table.events().len() + job.dead_letters().len(), 2);
}

/// A job with one log for each value. The log's events have the value as their header `to`, and the log's only line is
/// its index.
fn job_partitioned_by(store: Store, values: &[&str]) -> Job {
    let mut job = Job::plain(store);
    job.partition_by("%{to}");
    let groups: Vec<_> = (0..values.len()).map(|index| format!("f{index}")).collect();
    job.config.source("filegroups", groups.join(" "));
    for (index, value) in values.iter().enumerate() {
        let log = job.log(&format!("{index}.log"));
        log.append(format!("{index}\n"));
        job.config.source(&format!("filegroups.f{index}"), log.path.display());
        job.config.source(&format!("headers.f{index}.to"), value);
    }
    job
}

fn a_header_cannot_lead_out_of_the_table_or_hide_from_hive(store: Store) {
    let values = ["..", "../outside", ".", "a/b", "12:30", "_weir", ".hidden", r"a\u0000b", r"a\nb", "50%", "九江"];
    let job = job_partitioned_by(store, &values);
    job.drain();

    let files = job.table.seen_by_hive();
    assert_eq!(files.len(), values.len(), "{files:?}");
    assert!(files.iter().all(|file| file.matches('/').count() == 1), "{files:?}");
    for folder in ["a%2Fb", "12%3A30", "50%25", "九江"] {
        assert!(files.iter().any(|file| partition_of(file) == folder), "no {folder} in {files:?}");
    }
}

fn a_header_too_long_for_a_path_is_a_dead_letter(store: Store) {
    let job = job_partitioned_by(store, &[&"x".repeat(300), "fine", &"九".repeat(100), &":".repeat(100)]);
    assert_eq!(job.drain()["rejected"], 3);
    assert_eq!(job.table.partitions(), [("fine".to_owned(), vec!["1".to_owned()])].into());
    assert_eq!(job.dead_letters().len(), 3);
}

#[test]
fn a_missing_header_expands_to_nothing_with_a_warning() {
    let mut job = Job::plain(Store::Local);
    job.partition_by("x/%{nowhere}/y");
    job.log("a.log").append("foo\n");
    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_eq!(job.table.partitions()["x/y"], ["foo"]);
    assert_mentions(&exit.logged_at("WARN").join("\n"), &["nowhere"]);
}

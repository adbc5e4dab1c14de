//! The `file_roll` sink.

use chrono::{NaiveDateTime, TimeDelta, Utc};

use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::process::Process;
use crate::support::store::Store;

fn rolling(keys: &[(&str, &str)]) -> Job {
    let mut job = Job::plain(Store::Local);
    job.config
        .remove("sinks.k1.hdfs")
        .set("sinks.k1.type", "FILE_ROLL")
        .set("sinks.k1.sink.directory", &job.table.root);
    keys.iter().for_each(|(key, value)| _ = job.config.set(&format!("sinks.k1.sink.{key}"), value));
    job
}

#[test]
fn a_file_appears_under_its_name_when_it_closes() {
    let job = rolling(&[("rollInterval", "0"), ("pathManager.prefix", "app-"), ("pathManager.extension", "log")]);
    job.log("a.log").append("one\ntwo\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 2);
    assert_eq!(job.table.seen_by_hive(), [""; 0]);
    agent.stop();

    let [file] = job.table.published().try_into().unwrap();
    assert!(fancy_regex::Regex::new(r"^app-\d{13}-\d+\.log$").unwrap().is_match(&file).unwrap(), "{file}");
    assert_eq!(job.table.bytes(&file), b"one\ntwo\n");
}

#[test]
fn the_timer_closes_a_file_with_no_further_traffic_and_rolltime_names_it_in_local_time() {
    let job = rolling(&[("rollInterval", "1"), ("pathManager", "ROLLTIME")]);
    job.log("a.log").append("one\n");
    let in_shanghai = || Utc::now().naive_utc() + TimeDelta::hours(8);
    let before = in_shanghai() - TimeDelta::seconds(1);
    let mut agent = Process::spawn(job.command(&["run"]).env("TZ", "Asia/Shanghai"));
    agent.wait_until("a closed file", || !job.table.published().is_empty());
    agent.stop();

    let [file] = job.table.published().try_into().unwrap();
    let named = NaiveDateTime::parse_from_str(file.split_once('-').unwrap().0, "%Y%m%d%H%M%S").unwrap();
    assert!((before..=in_shanghai()).contains(&named), "{file}");
}

#[test]
fn crashes_lose_and_repeat_nothing() {
    let job = rolling(&[("rollInterval", "1")]);
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    for failpoint in ["checkpoint-after-sync=4*off->return", "before-publish=1*off->return", "after-publish=return"] {
        let mut agent = job.spawn_failing(failpoint);
        feeder.feed_until(failpoint, || agent.has_exited());
        assert!(agent.wait().was_aborted());
    }
    let written = feeder.pause();
    job.drain();

    let found: Vec<u8> = job.table.published().iter().flat_map(|file| job.table.bytes(file)).collect();
    let sorted = |text: &[u8]| {
        let mut lines: Vec<_> = text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        lines.sort();
        lines
    };
    assert!(sorted(&found) == sorted(&numbered(written)));
    job.table.assert_nothing_is_left_over();
}

//! `weir verify`, which compares a table's files with its manifest. The crash and fault tests run it too.

use super::*;
use crate::support::assert_mentions;
use crate::support::feeder::Feeder;
use crate::support::log::Rotation;
use crate::support::process::Process;

on_each_store!(each_deleted_cut_changed_or_added_file_is_named, a_live_agent_causes_no_alarm);

/// Runs `weir verify`, and returns the name and the state of each file that it reports.
#[track_caller]
fn findings(job: &Job, args: &[&str], code: i32) -> Vec<(String, String)> {
    let report = job.run(&[&["verify", "--json"], args].concat()).expect_code(code).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut found =
        Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|it| (text(&it["file"]), text(&it["state"]))));
    found.sort();
    found
}

fn each_deleted_cut_changed_or_added_file_is_named(store: Store) {
    let job = delivered(store, 0..2000);
    let report = job.verify();
    assert_eq!([&report["files"], &report["events"], &report["flows"][0]["read"]], [5, 2000, 2000]);
    let [deleted, cut, changed, _, last] = job.table.published().try_into().unwrap();

    remove(&job, &deleted);
    let bytes = job.table.bytes(&cut);
    put(&job, &cut, &bytes[..bytes.len() - 1]);
    let mut bytes = job.table.bytes(&changed);
    *bytes.last_mut().unwrap() ^= 1;
    put(&job, &changed, &bytes);
    let added = format!("{last}.copy");
    put(&job, &added, b"more");

    let all = [(&deleted, "missing"), (&cut, "altered"), (&changed, "altered"), (&added, "unknown")];
    let all = all.map(|(file, state)| (file.clone(), state.to_owned()));
    assert_eq!(findings(&job, &[], 1), all);
    for (file, state) in &all {
        assert_eq!(findings(&job, &[&file[..file.find('/').unwrap()]], 1), [(file.clone(), state.clone())]);
    }
    assert_eq!(findings(&job, &[DAY], 0), []);
    assert_eq!(findings(&job, &["--quick"], 1), [&all[..2], &all[3..]].concat());
    assert_eq!(findings(&job, &["--allow-unknown", "dt=unknow"], 0), all[3..]);
    let text = job.run(&["verify"]).expect_code(1).output();
    assert_mentions(
        &text,
        &[&deleted, &cut, &changed, &added, "2,000 read = 2,000 written + 0 dropped + 0 rejected", "4 faults"],
    );
}

fn a_live_agent_causes_no_alarm(store: Store) {
    let mut job = Job::reference(store);
    job.config.sink("rollSize", 100_000);
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    let agent = job.start();
    let before = job.table.published().len();
    feeder.feed_until("a new published file", || job.table.published().len() > before);
    for _ in 0..8 {
        let mut verify = Process::spawn(&mut job.command(&["verify"]));
        feeder.feed_until("the end of verify", || verify.has_exited());
        verify.wait().expect_code(0);
    }
    let written = feeder.pause();
    agent.stop();
    job.drain();
    assert_eq!(job.verify()["events"], written.end);
}

#[test]
fn a_staged_file_in_the_manifest_is_on_its_way_until_it_is_removed() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 2);
    job.log("a.log").append("one\ntwo\nthree\n");
    assert!(job.spawn_failing("before-publish=return").wait().was_aborted());

    let [(file, state)] = findings(&job, &[], 0).try_into().unwrap();
    assert_eq!(state, "onItsWay");
    job.table.staged().iter().for_each(|file| remove(&job, file));
    assert_eq!(findings(&job, &[], 1), [(file, "missing".to_owned())]);
}

#[test]
fn flumes_files_are_named_and_are_no_fault() {
    let job = delivered(Store::Local, 0..100);
    put(&job, FLUME_FILE, b"old\n");
    put(&job, &format!("{DAY}/_SUCCESS"), b"");
    assert_eq!(findings(&job, &[], 0), [(FLUME_FILE.to_owned(), "flume".to_owned())]);
}

#[test]
fn a_dropped_partition_is_missing_until_it_is_forgotten() {
    let job = delivered(Store::Local, 0..500);
    remove(&job, DAY);
    remove(&job, "dt=unknow");
    assert_mentions(&job.run(&["verify"]).expect_code(1).log, &["2 faults", "--forget"]);

    job.run(&["verify", "--forget"]).expect_code(2);
    assert_eq!(findings(&job, &["--forget", DAY], 0)[0].1, "forgotten");
    assert_eq!(findings(&job, &[], 1).len(), 1);
    job.run(&["verify", "--forget", "dt=*"]).expect_code(0);

    job.log("a.log").append(numbered(500..1000));
    job.drain();
    assert_eq!(job.verify()["flows"][0]["written"], 1000);
}

#[test]
fn files_that_went_with_their_manifest_file_are_missed_in_the_totals() {
    let job = delivered(Store::Local, 0..100);
    let manifest_files = job.table.store.list(&job.table.path("_weir/accounts"));
    let first = [
        job.table.published(),
        Vec::from_iter(manifest_files.iter().map(|(name, _)| format!("_weir/accounts/{name}"))),
    ];
    job.log("a.log").append(numbered(100..200));
    job.drain();
    first.concat().iter().for_each(|file| remove(&job, file));
    assert_mentions(
        &job.run(&["verify"]).expect_code(1).stdout,
        &["100 in booked files + 100 not booked", "do not add up"],
    );
}

#[test]
fn the_equation_allows_for_a_guest_that_splits_and_rejects() {
    let mut job = Job::plain(Store::Local);
    assert_mentions(&job.run(&["verify"]).expect_code(1).log, &["does not exist"]);
    job.config.source("interceptors", "i1").guest("type", "split").guest("field", "data").guest("onError", "reject");
    job.log("a.log").append(joined([r#"{"data":[1,2,3]}"#, "not JSON"]));
    job.drain();
    let text = job.run(&["verify"]).expect_code(0).stdout;
    assert_mentions(&text, &["2 read + 2 added by guests = 3 written + 0 dropped + 1 rejected"]);
}

#[test]
fn an_original_that_is_put_back_beside_its_replacement_is_repeated() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 1);
    job.log("a.log").append("one\ntwo\n");
    job.drain();
    let original = job.table.published().remove(0);
    let bytes = job.table.bytes(&original);
    job.run(&["compact"]).expect_code(0);
    assert_eq!(job.verify()["files"], 1);

    put(&job, &original, &bytes);
    assert_eq!(findings(&job, &[], 1), [(original, "repeated".to_owned())]);
}

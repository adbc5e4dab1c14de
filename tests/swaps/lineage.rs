//! The lineage in the manifest, which records the guests that each file's events passed through.

use serde_json::json;

use super::guests::{DROP, TRAP, configurable, digest, on, version, version_that};
use super::*;
use crate::file_channel::with_channel;

/// The offset of a line in the log.
fn offset(number: u64) -> usize {
    lines(0..number).iter().map(|line| line.len() + 1).sum()
}

/// The guest's digest and the source ranges of each file, which must have one lineage run.
#[track_caller]
fn lineage_runs(job: &Job) -> Vec<Value> {
    let summary = |file: Value| {
        let [lineage_run] = file["stretches"].as_array().unwrap().clone().try_into().unwrap();
        json!([lineage_run["lineage"]["guests"][0]["digest"], lineage_run["ranges"]])
    };
    job.table.assert_matches_manifest().files.into_values().map(summary).collect()
}

/// `events` of these lines have passed the guest, including the first and the last.
fn lineage_run(job: &Job, guest: &TestGuest, numbers: Range<u64>, events: u64) -> Value {
    json!([digest(guest), [[job.log("a.log").path, offset(numbers.start), offset(numbers.end - 1), events]]])
}

/// For each version: the bytes of the log that it has read, and how many events it has dropped.
#[track_caller]
fn versions(job: &Job) -> Value {
    let summary = |version: &Value| {
        let stretches = version["stretches"].as_array().unwrap().iter();
        json!([Vec::from_iter(stretches.map(|it| [&it["start"], &it["end"]])), version["dropped"]])
    };
    job.run(&["versions", "--json"]).expect_code(0).json()["versions"].as_array().unwrap().iter().map(summary).collect()
}

#[test]
fn a_swap_and_a_rollback_give_each_version_its_file_and_its_exact_stretches_through_a_kill() {
    let (first, second) = (version("v1"), version("v2"));
    let mut job = job_with(&first);
    job.partition_by("");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..10);
    swap(&job, &second, &["--force"]).expect_code(0);
    feed(&job, &mut agent, 10..15);
    feed(&job, &mut agent, 15..30);
    ask(&job, &["rollback", "i1"]).expect_code(0);
    feed(&job, &mut agent, 30..35);
    agent.kill();
    job.drain();

    assert_eq!(lineage_runs(&job), [lineage_run(&job, &first, 0..35, 15), lineage_run(&job, &second, 10..30, 20)]);
    let [a, b, c] = [10, 30, 35].map(offset);
    assert_eq!(versions(&job), json!([[[[0, a], [b, c]], 0], [[[a, b]], 0]]));
}

#[test]
fn the_batch_that_reverts_a_swap_is_attributed_to_the_guest_that_took_it_over() {
    let (first, faulty) = (version("v1"), version_that("v2", &on('!', TRAP)));
    let mut job = job_with(&first);
    job.config.guest("wasm.revertAfter", 1);
    job.partition_by("");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..3);
    swap(&job, &faulty, &["--force"]).expect_code(0);
    feed(&job, &mut agent, 3..7);
    feed(&job, &mut agent, 7..20);
    agent.stop();

    assert_eq!(lineage_runs(&job), [lineage_run(&job, &first, 0..20, 16), lineage_run(&job, &faulty, 3..7, 4)]);
}

#[test]
fn events_that_waited_in_a_file_channel_keep_the_guests_that_shaped_them() {
    let guests = [(version("v1"), 0..10), (version("v2"), 10..25)];
    let mut job = with_channel(job_with(&guests[0].0));
    job.partition_by("");
    for (guest, numbers) in &guests {
        put(&job, "guest.wasm", guest);
        append(&job, numbers.clone());
        crate::file_channel::without(&mut job, "sinks", Job::drain);
    }
    crate::file_channel::without(&mut job, "sources", Job::drain);

    assert_eq!(
        lineage_runs(&job),
        guests.map(|(guest, numbers)| lineage_run(&job, &guest, numbers.clone(), numbers.count() as u64))
    );
}

#[test]
fn other_settings_have_another_digest_and_are_not_shown() {
    let mut job = job_with(&configurable());
    job.partition_by("");
    for (setting, numbers) in [("hush-1", 0..1), ("hush-2", 1..2), ("hush-1", 2..3)] {
        job.config.guest("name", setting);
        append(&job, numbers);
        job.drain();
    }

    let manifest = job.table.assert_matches_manifest();
    let guests: Vec<_> = manifest.files.values().map(|file| &file["stretches"][0]["lineage"]["guests"][0]).collect();
    assert!(guests[0] == guests[2] && guests[0]["settings"] != guests[1]["settings"], "{guests:?}");
    assert_eq!((&guests[0]["digest"], guests[0]["settings"].as_str().map(str::len)), (&guests[1]["digest"], Some(17)));
    assert!(!format!("{manifest:?}").contains("hush"));
}

#[test]
fn each_version_has_its_true_count_of_dropped_events_even_after_a_kill() {
    let (keeper, dropper) = (version_that("v1", &on('!', DROP)), version_that("v1", DROP));
    let job = job_with(&keeper);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..10);
    swap(&job, &dropper, &["--force"]).expect_code(0);
    feed(&job, &mut agent, 10..20);
    feed(&job, &mut agent, 20..30);
    agent.kill();
    job.drain();

    let manifest = job.table.assert_matches_manifest();
    assert_eq!((&manifest.counts()["written"], &manifest.counts()["dropped"]), (&json!(9), &json!(21)));
    assert_eq!(versions(&job), json!([[[[0, offset(10)]], 1], [[[offset(10), offset(30)]], 20]]));
}

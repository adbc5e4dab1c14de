//! `weir expire` and `hdfs.retention`, the compaction that agents do by themselves, and `weir verify --adopt`.

use std::fs;

use chrono::{Days, Utc};
use serde_json::Value;

use super::{command, put, report, run};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::manifest::Manifest;
use crate::support::metastore::Metastore;
use crate::support::process::Process;
use crate::support::store::Store;

on_each_store!(an_expiry_can_be_killed_at_each_step_and_a_late_event_is_dropped_and_counted);

const EXPIRE: &[&str] = &["expire", "--older-than", "90d", "--apply"];

fn job(store: Store) -> Job {
    let mut job = Job::reference(store);
    job.config
        .guest("type", "event-time")
        .guest("field", "ts")
        .sink("fileType", "DataStream")
        .sink("complete.after", "1h");
    job
}

fn day(days_ago: u64) -> String {
    (Utc::now().date_naive() - Days::new(days_ago)).to_string()
}

fn append(job: &Job, days: &[&String]) {
    job.log("a.log").append(joined(days.iter().map(|day| format!(r#"{{"ts":"{day}T10:00:00Z"}}"#))));
}

fn folders(job: &Job) -> Vec<String> {
    let mut days = Vec::from_iter(
        job.table.store.list(&job.table.root).into_iter().filter_map(|it| Some(it.0.strip_prefix("dt=")?.to_owned())),
    );
    days.sort();
    days
}

fn marker(job: &Job, day: &str) -> Option<Value> {
    serde_json::from_slice(&job.table.store.read(&job.table.path(&format!("dt={day}/_SUCCESS")))?).ok()
}

fn an_expiry_can_be_killed_at_each_step_and_a_late_event_is_dropped_and_counted(store: Store) {
    let (job, [older, old, young]) = (job(store), [200, 100, 10].map(day));
    for _ in 0..2 {
        append(&job, &[&older, &old, &young]);
        job.drain();
    }
    run(&job, &["compact", &format!("dt={old}")]).expect_code(0);
    assert_mentions(&run(&job, &EXPIRE[..3]).expect_code(0).stdout, &[&older, &old, "4 events, 2 originals"]);
    assert_eq!(folders(&job).len(), 3);

    let steps = [
        "expire-after-notice",
        "rewrite-after-leaving",
        "expire-before-folders",
        "expire-before-manifest",
        "expire-before-removal",
    ];
    for step in steps {
        assert!(
            Process::spawn(command(&job, EXPIRE).env("FAILPOINTS", format!("{step}=return"))).wait().was_aborted(),
            "{step}"
        );
        run(&job, &["verify", "--wait", "0s"]).expect_code(i32::from(step == "rewrite-after-leaving"));
    }
    run(&job, EXPIRE).expect_code(0);
    assert_eq!((folders(&job), Manifest::of(&job.table).files.len()), (vec![young.clone()], 2));
    assert_mentions(&run(&job, &["originals", "list"]).stdout, &["No originals"]);

    append(&job, &[&old, &young]);
    let counts = job.drain();
    assert_eq!([&counts["written"], &counts["dropped"], &counts["counters"]["k1.expired"]], [1, 1, 1]);
    let redone = report(&job, &["redo", "1", "--apply"]);
    assert_eq!([&redone["written"], &redone["expired"]], [3, 5]);
    assert_eq!((folders(&job), &job.verify()["events"]), (vec![young], &3.into()));
}

#[test]
fn an_expiry_takes_the_open_files_of_a_running_agent_too() {
    let (mut job, [old, young]) = (job(Store::Local), [100, 0].map(day));
    job.config.remove("sinks.k1.hdfs.complete").remove("sources.r1.checkpoint");
    append(&job, &[&old]);
    job.drain();
    let mut agent = job.start();
    append(&job, &[&old, &young]);
    job.wait_for_events(&mut agent, 3);
    assert_eq!(report(&job, EXPIRE)["partitions"][0]["events"], 2);
    // The ledger still lists the file that has expired.
    agent.kill();
    let mut agent = job.start();
    append(&job, &[&old, &young]);
    job.wait_for_events(&mut agent, 2);
    agent.stop();
    job.verify();
    run(&job, EXPIRE).expect_code(0);
    assert_eq!((folders(&job), &job.verify()["events"]), (vec![young], &2.into()));
}

#[test]
fn an_expiry_removes_the_folders_that_it_empties_and_no_other_programs_subfolder() {
    let (mut job, [older, old]) = (job(Store::Local), [200, 100].map(day));
    job.partition_by("dt=%{eventDate}/hr=%H");
    append(&job, &[&older, &old]);
    job.drain();
    put(&job, &format!("dt={old}/hr=10/extracts/a"), "kept");
    run(&job, EXPIRE).expect_code(0);
    assert_eq!((job.table.published(), folders(&job)), (vec![format!("dt={old}/hr=10/extracts/a")], vec![old]));
    assert_eq!(Manifest::of(&job.table).files.len(), 0);
}

#[test]
fn an_agent_keeps_its_retention_and_compacts_complete_partitions() {
    let (mut job, [old, young]) = (job(Store::Local), [100, 10].map(day));
    for _ in 0..3 {
        append(&job, &[&old, &young]);
        job.drain();
    }
    job.config.sink("retention", "90d").sink("complete.compact", true);
    let mut agent = job.start();
    agent.wait_for_log("merged 3 files");
    agent.stop();
    assert_eq!((folders(&job), job.table.published().len()), (vec![young.clone()], 1));
    assert_eq!(marker(&job, &young).map(|it| [it["events"].clone(), it["files"].clone()]), Some([3.into(), 1.into()]));
    assert_mentions(&run(&job, &["originals", "list"]).stdout, &["No originals"]);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn the_metastore_forgets_a_partition_before_its_files_go() {
    let (mut job, [old, young]) = (job(Store::Local), [100, 10].map(day));
    let table = Metastore::shared().table_for(&mut job);
    append(&job, &[&old, &young]);
    job.drain();
    assert_eq!(table.values(), [&*old, &*young]);
    assert!(
        Process::spawn(command(&job, EXPIRE).env("FAILPOINTS", "expire-after-metastore=return")).wait().was_aborted()
    );
    job.drain();
    assert_eq!((table.values(), folders(&job).len()), (vec![young.clone()], 2));
    run(&job, EXPIRE).expect_code(0);
    assert_eq!((table.values(), folders(&job)), (vec![young.clone()], vec![young]));
}

#[test]
fn files_that_another_program_has_rewritten_are_adopted_with_their_counts() {
    let (job, past) = (job(Store::Local), day(10));
    append(&job, &[&past; 5]);
    job.drain();
    let (partition, [file]) = (format!("dt={past}"), job.table.published().try_into().unwrap());
    put(&job, &format!("{partition}/part-00000"), job.table.events()[..4].join("\n") + "\n");
    fs::remove_file(job.table.path(&file)).unwrap();
    run(&job, &["verify"]).expect_code(1);

    assert_mentions(&run(&job, &["verify", "--adopt", &partition]).expect_code(0).log, &["1 file with 4 events"]);
    assert_eq!([&marker(&job, &past).unwrap()["events"], &job.verify()["events"]], [4, 4]);
    assert_mentions(&run(&job, &["redo", "1", "--apply"]).expect_code(1).stdout, &[&file, "another program"]);

    put(&job, &format!("{partition}/part-00000"), "one\ntwo\n");
    put(&job, &format!("{partition}/_SUCCESS"), "");
    run(&job, &["verify", "--adopt", &partition]).expect_code(0);
    job.drain();
    assert_eq!([&marker(&job, &past).unwrap()["events"], &job.verify()["events"]], [2, 2]);
}

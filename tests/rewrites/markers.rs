//! How rewrites update markers and call `hdfs.notify.command`, after kills, failed calls and forgotten files.

use std::fs;

use serde_json::Value;

use super::{COMPACT, REPARTITION, command, job, put, report, run};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{joined, with_time};
use crate::support::process::Process;
use crate::support::store::Store;

const DAY: &str = "dt=2020-07-21";
const IN_DAY: &str = "1595312507640";
const DAY_BEFORE: &str = "1595212507640";

/// A job with one complete day, which has two files of one event each. The notification command fails for a partition
/// while a file named after that partition exists.
fn marked() -> Job {
    let mut job = job(Store::Local);
    job.config.sink("fileType", "DataStream").sink("complete.after", "1h").sink("rollCount", 1);
    job.log("a.log").append(joined([with_time(0, IN_DAY), with_time(1, IN_DAY)]));
    job.drain();
    let script = "test ! -e $0.$WEIR_PARTITION && echo $WEIR_OCCASION $WEIR_PARTITION $WEIR_EVENTS >> $0.log";
    fs::write(job.path("tell"), script).unwrap();
    job.config.sink("notify.command", format!("/bin/sh {}", job.path("tell").display()));
    job
}

fn with_strays() -> Job {
    let job = marked();
    put(&job, "dt=unknow/a.1000000000001", joined([with_time(2, IN_DAY), with_time(3, DAY_BEFORE)]));
    job
}

/// The notifications since the previous call.
fn told(job: &Job) -> String {
    let told = fs::read_to_string(job.path("tell.log")).unwrap_or_default();
    fs::write(job.path("tell.log"), "").unwrap();
    told
}

fn marked_events(job: &Job) -> Value {
    serde_json::from_slice::<Value>(&job.table.bytes(&format!("{DAY}/_SUCCESS"))).unwrap()["events"].take()
}

fn kill_at(job: &Job, args: &[&str], step: &str) {
    let exit = Process::spawn(command(job, args).env("FAILPOINTS", format!("{step}=return"))).wait();
    assert!(exit.was_aborted(), "{step}");
}

#[test]
fn a_killed_rewrite_loses_no_call() {
    for step in ["marker-after-replace", "rewrite-before-done", "owed-before-call"] {
        let job = with_strays();
        kill_at(&job, REPARTITION, step);
        run(&job, REPARTITION).expect_code(0);
        assert_mentions(&told(&job), &["appeared dt=2020-07-20\n", "revised dt=2020-07-21 3\n"]);
        run(&job, REPARTITION).expect_code(0);
        assert_eq!(told(&job), "", "{step}");
    }
}

#[test]
fn a_failed_call_fails_the_command_and_is_made_by_the_next() {
    let job = with_strays();
    fs::write(job.path("tell.dt=2020-07-20"), "").unwrap();
    let exit = run(&job, &[REPARTITION, &["--delete-originals"]].concat()).expect_code(1);
    assert_mentions(&exit.output(), &["Moved 2", "hdfs.notify.command fails for \"dt=2020-07-20\""]);
    assert_eq!(told(&job), "revised dt=2020-07-21 3\n");
    assert_eq!(job.verify()["events"], 4);
    run(&job, REPARTITION).expect_code(1);

    fs::remove_file(job.path("tell.dt=2020-07-20")).unwrap();
    run(&job, &["compact", "--dry-run"]).expect_code(0);
    assert_eq!(told(&job), "");
    run(&job, &["compact", "dt=unknow"]).expect_code(0);
    assert_mentions(&told(&job), &["appeared dt=2020-07-20\n"]);
}

#[test]
fn a_forgotten_file_leaves_its_marker_and_counts_again_when_it_is_restored() {
    let job = marked();
    let file = job.table.path(&job.table.published()[0]);
    fs::rename(&file, job.path("archived")).unwrap();
    kill_at(&job, &["verify", "--forget", DAY], "marker-after-replace");
    run(&job, &["verify", "--forget", DAY]).expect_code(0);
    assert_eq!(marked_events(&job), 1);
    assert_eq!(told(&job), "revised dt=2020-07-21 1\n");

    fs::rename(job.path("archived"), &file).unwrap();
    put(&job, "dt=unknow/a.1000000000001", joined([with_time(2, IN_DAY)]));
    run(&job, REPARTITION).expect_code(0);
    assert_eq!(marked_events(&job), 3);
    assert_eq!(report(&job, COMPACT)["partitions"][0]["oldFiles"], 2);
    assert_eq!(job.verify()["events"], 3);
}

//! Thousands of idle logs.

use std::fs;
use std::path::PathBuf;

use crate::support::files_below;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

const LOGS: u64 = 3000;

fn job_with_idle_logs() -> (Job, PathBuf) {
    let mut job = Job::unchanged(Store::Local);
    // With a long interval, one final checkpoint covers most of the logs, so the ledger's attachment does not depend on
    // the machine's speed.
    job.config.source("checkpoint.interval", "1h");
    (0..LOGS).for_each(|number| job.log(&format!("app{number}x.log")).append(numbered(number..number + 1)));
    job.drain();
    let ledger = job.position_file().with_added_extension("weir").join("ledger");
    (job, ledger)
}

#[test]
fn a_checkpoint_writes_only_the_logs_that_have_changed() {
    let (job, ledger) = job_with_idle_logs();
    let attachments = files_below(&ledger.join("attachments"));
    assert_eq!(attachments.len(), 1);
    for number in LOGS..LOGS + 3 {
        job.log("app7x.log").append(numbered(number..number + 1));
        job.drain();
    }
    let size = |files: Vec<PathBuf>| files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    assert!(size(files_below(&ledger.join("snapshots"))) < LOGS * 20);
    assert_eq!(files_below(&ledger.join("attachments")), attachments);
    job.assert_exact_and_verified(0..LOGS + 3);
}

#[test]
fn the_positions_of_idle_logs_come_back_with_a_lost_or_damaged_ledger() {
    let (job, ledger) = job_with_idle_logs();
    files_below(&ledger.join("attachments")).iter().for_each(|file| fs::write(file, "torn").unwrap());
    job.log("app7x.log").append(numbered(LOGS..LOGS + 1));
    assert_eq!(job.drain()["read"], 1);

    fs::remove_dir_all(job.path("conf")).unwrap();
    job.log("app8x.log").append(numbered(LOGS + 1..LOGS + 2));
    assert_eq!(job.drain()["read"], 1);
    job.assert_exact_and_verified(0..LOGS + 2);
}

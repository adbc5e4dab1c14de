//! The commands that repair a table.

mod compact;
mod erasure;
mod expiry;
mod faults;
mod flume;
mod markers;
mod model;
mod redo;
mod repartition;

use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

const COMPACT: &[&str] = &["compact"];
const REPARTITION: &[&str] = &["repartition", "--through", "i1", "--apply"];

/// The reference job, with small files.
fn job(store: Store) -> Job {
    let mut job = Job::reference(store);
    job.config.sink("rollCount", 20);
    job
}

fn deliver(job: &Job, numbers: Range<u64>) {
    job.log("a.log").append(numbered(numbers));
    job.drain();
}

/// Delivers the lines with a mistyped `field` setting, so that they all land in `dt=unknow`.
fn misfile(job: &mut Job, numbers: Range<u64>) {
    job.config.guest("field", "app_active.tiem");
    deliver(job, numbers);
    job.config.remove("sources.r1.interceptors.i1.field");
}

fn command(job: &Job, args: &[&str]) -> Command {
    let mut command = job.command(args);
    command.arg("--state-dir").arg(job.path("state"));
    command
}

fn run(job: &Job, args: &[&str]) -> Exit {
    Process::spawn(&mut command(job, args)).wait()
}

#[track_caller]
fn report(job: &Job, args: &[&str]) -> Value {
    run(job, &[args, &["--json"]].concat()).expect_code(0).json()
}

#[track_caller]
fn assert_sound(job: &Job, numbers: Range<u64>) {
    job.table.assert_exactly_once(numbers);
    run(job, &["verify"]).expect_code(0);
}

/// Writes a file into a local table, as another program would.
fn put(job: &Job, path: &str, bytes: impl AsRef<[u8]>) {
    let path = std::path::PathBuf::from(job.table.path(path));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

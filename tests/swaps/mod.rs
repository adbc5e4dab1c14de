//! Changing a running agent: swaps, shadow runs, reloads, and guests that misbehave.

mod commands;
mod faulty;
mod files;
mod fleet;
pub mod guests;
mod lineage;
mod load;
mod masks;
mod reload;
mod shadow;
mod status;
mod tap;
mod trials;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;
use guests::TestGuest;

/// A job that copies lines through `guest.wasm` into text files, with a folder for each value of the header `version`.
fn job_with(guest: &TestGuest) -> Job {
    let mut job = Job::plain(Store::Local);
    use_module(&mut job, guest);
    job
}

fn use_module(job: &mut Job, guest: &TestGuest) {
    // Use a private module cache, because this many modules would push other tests' modules out of the shared cache.
    fs::remove_file(job.path("state/compiled")).unwrap();
    job.config.source("interceptors", "i1").guest("type", "guest.wasm").guest("wasm.trial.time", "10m");
    // Each version has its own folder, so every swap moves every event to another partition.
    job.config.guest("wasm.trial.maxMoved", "100%");
    job.partition_by("%{version}");
    put(job, "guest.wasm", guest);
}

/// A job that copies lines into text files in the table's root, with no interceptor and the default checkpoint
/// interval.
fn job_on_defaults() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sources.r1.checkpoint.interval");
    job
}

/// Writes a module by rename, as a deployment should.
fn put(job: &Job, name: &str, guest: &TestGuest) {
    fs::write(job.path("draft"), guest.component()).unwrap();
    fs::rename(job.path("draft"), job.path(name)).unwrap();
}

/// Runs a command without `-f` or `--state-dir`, so the command must find the job's agent by itself.
#[track_caller]
fn ask(job: &Job, args: &[&str]) -> Exit {
    Process::spawn(job.weir().args(args)).wait()
}

#[track_caller]
fn swap(job: &Job, guest: &TestGuest, flags: &[&str]) -> Exit {
    put(job, "candidate.wasm", guest);
    ask(job, &[&["swap", "i1", "candidate.wasm"], flags].concat())
}

#[track_caller]
fn status(job: &Job) -> Value {
    ask(job, &["status", "--json"]).expect_code(0).json()
}

#[track_caller]
fn guest_status(job: &Job) -> Value {
    status(job)["flows"][0]["guests"][0].clone()
}

#[track_caller]
fn wait_until_live(job: &Job, agent: &mut Process, guest: &TestGuest) {
    let digest = guests::digest(guest);
    agent.wait_until("the module to go live", || guest_status(job)["digest"] == digest);
}

/// Short numbered lines. One line in ten starts with `!`, so that a guest can single it out.
fn lines(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("{}n{number:04}", if number % 10 == 7 { "!" } else { "" })).collect()
}

fn append(job: &Job, numbers: Range<u64>) {
    job.log("a.log").append(lines(numbers).join("\n") + "\n");
}

/// Adds lines, and waits until all that the log holds is committed.
#[track_caller]
fn feed(job: &Job, agent: &mut Process, numbers: Range<u64>) {
    append(job, numbers);
    let log = job.log("a.log");
    agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));
}

/// Checks that the table holds exactly these lines, each in the folder of the version that processed it.
#[track_caller]
fn assert_versions(job: &Job, expected: &[(&str, Range<u64>)]) {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for (version, numbers) in expected {
        partitions.entry(version.to_string()).or_default().extend(lines(numbers.clone()));
    }
    assert_eq!(job.table.partitions(), partitions);
    assert_eq!(job.dead_letters(), [Value::Null; 0]);
}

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

/// Copies lines into text files through `guest.wasm`, in a folder for each version that the guests name.
fn job_with(guest: &TestGuest) -> Job {
    let mut job = Job::plain(Store::Local);
    use_module(&mut job, guest);
    job
}

fn use_module(job: &mut Job, guest: &TestGuest) {
    // So many modules would push the other tests' out of the cache that they share.
    fs::remove_file(job.path("state/compiled")).unwrap();
    job.config.source("interceptors", "i1").guest("type", "guest.wasm").guest("wasm.trial.time", "10m");
    // Every swap moves every event, since each version has a folder of its own.
    job.config.guest("wasm.trial.maxMoved", "100%");
    job.partition_by("%{version}");
    put(job, "guest.wasm", guest);
}

/// Copies lines into text files in the table's root, with no interceptor and no key that only a test would set.
fn job_on_defaults() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sources.r1.checkpoint.interval");
    job
}

/// Writes a module, as a deployment should: by rename.
fn put(job: &Job, name: &str, guest: &TestGuest) {
    fs::write(job.path("draft"), guest.component()).unwrap();
    fs::rename(job.path("draft"), job.path(name)).unwrap();
}

/// A command for the job's agent, which it has to find alone.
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

/// One line in ten starts with `!`, for guests to single out.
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

/// The table holds exactly these lines, each under the version that it passed through.
#[track_caller]
fn assert_versions(job: &Job, expected: &[(&str, Range<u64>)]) {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for (version, numbers) in expected {
        partitions.entry(version.to_string()).or_default().extend(lines(numbers.clone()));
    }
    assert_eq!(job.table.partitions(), partitions);
    assert_eq!(job.dead_letters(), [Value::Null; 0]);
}

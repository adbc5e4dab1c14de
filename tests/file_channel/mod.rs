//! The file channel, between a tailed log and a table.

mod changes;
mod crashes;
mod faults;
mod running;

use std::fs;
use std::path::PathBuf;

use crate::support::files_below;
use crate::support::job::Job;
use crate::support::lines::{line, number_of};

/// Makes `c1` a file channel.
pub fn with_channel(mut job: Job) -> Job {
    let data = job.path("data");
    job.config.set("channels.c1.type", "file").set("channels.c1.dataDirs", data.display());
    job.config.set("channels.c1.minimumRequiredSpace", 0);
    job
}

fn folder(job: &Job) -> PathBuf {
    job.path("data/weir.a1.c1")
}

/// Runs `act` with the job's `sources` or `sinks` removed, and then restores the configuration.
pub fn without<T>(job: &mut Job, kind: &str, act: impl FnOnce(&Job) -> T) -> T {
    let whole = job.config.clone();
    job.config.remove(kind);
    let outcome = act(job);
    job.config = whole;
    outcome
}

/// Every segment file, anywhere under the channel's folder.
pub fn segments(job: &Job) -> Vec<PathBuf> {
    let is_segment = |file: &PathBuf| fs::read(file).is_ok_and(|bytes| bytes.starts_with(b"weir-channel"));
    files_below(&folder(job)).into_iter().filter(is_segment).collect()
}

#[track_caller]
pub fn assert_empty(job: &Job) {
    assert_eq!(segments(job), Vec::<PathBuf>::new());
    let is_staged = |file: &&PathBuf| !["/kafka-", "/backup/"].iter().any(|it| file.to_str().unwrap().contains(it));
    assert_eq!(files_below(&folder(job).join("_weir")).iter().find(is_staged), None);
}

/// The offset in a segment at which a numbered line's text starts.
fn place_of_line(segment: &[u8], number: u64) -> usize {
    memchr::memmem::find(segment, &line(number).body).unwrap()
}

/// The sorted numbers of the lines in the table.
fn numbers(job: &Job) -> Vec<u64> {
    let mut numbers: Vec<_> = job.table.events().iter().map(|event| number_of(event.as_bytes()).unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

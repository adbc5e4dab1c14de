//! Typed tables: Parquet files, their schemas, and the commands that know the format.

mod crashes;
mod files;
mod readers;
mod rewrites;
mod schemas;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::parquet;
use crate::support::store::Store;

/// A job on default settings that writes JSON lines into one folder, with these columns.
fn job_with(columns: &str) -> Job {
    let mut job = Job::unchanged(Store::Local);
    job.config.remove("sources.r1.interceptors").remove("sinks.k1.hdfs.roll").sink("path", &job.table.root);
    job.declare_columns(columns);
    job
}

/// The reference job as Parquet, with no roll key.
fn typed_job(store: Store) -> Job {
    let mut job = Job::unchanged(store);
    job.config.remove("sinks.k1.hdfs.roll");
    job.write_parquet();
    job
}

#[track_caller]
fn deliver(job: &Job, lines: &[&str]) {
    job.log("a.log").append(joined(lines));
    job.drain();
}

/// The rows of all published files, oldest first.
fn rows(job: &Job) -> Value {
    job.table.published().iter().flat_map(|file| parquet::rows(&job.table.bytes(file))).collect()
}

//! Tables: their manifests, gaps and permissions, `weir partitions`, `weir verify`, and queries in Spark SQL.

mod gaps;
mod manifest;
mod partitions;
mod permissions;
mod spark;
mod verify;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::lines::{joined, line, numbered};
use crate::support::store::Store;

const DAY: &str = "dt=2020-07-21";
const FLUME_FILE: &str = "dt=2020-07-21/startlog.1595312507640";

fn delivered(store: Store, numbers: Range<u64>) -> Job {
    let job = Job::reference(store);
    job.log("a.log").append(numbered(numbers));
    job.drain();
    job
}

/// How many of these lines belong in each partition.
fn generated(numbers: Range<u64>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    numbers.for_each(|number| *counts.entry(line(number).partition.to_owned()).or_default() += 1);
    counts
}

/// Delivers a JSON line for each value into text files. `path` can use the value as `%{key}`.
fn filed_by_key(store: Store, path: &str, values: &[&str]) -> Job {
    let mut job = Job::plain(store);
    job.config.source("interceptors", "i1").guest("type", "set-header").guest("header", "key").guest("field", "key");
    job.config.guest("onError", "keep");
    job.partition_by(path);
    job.log("a.log").append(joined(values.iter().map(|value| serde_json::json!({"key": value}).to_string())));
    job.drain();
    job
}

fn rows(job: &Job, args: &[&str]) -> BTreeMap<String, Value> {
    let listed = job.run(&[&["partitions", "--json"], args].concat()).expect_code(0).json();
    let rows = listed["partitions"].as_array().unwrap().iter();
    rows.map(|row| (row["partition"].as_str().unwrap().to_owned(), row.clone())).collect()
}

/// Writes a file into the table without Weir's knowledge.
fn put(job: &Job, file: &str, bytes: &[u8]) {
    let path = job.table.path(file);
    match job.table.store {
        Store::Local => {
            fs::create_dir_all(path.rsplit_once('/').unwrap().0).unwrap();
            fs::write(path, bytes).unwrap();
        }
        Store::Hdfs(hdfs) => {
            fs::write(job.path("upload"), bytes).unwrap();
            hdfs.dfs(&["-put", "-f", job.path("upload").to_str().unwrap(), &path]);
        }
    }
}

fn remove(job: &Job, below: &str) {
    let path = job.table.path(below);
    match job.table.store {
        Store::Local => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap(),
        Store::Hdfs(hdfs) => drop(hdfs.call("DELETE", &path, "DELETE&recursive=true").unwrap()),
    }
}

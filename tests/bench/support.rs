//! Includes the helpers from `tests/support` that the benchmark needs, since the benchmark is a separate binary.

#![allow(dead_code, reason = "the tests use the rest")]

#[path = "../support/backups.rs"]
mod backups;
#[path = "../support/cluster.rs"]
mod cluster;
#[path = "../support/config.rs"]
pub mod config;
#[path = "../support/flume.rs"]
pub mod flume;
#[path = "../support/hdfs.rs"]
pub mod hdfs;
#[path = "../support/job.rs"]
pub mod job;
#[path = "../support/kafka/mod.rs"]
pub mod kafka;
#[path = "../support/lines.rs"]
pub mod lines;
#[path = "../support/log.rs"]
pub mod log;
#[path = "../support/network.rs"]
pub mod network;
#[path = "../support/own_hdfs.rs"]
pub mod own_hdfs;
#[path = "../support/parquet.rs"]
pub mod parquet;
#[path = "../support/process.rs"]
pub mod process;
#[path = "../support/records.rs"]
pub mod records;
#[path = "../support/store.rs"]
pub mod store;
#[path = "../support/table.rs"]
pub mod table;
#[path = "../support/wait.rs"]
pub mod wait;
#[path = "../support/web_hdfs.rs"]
mod web_hdfs;

use std::env;
use std::path::PathBuf;

/// Turns a path relative to the repository's root into an absolute path.
pub fn checkout(path: &str) -> PathBuf {
    from_script("CARGO_MANIFEST_DIR").ancestors().nth(2).unwrap().join(path)
}

/// The path of the `weir` binary that is measured.
pub fn binary() -> PathBuf {
    from_script("WEIR_BINARY")
}

fn from_script(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: run scripts/bench")).into()
}

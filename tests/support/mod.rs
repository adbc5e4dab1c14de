//! The helpers of the end-to-end tests. Start with [`job::Job`], which gives a test an agent's configuration, logs and
//! table in a temporary folder.
//!
//! A test writes numbered lines with [`lines`] and [`log`], runs the agent as a [`process::Process`], and checks the
//! output with [`table::Table`]. The helpers use none of Weir's code, so a bug in Weir cannot hide itself: a test sees
//! only what a user sees, which is a process, its output and its files.

pub mod avro;
pub mod backups;
pub mod clients;
mod cluster;
pub mod config;
mod exposure;
pub mod feeder;
pub mod flume;
pub mod hdfs;
pub mod job;
pub mod kafka;
pub mod key_store;
pub mod lines;
pub mod log;
pub mod manifest;
pub mod metastore;
pub mod network;
pub mod own_hdfs;
pub mod parquet;
pub mod pipes;
pub mod process;
pub mod readers;
mod realm;
pub mod records;
pub mod spool;
pub mod store;
pub mod table;
pub mod wait;
pub mod walkthrough;
mod web_hdfs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Turns a path relative to the repository's root into an absolute path.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// The path of the `weir` binary under test.
pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_weir").into()
}

/// Lists the files under a folder at any depth, sorted by path.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => files.extend(files_below(&entry.path())),
            false => files.push(entry.path()),
        }
    }
    files.sort();
    files
}

/// Builds a guest of the workspace, and returns the path of its module. Installs the WebAssembly toolchain if needed.
pub fn compile_guest(package: &str) -> PathBuf {
    // There is no deadline here, because the first build downloads a compiler.
    let output = Command::new(checkout("scripts/guests")).args(["compile", package]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Returns a random generator and prints its seed. Set `WEIR_TEST_SEED` to that seed to repeat a failing test.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("WEIR_TEST_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("WEIR_TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// Fails unless `text` holds every one of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

//! What the tests stand on. Start with [`job::Job`]: a configuration, its logs and its table, in a folder of their own.
//!
//! Nothing here uses Weir's code. The tests see what a user sees: a process, its output, and files.

pub mod accounts;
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
pub mod network;
pub mod own_hdfs;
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

/// A path in the repository.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// The `weir` that jobs run.
pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_weir").into()
}

/// Sorted, from every depth.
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

/// Builds a guest of the workspace, which installs the WebAssembly toolchain if need be, and returns its module.
pub fn compile_guest(package: &str) -> PathBuf {
    // With no deadline, because a first build fetches a compiler.
    let output = Command::new(checkout("scripts/guests")).args(["compile", package]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Random choices that `WEIR_TEST_SEED` repeats. A failing test shows the seed in its output.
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

//! Ledgers and tables that are lost, outdated, copied or unreachable. Every job here has its default settings.

mod copies;
mod ledgers;
mod tables;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::process::Process;

/// The folder of the ledger and the dead letters.
fn home(job: &Job) -> PathBuf {
    job.position_file().with_added_extension("weir")
}

fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    assert!(Command::new("cp").arg("-aT").arg(from.as_ref()).arg(to.as_ref()).status().unwrap().success());
}

/// Appends the lines, and waits until a checkpoint has committed them.
fn feed(job: &Job, agent: &mut Process, lines: Range<u64>) {
    let log = job.log("a.log");
    log.append(numbered(lines));
    agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
}

/// Kills an agent once it has committed the lines to files that are still open.
fn crash_after(job: &Job, lines: Range<u64>) {
    let mut agent = job.start();
    feed(job, &mut agent, lines);
    agent.kill();
}

fn choose_channel(job: &mut Job, kind: &str) {
    let data = job.path("data");
    job.config.set("channels.c1.type", kind).remove("channels.c1.dataDirs");
    if kind == "file" {
        job.config.set("channels.c1.dataDirs", data.display());
    }
}

//! Runs Apache Flume on a job's configuration, so that a test can compare Weir with Flume or take over from Flume.

use std::fs;
use std::process::Command;

use super::checkout;
use super::job::Job;
use super::log::Log;
use super::process::{Process, Signal};

/// Starts Flume with extra Java options, such as `-Dname=value`, and returns at once.
///
/// Flume is given no Hadoop XML files, so a path without a scheme is local.
pub fn spawn_flume(job: &Job, options: &[&str]) -> Process {
    let cluster = checkout("scripts/cluster");
    // Download Flume first, so that the download does not count against a deadline.
    let fetched = Command::new(&cluster).args(["fetch", "flume"]).output().unwrap();
    assert!(fetched.status.success(), "{}", String::from_utf8_lossy(&fetched.stderr));

    let mut command = Command::new(&cluster);
    command.arg("flume").arg(job.save()).arg("a1").env("TZ", "UTC");
    if !options.is_empty() {
        command.env("FLUME_JAVA_OPTS", format!("-Xmx1g {}", options.join(" ")));
    }
    Process::spawn(&mut command)
}

/// Starts Flume, and waits until its sources run.
pub fn start_flume(job: &Job) -> Process {
    let mut flume = spawn_flume(job, &[]);
    wait_for_sources(&mut flume, job);
    flume
}

pub fn wait_for_sources(flume: &mut Process, job: &Job) {
    for name in job.config.get("sources").unwrap_or_default().split_whitespace() {
        let key = |key: &str| job.config.get(&format!("sources.{name}.{key}")).unwrap();
        let kind = key("type").to_lowercase();
        // Flume logs that a source has started only if the source has counters.
        if kind.contains("netcat") {
            let protocol = if kind.contains("udp") { "udp" } else { "tcp" };
            flume.wait_until(&format!("{name} to listen"), || is_bound(protocol, key("port").parse().unwrap()));
        } else if kind.contains("stress") {
            flume.wait_for_log(&format!("Starting Source {name}"));
        } else {
            flume.wait_for_log(&format!("SOURCE, name: {name} started"));
        }
    }
}

/// Reads the kernel's socket tables, because a trial bind could take the port away from the server.
fn is_bound(protocol: &str, port: u16) -> bool {
    let tables = ["", "6"].map(|six| fs::read_to_string(format!("/proc/net/{protocol}{six}")).unwrap_or_default());
    let mut sockets = tables.iter().flat_map(|table| table.lines());
    sockets.any(|socket| socket.contains(&format!(":{port:04X} 00000000")) && socket.contains(":0000 0"))
}

/// Runs Flume until it has read the whole log and published this many events. Flume has no `--drain`, and a stop loses
/// the events in its memory channel.
pub fn run_flume_until_published(job: &mut Job, log: &Log, events: usize) {
    job.config.sink("idleTimeout", 1).set("channels.c1.keep-alive", 0).source("writePosInterval", 200);
    let mut flume = start_flume(job);
    // Each advance gets a new deadline, because a million lines can take very long on a busy machine.
    let mut reached = None;
    while reached != Some(log.size()) {
        flume.wait_until("Flume to read on", || job.position(log) > reached);
        reached = reached.max(job.position(log));
    }
    flume.wait_until("Flume to publish everything", || {
        job.table.in_use().is_empty()
            && job.table.published().iter().map(|file| job.table.bodies(file).len()).sum::<usize>() >= events
    });
    flume.end_with(Signal::TERM);
}

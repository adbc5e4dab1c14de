//! Swaps in an agent that always has a backlog, and that is killed from time to time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::guests::laborious;
use super::*;
use crate::support::seeded;
use crate::support::wait::wait_until;

const SWAPS: usize = 200;

/// The kills stop after this many swaps, so that the later swaps can show whether one process grows.
const SWAPS_WITH_KILLS: usize = 100;
const WARMED_UP: usize = 130;

const BACKLOG_BYTES: u64 = 2 << 20;

fn line(number: usize) -> String {
    format!("a{number:09}{}", ".".repeat(if number % 50_000 == 999 { 1 << 20 } else { 190 }))
}

/// Keeps a backlog in the log until `is_done` is set. Returns the number of lines written.
fn keep_behind(job: &Job, is_done: &AtomicBool) -> usize {
    let (log, mut written) = (job.log("a.log"), 0);
    log.append("");
    while !is_done.load(Ordering::Relaxed) {
        if log.size() < job.position(&log).unwrap_or(0) + BACKLOG_BYTES {
            log.append((written..written + 1000).map(|number| line(number) + "\n").collect::<String>());
            written += 1000;
        } else {
            thread::sleep(Duration::from_millis(10));
        }
    }
    written
}

/// Stops the writer when dropped, even if the test panics.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Counts the agent's memory mappings. Every module and instance takes some, so the count shows a leak long before
/// resident memory does.
fn mappings(job: &Job) -> usize {
    fs::read_to_string(format!("/proc/{}/maps", status(job)["pid"])).unwrap().lines().count()
}

#[test]
fn two_hundred_swaps_under_load_and_kills_lose_and_repeat_nothing_and_memory_stays_level() {
    let name = |number: usize| format!("{number:03}");
    let mut job = job_with(&laborious(&name(0)));
    job.config.guest("wasm.memory", "16MiB").guest("wasm.workers", 2).guest("wasm.timeout", "2m");
    job.config.guest("wasm.trial.time", "5ms").sink("idleTimeout", 1);
    let (is_done, mut random) = (AtomicBool::new(false), seeded());
    let written = thread::scope(|scope| {
        let (writer, done) = (scope.spawn(|| keep_behind(&job, &is_done)), Done(&is_done));
        let (mut agent, mut level) = (job.start(), (0, 0));
        for number in 1..=SWAPS {
            let guest = laborious(&name(number));
            let is_by_file = number % 7 == 0;
            put(&job, if is_by_file { "guest.wasm" } else { "candidate.wasm" }, &guest);
            let command = || Process::spawn(job.weir().args(["swap", "i1", "candidate.wasm"]));
            if number <= SWAPS_WITH_KILLS && number % 8 == 0 {
                let interrupted = (!is_by_file).then(command);
                thread::sleep(Duration::from_millis(random.u64(..300)));
                agent.kill();
                interrupted.map(Process::wait);
                agent = job.start();
            }
            if !is_by_file {
                command().wait().expect_code(0);
            }
            wait_until_live(&job, &mut agent, &guest);
            if number == WARMED_UP {
                level = (agent.peak_memory().unwrap(), mappings(&job));
            }
        }
        assert_eq!(guest_status(&job)["swaps"], SWAPS);
        let growth = agent.peak_memory().unwrap() - level.0;
        assert!(growth < 32 << 20, "memory grew by {growth} bytes from {}", level.0);
        wait_until("the old guests to be let go", || mappings(&job) < level.1 + (SWAPS - WARMED_UP) / 2);
        drop(done);
        agent.stop();
        writer.join().unwrap()
    });
    job.drain();

    // No version comes back after a later one, so reading the versions' folders in order gives the log in order.
    let (mut next, mut versions) = (0, std::collections::BTreeSet::new());
    for file in job.table.published() {
        for body in job.table.bodies(&file) {
            let expected = line(next).replacen('a', "b", 1);
            assert!(
                body == expected.as_bytes(),
                "{file} has {:.10} for {expected:.10}",
                String::from_utf8_lossy(&body)
            );
            next += 1;
        }
        versions.insert(file[..3].to_owned());
    }
    println!("{written} events passed through {} versions", versions.len());
    assert_eq!((next, job.dead_letters().len()), (written, 0));
    assert!(versions.len() > 10, "the load did not meet the swaps");
    job.table.assert_nothing_is_left_over();
}

//! `weir shadow`, which runs a candidate guest on copies of live events and delivers none of its output.

use super::guests::{DROP, LOOP, TRAP, digest, on, set, version, version_that};
use super::*;
use crate::support::assert_mentions;
use crate::support::process::Signal;
use crate::support::wait::wait_until;

#[track_caller]
fn start_shadow(job: &Job, guest: &TestGuest, flags: &[&str]) -> Process {
    put(job, "candidate.wasm", guest);
    let mut shadow = Process::spawn(job.weir().args(["shadow", "i1", "candidate.wasm"]).args(flags));
    shadow.wait_for_log("shadowing r1.i1");
    shadow
}

/// Adds ten lines at a time until the shadow run ends, because a shadow run skips batches on a busy machine.
fn feed_until_it_ends(job: &Job, agent: &mut Process, shadow: &mut Process) {
    let mut written = 0;
    wait_until("the shadow run to end", || {
        feed(job, agent, written..written + 10);
        written += 10;
        shadow.has_exited()
    });
}

#[test]
fn a_shadow_run_counts_and_shows_what_would_differ_and_delivers_none_of_it() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    let candidate = version_that("v1", &[on('d', DROP), on('m', &set("version", "v2")), on('f', TRAP)].concat());
    let shadow = start_shadow(&job, &candidate, &["--events", "1", "--json"]);
    let text = start_shadow(&job, &candidate, &["--events", "1"]);
    job.log("a.log").append("same\ndrop me\nmove \u{1b}[2J\nmove\nfail\n");

    let report = &shadow.wait().expect_code(1).json()["trial"];
    assert_eq!(["events", "dropped", "moved", "failed"].map(|name| &report[name]), [5, 1, 2, 1]);
    let shown = text.wait().expect_code(1);
    assert_mentions(
        &shown.stdout,
        &["dropped: offset 5 of", "drop me", r"move \u{1b}[2J", "version=v2", "µs an event"],
    );
    assert_mentions(&shown.stdout, &[&job.table.path("v2"), "no such field"]);

    assert_eq!(guest_status(&job)["swaps"], 0);
    job.wait_for_events(&mut agent, 5);
    assert!(!agent.stop().log.contains("drop me"));
    assert_eq!((job.table.partitions()["v1"].len(), job.dead_letters().len()), (5, 0));
}

#[test]
fn partitions_are_compared_after_the_later_interceptors() {
    let mut job = job_with(&version("v1"));
    job.config.source("interceptors", "i1 i2").source("interceptors.i2.type", "later.wasm");
    put(&job, "later.wasm", &TestGuest::plain(on('n', &set("version", "settled"))));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    let trial = &swap(&job, &version("v2"), &["--json"]).expect_code(0).json()["trial"];
    assert_eq!([&trial["changed"], &trial["moved"]], [100, 10]);
}

#[test]
fn promotion_swaps_in_the_bytes_that_were_shadowed_and_only_if_they_passed() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    let idle = start_shadow(&job, &version("v2"), &["--promote", "--for", "200ms"]).wait().expect_code(1);
    assert_mentions(&idle.log, &["no event came by"]);
    let interrupted = start_shadow(&job, &version("v2"), &["--promote", "--for", "1h"]);
    let mut failing = start_shadow(&job, &version_that("bad", TRAP), &["--promote", "--events", "5"]);
    feed_until_it_ends(&job, &mut agent, &mut failing);
    assert_mentions(&failing.wait().expect_code(1).log, &["wasm.trial.maxFailed"]);
    assert_mentions(&interrupted.end_with(Signal::INT).expect_code(1).log, &["nothing was promoted"]);
    assert_eq!(guest_status(&job)["swaps"], 0);

    let mut passing = start_shadow(&job, &version("v2"), &["--promote", "--events", "5"]);
    put(&job, "candidate.wasm", &version("never tried"));
    feed_until_it_ends(&job, &mut agent, &mut passing);
    assert_mentions(&passing.wait().expect_code(0).stdout, &["r1.i1 now runs"]);
    assert_eq!(guest_status(&job)["digest"], digest(&version("v2")));
}

#[test]
fn a_candidate_that_hangs_holds_up_neither_the_flow_nor_a_swap_nor_a_stop() {
    let mut job = job_with(&version("v1"));
    job.config.guest("wasm.timeout", "1h");
    let mut agent = job.start();
    let shadow = start_shadow(&job, &version_that("v2", LOOP), &[]);
    (0..20).for_each(|round| feed(&job, &mut agent, round * 10..round * 10 + 10));
    swap(&job, &version("v3"), &[]).expect_code(0);
    agent.stop();
    assert_mentions(&shadow.wait().expect_code(1).log, &["stopped"]);
    assert_versions(&job, &[("v1", 0..200)]);
}

//! Delivery is exactly once whenever the agent dies, while its logs grow and rotate.

use std::fs::File;
use std::time::Duration;

use crate::support::backups::unpublished;
use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::lines::{UNKNOWN, line};
use crate::support::log::Rotation;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;

const KILLS: usize = 20;
pub const CHECKPOINT_STEPS: [&str; 7] = [
    "checkpoint-after-sync",
    "commit-before-snapshot",
    "commit-before-head",
    "commit-after-head",
    "commit-before-backup",
    "before-publish",
    "after-publish",
];
/// The failpoints around a write to the manifest. Only a flow that writes a table reaches them.
pub const MANIFEST_STEPS: [&str; 2] = ["book-before-page", "after-booking"];

on_each_store!(
    twenty_kills_lose_and_repeat_nothing_of_a_renamed_log,
    twenty_kills_lose_and_repeat_nothing_of_a_copied_and_truncated_log,
    twenty_kills_lose_and_repeat_nothing_with_two_sources_and_two_sinks,
    twenty_kills_of_each_of_two_agents_lose_and_repeat_nothing_in_their_table,
    a_crash_at_any_step_of_a_checkpoint_loses_and_repeats_nothing,
    a_crash_while_recovering_from_a_crash_loses_and_repeats_nothing,
    gzip_files_that_a_crash_left_open_decompress_to_their_end,
);

fn twenty_kills_lose_and_repeat_nothing_of_a_renamed_log(store: Store) {
    let job = rolling_job(store);
    survive_kills(&[&job], Feeder::new([(job.log("a.log"), Rotation::Rename)]));
}

fn twenty_kills_lose_and_repeat_nothing_of_a_copied_and_truncated_log(store: Store) {
    let job = rolling_job(store);
    survive_kills(&[&job], Feeder::new([(job.log("a.log"), Rotation::CopyTruncate)]));
}

fn twenty_kills_lose_and_repeat_nothing_with_two_sources_and_two_sinks(store: Store) {
    let mut job = rolling_job(store);
    let (second_pattern, second_positions) = (job.log("b.*log").path, job.path("conf/second.json"));
    job.follow("a.*log");
    job.config.set("sources", "r1 r2").copy("sources.r1", "sources.r2");
    job.config.set("sources.r2.filegroups.f1", second_pattern.display());
    job.config.set("sources.r2.positionFile", second_positions.display());
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2");
    let logs = [(job.log("a.log"), Rotation::Rename), (job.log("b.log"), Rotation::CopyTruncate)];
    survive_kills(&[&job], Feeder::new(logs));
}

fn twenty_kills_of_each_of_two_agents_lose_and_repeat_nothing_in_their_table(store: Store) {
    let (one, mut other) = (rolling_job(store), rolling_job(store));
    other.table = one.table.clone();
    other.partition_by("dt=%{eventDate}/");
    let logs = [(one.log("a.log"), Rotation::Rename), (other.log("a.log"), Rotation::CopyTruncate)];
    survive_kills(&[&one, &other], Feeder::new(logs));
}

/// The reference job with smaller files, so that some are always being closed and published.
pub fn rolling_job(store: Store) -> Job {
    let mut job = Job::reference(store);
    job.config.sink("rollSize", 100_000).sink("rollCount", 300);
    job
}

pub fn survive_kills(jobs: &[&Job], mut feeder: Feeder) {
    // On its first run an agent skips logs that were already rotated, so run each job once before any rotation.
    for job in jobs {
        job.drain();
    }
    let mut agents: Vec<_> = jobs.iter().map(|job| job.spawn()).collect();
    for _ in 0..KILLS {
        for job in jobs {
            let agent = agents.remove(0);
            kill_at_a_random_moment(agent, &mut feeder);
            feeder.feed_a_while(Duration::from_millis(100));
            agents.push(job.spawn());
        }
    }
    // The last agents deliver what is left, and must stop cleanly.
    for agent in &mut agents {
        agent.wait_for_log(": running");
    }
    let written = feeder.pause();
    for (agent, job) in agents.into_iter().zip(jobs) {
        agent.stop();
        job.drain();
    }
    assert!(feeder.rotations() > 0);
    jobs[0].assert_exact_and_verified(written);
}

/// One kill in four may hit the agent's start and recovery. The other kills wait until the agent is running, however
/// slow the machine is.
fn kill_at_a_random_moment(mut agent: Process, feeder: &mut Feeder) {
    if feeder.random.u8(..4) > 0 {
        feeder.feed_until("the agent to read", || agent.log().contains(": running") || agent.has_exited());
    }
    feeder.feed_a_while(Duration::from_millis(700));
    agent.kill();
}

#[track_caller]
pub fn crash_at(job: &Job, feeder: &mut Feeder, failpoint: &str, after_passes: usize) {
    println!("crashing at {failpoint}, after {after_passes} passes");
    let mut agent = job.spawn_failing(&format!("{failpoint}={after_passes}*off->return"));
    feeder.feed_until(failpoint, || agent.has_exited());
    assert!(agent.wait().was_aborted(), "the agent ended, but not at {failpoint}");
}

fn a_crash_at_any_step_of_a_checkpoint_loses_and_repeats_nothing(store: Store) {
    for step in CHECKPOINT_STEPS.into_iter().chain(MANIFEST_STEPS) {
        let job = rolling_job(store);
        let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
        job.drain();
        // Crash first with committed open files, and then at the first pass, which is during the recovery from the
        // first crash.
        crash_at(&job, &mut feeder, step, 4);
        crash_at(&job, &mut feeder, step, 0);
        let written = feeder.pause();
        job.drain();
        job.assert_exact_and_verified(written);
    }
}

fn a_crash_while_recovering_from_a_crash_loses_and_repeats_nothing(store: Store) {
    for step in ["adopt-after-move", "adopt-after-copy"] {
        let job = Job::reference(store);
        let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
        job.drain();
        // The crash leaves open files longer than the ledger records, unless that checkpoint had no new events.
        wait_until("a file that is longer than the ledger says", || {
            crash_at(&job, &mut feeder, "checkpoint-after-sync", 6);
            // A file of an earlier crash may be missing, if this crash came in the middle of its recovery.
            let length = |file: &str| store.read(&job.table.path(file)).map(|bytes| bytes.len());
            unpublished(&job.table).iter().any(|file| length(&file.staged) > Some(file.length))
        });
        // Recovery truncates a local file in place. It copies the file only if a lock shows that the old writer may
        // still wake.
        let is_held = matches!(store, Store::Local) && step == "adopt-after-copy";
        let locks: Vec<_> =
            job.table.open().iter().filter(|_| is_held).map(|file| lock(&job.table.path(file))).collect();
        crash_at(&job, &mut feeder, step, 0);
        drop(locks);
        let written = feeder.pause();
        job.drain();
        job.assert_exact_and_verified(written);
    }
}

fn lock(path: &str) -> File {
    let file = File::open(path).unwrap();
    file.lock().unwrap();
    file
}

fn gzip_files_that_a_crash_left_open_decompress_to_their_end(store: Store) {
    let mut job = Job::reference(store);
    job.config.sink("fileType", "CompressedStream").sink("codeC", "gzip");
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    crash_at(&job, &mut feeder, "checkpoint-after-sync", 4);
    let written = feeder.pause();
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
fn a_crash_repeats_no_dead_letter() {
    let mut job = Job::reference(Store::Local);
    job.config.guest("onError", "reject");
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    for passes in [3, 5, 4] {
        crash_at(&job, &mut feeder, "checkpoint-after-sync", passes);
    }
    let written = feeder.pause();
    job.drain();

    let dirty = written.clone().filter(|&number| line(number).partition == UNKNOWN).count();
    assert_eq!(job.dead_letters().len(), dirty);
    assert_eq!(job.table.events().len() + dirty, written.count());
}

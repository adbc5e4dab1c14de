//! Parquet is delivered exactly once, whenever an agent dies or freezes. `scripts/test-parquet` runs the other suites of
//! faults on Parquet too.

use std::fs;

use super::typed_job;
use crate::delivery::crashes::{crash_at, survive_kills};
use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

/// The failpoints from a closed spool to a published file.
const CONVERSION_STEPS: [&str; 5] =
    ["adopt-after-move", "convert-after-block", "adopt-after-copy", "adopt-before-removal", "before-publish"];

on_each_store!(twenty_kills_lose_and_repeat_nothing, a_crash_at_any_step_of_a_conversion_loses_and_repeats_nothing);

/// Some files are always being converted.
fn rolling_job(store: Store) -> Job {
    let mut job = typed_job(store);
    job.config.source("checkpoint.interval", "100ms").sink("rollCount", 150);
    job
}

fn twenty_kills_lose_and_repeat_nothing(store: Store) {
    let job = rolling_job(store);
    survive_kills(&[&job], Feeder::new([(job.log("a.log"), Rotation::Rename)]));
}

fn a_crash_at_any_step_of_a_conversion_loses_and_repeats_nothing(store: Store) {
    let job = rolling_job(store);
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    for step in CONVERSION_STEPS {
        // This crash leaves spools that are longer than the ledger records.
        crash_at(&job, &mut feeder, "checkpoint-after-sync", 3);
        crash_at(&job, &mut feeder, step, 0);
        crash_at(&job, &mut feeder, step, 6);
    }
    let written = feeder.pause();
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn an_agent_that_wakes_in_the_middle_of_a_conversion_changes_nothing() {
    let scenario = |step: &str| {
        let topic = Kafka::shared().topic(2);
        let mut job = Job::reading(&topic, Store::hdfs());
        job.write_parquet();
        job.config.sink("rollCount", 150).source("ledger.evictAfter", "8s");
        let (flood, failpoints) = (topic.keep_adding(), format!("{step}=2*off->1*return(freeze)->off"));
        let mut zombie = Process::spawn(job.on_a_new_host().env("FAILPOINTS", failpoints));
        zombie.wait_for_log("freezing at ");
        let (assignments, mut heir) = (zombie.assignments(), job.join());
        topic.wait_until_read(&mut heir);

        zombie.signal(Signal::CONT);
        zombie.wait_for_assignment(assignments + 1);
        let written = flood.stop();
        zombie.stop();
        heir.stop();
        job.drain();
        job.assert_exact_and_verified(written);
    };
    std::thread::scope(|scope| CONVERSION_STEPS[1..3].iter().for_each(|step| drop(scope.spawn(|| scenario(step)))));
}

/// Kills an agent that has committed 500 lines and published none.
fn job_with_open_spools() -> Job {
    let job = typed_job(Store::Local);
    job.log("a.log").append(numbered(0..500));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 500);
    agent.kill();
    job
}

#[test]
fn a_spool_is_converted_by_an_agent_that_no_longer_writes_parquet() {
    let mut job = job_with_open_spools();
    job.config.remove("sinks.k1.parquet").sink("fileType", "DataStream");
    job.drain();
    assert!(job.table.published().iter().all(|file| file.ends_with(".parquet")));
    job.assert_exact_and_verified(0..500);
}

#[test]
fn a_damaged_spool_is_named_and_never_published_and_holds_up_no_other() {
    let job = job_with_open_spools();
    let spools = job.table.open();
    let (spool, sound) = (job.table.path(&spools[0]), job.table.bytes(&spools[0]));
    let mut damaged = sound.clone();
    damaged[sound.len() - 20] ^= 1;
    fs::write(&spool, damaged).unwrap();

    let mut agent = job.start();
    agent.wait_for_log("a block does not match its checksum");
    agent.wait_until("the other files", || job.table.published().len() == spools.len() - 1);
    agent.kill();
    fs::write(job.table.path(&job.table.open()[0]), sound).unwrap();
    job.drain();
    job.assert_exact_and_verified(0..500);
}

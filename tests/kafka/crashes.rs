//! Delivery from Kafka is exactly once, whenever an agent dies or freezes. Each agent has its own state folder.

use std::thread;
use std::time::Duration;

use super::{checkpoint_steps, roll_and_fence_often, topic_and_job};
use crate::support::job::Job;
use crate::support::process::{Process, Signal};
use crate::support::seeded;
use crate::support::store::Store;

#[track_caller]
fn crash_at(job: &Job, failpoint: &str, after_passes: usize) {
    println!("crashing at {failpoint}, after {after_passes} passes");
    let failpoints = format!("{failpoint}={after_passes}*off->return");
    let exit = Process::spawn(job.on_a_new_host().env("FAILPOINTS", failpoints)).wait();
    assert!(exit.was_aborted(), "the agent ended, but not at {failpoint}:\n{}", exit.log);
}

#[test]
#[ignore = "needs Java"]
fn a_crash_at_any_step_of_a_commit_loses_and_repeats_nothing() {
    let scenario = |step: &str| {
        let (topic, mut job) = topic_and_job(4, Store::hdfs());
        roll_and_fence_often(&mut job);
        let flood = topic.keep_adding();
        // Crash first with committed open files, and then at the first pass, which is during the takeover from the
        // first crash.
        crash_at(&job, step, 6);
        crash_at(&job, step, 0);
        let written = flood.stop();
        job.drain();
        job.assert_exact_and_verified(written);
    };
    // Run several steps at once, because most of the time is spent waiting for dead agents' sessions to time out.
    for steps in checkpoint_steps().chunks(4) {
        thread::scope(|scope| steps.iter().for_each(|step| drop(scope.spawn(|| scenario(step)))));
    }
}

#[test]
#[ignore = "needs Java"]
fn a_crash_while_finishing_a_dead_agents_gzip_files_leaves_each_whole() {
    let (topic, mut job) = topic_and_job(4, Store::hdfs());
    job.config.sink("fileType", "CompressedStream").sink("codeC", "gzip");
    let flood = topic.keep_adding();
    for step in ["adopt-after-move", "adopt-after-copy"] {
        // This crash leaves open files that are longer than the ledger records.
        crash_at(&job, "checkpoint-after-sync", 8);
        crash_at(&job, step, 0);
    }
    let written = flood.stop();
    job.drain();
    assert!(job.table.published().iter().all(|file| file.ends_with(".gz")));
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn kills_at_random_moments_of_two_agents_lose_and_repeat_nothing() {
    let (topic, mut job) = topic_and_job(4, Store::hdfs());
    roll_and_fence_often(&mut job);
    let (mut random, flood) = (seeded(), topic.keep_adding());
    let mut agents = vec![job.join(), job.join()];
    for _ in 0..8 {
        // One kill in three may land in a start or a rebalance.
        if random.u8(..3) > 0 {
            agents[1].wait_for_log("assigned ");
        }
        thread::sleep(Duration::from_millis(random.u64(..1000)));
        agents.remove(random.usize(..2)).kill();
        agents.push(Process::spawn(&mut job.on_a_new_host()));
    }
    agents[1].wait_for_log("assigned ");
    let written = flood.stop();
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn a_killed_agents_files_are_published_as_soon_as_its_partitions_are_taken() {
    let (topic, mut job) = topic_and_job(4, Store::hdfs());
    job.config.source("ledger.evictAfter", "1h");
    topic.add(2000);
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);
    agent.kill();

    let written = topic.add(2000);
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn an_agent_woken_after_a_takeover_repeats_nothing_on_hdfs() {
    freeze_and_wake(Store::hdfs());
}

#[test]
#[ignore = "needs Java"]
fn an_agent_woken_after_a_takeover_repeats_nothing_locally() {
    freeze_and_wake(Store::Local);
}

/// Two agents are frozen in turn, so the test passes only if each agent resumes work after it wakes.
fn freeze_and_wake(store: Store) {
    let (topic, mut job) = topic_and_job(4, store);
    roll_and_fence_often(&mut job);
    if job.config.get("sinks.k1.hdfs.fileType").is_none() {
        job.config.sink("fileType", "CompressedStream").sink("codeC", "gzip");
    }
    let (mut random, flood) = (seeded(), topic.keep_adding());
    let [mut frozen, mut other] = [job.join(), job.join()];
    for _ in 0..3 {
        topic.wait_until_read(&mut frozen);
        thread::sleep(Duration::from_millis(random.u64(..400)));
        frozen.signal(Signal::STOP);
        // There is one new record in each partition, and only the other agent can read them.
        topic.add(4);
        topic.wait_until_read(&mut other);

        let assignments = frozen.assignments();
        frozen.signal(Signal::CONT);
        frozen.wait_for_assignment(assignments + 1);
        (frozen, other) = (other, frozen);
    }
    let written = flood.stop();
    frozen.stop();
    other.stop();
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn an_agent_that_wakes_in_the_middle_of_a_commit_changes_nothing() {
    let scenario = |step: &str| {
        let (topic, mut job) = topic_and_job(2, Store::hdfs());
        roll_and_fence_often(&mut job);
        let flood = topic.keep_adding();
        let failpoints = format!("{step}=6*off->1*return(freeze)->off");
        let mut zombie = Process::spawn(job.on_a_new_host().env("FAILPOINTS", failpoints));
        zombie.wait_for_log("freezing at ");
        let assignments = zombie.assignments();
        let mut heir = job.join();
        topic.wait_until_read(&mut heir);

        zombie.signal(Signal::CONT);
        zombie.wait_for_assignment(assignments + 1);
        topic.wait_until_read(&mut zombie);
        let written = flood.stop();
        zombie.stop();
        heir.stop();
        job.drain();
        job.assert_exact_and_verified(written);
    };
    let steps = ["checkpoint-after-sync", "commit-before-head", "before-publish", "before-kafka-commit"];
    thread::scope(|scope| steps.iter().for_each(|step| drop(scope.spawn(|| scenario(step)))));
}

#[test]
#[ignore = "needs Java"]
fn the_last_agent_to_leave_publishes_the_files_of_one_that_died_owning_no_partition() {
    let (topic, mut job) = topic_and_job(1, Store::Local);
    job.config.source("ledger.evictAfter", "1h");
    // Kafka assigns partitions in the order of the members' ids, which start with `client.id`.
    let mut first = job.consumer("client.id", "b").join();
    let written = topic.add(1000);
    topic.wait_until_read(&mut first);
    std::fs::write(job.path("second.conf"), "a1.sources.r1.kafka.consumer.client.id = a").unwrap();
    let mut second = Process::spawn(job.on_a_new_host().args(["-f", "second.conf"]));
    second.wait_for_log(&format!("assigned {}-0", topic.name));
    first.kill();
    second.stop();
    job.drain();
    job.assert_exact_and_verified(written);
}

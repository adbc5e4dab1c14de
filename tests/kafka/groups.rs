//! Agents that join and leave, and flows that share a group or a ledger by accident.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::topic_and_job;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::table::Table;
use crate::support::wait::wait_until;

/// The number of table partitions that numbered lines go to.
const DAYS: usize = 5;

#[test]
#[ignore = "needs Java"]
fn only_an_agent_that_leaves_closes_its_files() {
    join_and_leave("RangeAssignor");
}

#[test]
#[ignore = "needs Java"]
fn only_an_agent_that_leaves_closes_its_files_when_rebalances_are_cooperative() {
    join_and_leave("CooperativeStickyAssignor");
}

fn join_and_leave(assignor: &str) {
    let (topic, mut job) = topic_and_job(6, Store::hdfs());
    job.consumer("partition.assignment.strategy", &format!("org.apache.kafka.clients.consumer.{assignor}"));
    // No session may time out in this test, however slow the machine is.
    job.consumer("session.timeout.ms", "120000");
    let flood = topic.keep_adding();

    let mut agents: Vec<(Process, Vec<String>)> = Vec::new();
    for count in 1..=3 {
        let mut agent = job.join();
        agent.wait_until("a file of each agent for each day", || job.table.open().len() >= count * DAYS);
        let mut own = job.table.open();
        own.retain(|file| agents.iter().all(|(_, theirs)| !theirs.contains(file)));
        assert_eq!((own.len(), job.table.published().len()), (DAYS, 0));
        agents.push((agent, own));
    }
    for leaver in [1, 0] {
        agents.remove(leaver).0.stop();
        topic.wait_until_read(&mut agents[0].0);
        let mut kept: Vec<_> = agents.iter().flat_map(|(_, files)| files.clone()).collect();
        kept.sort();
        assert_eq!(job.table.open(), kept);
    }

    let written = flood.stop();
    topic.wait_until_read(&mut agents[0].0);
    assert_eq!(agents.remove(0).0.stop().logged_at("ERROR"), [""; 0]);
    assert_eq!(job.table.published().len(), 3 * DAYS);
    job.table.assert_exactly_once(written);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn a_handover_behind_a_slow_sink_repeats_nothing_and_offsets_never_go_back() {
    let (topic, mut job) = topic_and_job(4, Store::hdfs());
    job.config.source("ledger.evictAfter", "8s");
    let slow = || Process::spawn(job.on_a_new_host().env("FAILPOINTS", "checkpoint-after-sync=sleep(300)"));
    let group = topic.observer();
    let mut last = group.offsets();
    // Add each thousand records before the previous thousand is committed, so that there is always work in flight.
    let mut advance = |agent: &mut Process, thousands: usize| {
        for _ in 0..thousands {
            let ends = topic.ends();
            topic.add(1000);
            agent.wait_until("the group to move on", || {
                let offsets = group.offsets();
                assert!(offsets.iter().zip(&last).all(|(now, before)| now >= before), "{last:?} became {offsets:?}");
                last = offsets;
                last.iter().zip(&ends).all(|(offset, end)| offset >= end)
            });
        }
    };

    let mut first = slow();
    advance(&mut first, 10);
    for is_killed in [false, true] {
        let mut second = slow();
        advance(&mut first, 1);
        second.wait_for_log("assigned ");
        advance(&mut first, 2);
        drop(if is_killed { second.kill() } else { second.stop() });
        advance(&mut first, 2);
    }
    first.stop();
    job.drain();
    job.table.assert_exactly_once(0..20_000);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn an_agent_that_gets_no_partition_stands_by() {
    let (topic, job) = topic_and_job(1, Store::Local);
    topic.add(500);
    let (one, mut other) = (job.join(), job.join());
    topic.add(500);
    topic.wait_until_read(&mut other);
    one.stop();
    let written = topic.add(500);
    topic.wait_until_read(&mut other);
    other.stop();
    job.table.assert_exactly_once(written);
    job.verify();
}

/// Starts a drain, and a group member that reads nothing, like an agent that dies while joining. Returns once the
/// member has been assigned partitions.
fn drain_beside_an_idle_member(topic: &Topic, job: &Job) -> (Process, BaseConsumer) {
    let member: BaseConsumer = Kafka::shared()
        .client()
        .set("group.id", &topic.group)
        .set("enable.auto.commit", "false")
        .set("heartbeat.interval.ms", "200")
        .create()
        .unwrap();
    member.subscribe(&[&topic.name]).unwrap();
    let share = || {
        member.poll(Duration::ZERO);
        member.assignment().unwrap().count()
    };
    wait_until("the member to join", || share() == 4);
    let mut drain = Process::spawn(&mut job.command(&["run", "--drain"]));
    drain.wait_until("the group to be shared", || share() == 2);
    (drain, member)
}

#[test]
#[ignore = "needs Java"]
fn a_drain_waits_for_the_partitions_of_a_member_that_turns_out_to_be_gone() {
    let (topic, mut job) = topic_and_job(4, Store::Local);
    job.consumer("session.timeout.ms", "300000");
    let written = topic.add(400);
    let (mut drain, member) = drain_beside_an_idle_member(&topic, &job);
    drain.wait_for_log("waits up to 10m to see if the members that have");
    drop(member);
    assert_eq!(drain.wait().expect_code(0).logged_at("WARN"), [""; 0]);
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn a_drain_names_the_partitions_that_it_leaves_to_a_live_member() {
    let (topic, job) = topic_and_job(4, Store::Local);
    let written = topic.add(400);
    let (mut drain, member) = drain_beside_an_idle_member(&topic, &job);
    // Copy the assignment, because a consumer cannot be dropped while a list of its partitions exists.
    let share = member.assignment().unwrap().to_topic_map();
    let mut names = Vec::from_iter(share.keys().map(|(topic, number)| format!("{topic}-{number}")));
    names.sort();
    wait_until("the drain to end", || {
        member.poll(Duration::ZERO);
        drain.has_exited()
    });
    assert_mentions(&drain.wait().expect_code(0).log, &[&format!("this drain leaves {} to other", names.join(", "))]);
    drop(member);
    job.drain();
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn unrelated_flows_can_share_the_group_flume() {
    let in_default_group = |(topic, mut job): (Topic, Job)| {
        job.config.remove("sources.r1.kafka.consumer.group.id");
        (topic.read_by("flume"), job)
    };
    let (topic, job) = in_default_group(topic_and_job(2, Store::hdfs()));
    // The other agent has two flows of its own.
    let (second_topic, mut other) = in_default_group(topic_and_job(2, Store::hdfs()));
    let third_topic = Kafka::shared().topic(2).read_by("flume");
    let third_table = Table { root: format!("{}-third", other.table.root), ..other.table.clone() };
    other.config.set("sources", "r1 r2").set("channels", "c1 c2").set("sinks", "k1 k2");
    other.config.copy("sources.r1", "sources.r2").copy("channels.c1", "channels.c2").copy("sinks.k1", "sinks.k2");
    other.config.set("sources.r2.kafka.topics", &third_topic.name).set("sources.r2.channels", "c2");
    other.config.set("sinks.k2.channel", "c2").set("sinks.k2.hdfs.path", third_table.path("dt=%{eventDate}"));

    let floods = [&topic, &second_topic, &third_topic].map(Topic::keep_adding);
    let (mut agent, mut other_agent) = (job.join(), other.join());
    topic.wait_until_read(&mut agent);
    agent.stop();
    second_topic.wait_until_read(&mut other_agent);
    third_topic.wait_until_read(&mut other_agent);

    let [first, second, third] = floods.map(|flood| flood.stop());
    job.drain();
    other_agent.stop();
    other.drain();
    job.table.assert_exactly_once(first);
    job.verify();
    other.table.assert_exactly_once(second);
    third_table.assert_exactly_once(third);
}

#[test]
#[ignore = "needs Java"]
fn a_changed_path_stops_the_agent_with_a_fix_that_works() {
    let (topic, mut job) = topic_and_job(2, Store::hdfs());
    let before = topic.add(1000);
    job.drain();
    let old_table = job.table.clone();
    job.table.root += "-moved";
    job.partition_by("dt=%{eventDate}");
    let all = topic.add(1000);

    let refusal = job.spawn().wait().expect_code(1).log;
    assert_mentions(&refusal, &["hdfs.path", &old_table.root]);
    assert_eq!(job.table.seen_by_hive(), [""; 0]);

    let folder = refusal.split_once("ledger.dir = ").unwrap().1.split_whitespace().next().unwrap();
    job.config.source("ledger.dir", folder);
    job.drain();
    job.table.assert_exactly_once(before.end..all.end);
    job.verify();
    old_table.assert_exactly_once(before);
}

#[test]
#[ignore = "needs Java"]
fn a_removed_ledger_is_never_made_again_silently() {
    let (topic, job) = topic_and_job(2, Store::Local);
    topic.add(1000);
    job.drain();
    std::fs::remove_dir_all(job.table.path("_weir")).unwrap();
    let written = topic.add(1000);

    assert_mentions(&job.spawn().wait().expect_code(1).log, &["removed", "weir offsets reset --to committed"]);
    job.run(&["offsets", "reset", "--to", "committed"]).expect_code(0);
    job.drain();
    job.table.assert_exactly_once(written);
    // The manifest entries of the first files were removed with the ledger.
    job.run(&["verify", "--allow-unknown"]).expect_code(0);
}

#[test]
#[ignore = "needs Java"]
fn another_consumer_that_commits_for_the_group_stops_the_agent() {
    let (topic, job) = topic_and_job(2, Store::Local);
    let _flood = topic.keep_adding();
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);

    let mut config = Kafka::shared().client();
    let intruder: BaseConsumer = config.set("group.id", &topic.group).create().unwrap();
    intruder.subscribe(&[&topic.name]).unwrap();
    wait_until("the agent to stop", || {
        while let Some(Ok(record)) = intruder.poll(Duration::ZERO) {
            let _ = intruder.commit_message(&record, CommitMode::Async);
        }
        agent.has_exited()
    });
    assert_mentions(&agent.wait().expect_code(1).log, &["other than Weir", "kafka.consumer.group.id"]);
    job.table.assert_nothing_is_left_over();
}

/// A Kafka job for `weir check`, which contacts no server.
fn offline_job() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups").source("type", "kafka");
    job.config.source("kafka.bootstrap.servers", "127.0.0.1:9").source("kafka.topics", "one,two");
    job
}

#[test]
fn two_sources_cannot_read_one_topic_in_one_group() {
    let mut job = offline_job();
    job.config.copy("sources.r1", "sources.r2").set("sources", "r1 r2").set("sources.r2.kafka.topics", "three");
    job.run(&["check"]).expect_code(0);
    job.config.set("sources.r2.kafka.topics.regex", "t.*");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["r1 also reads two", "its own group"]);
    job.config.set("sources.r2.kafka.consumer.group.id", "other");
    job.run(&["check"]).expect_code(0);
}

#[test]
fn the_ledger_is_with_the_first_listed_sink_and_never_shared_by_hosts_that_write_locally() {
    let mut job = offline_job();
    let ledger = |job: &Job| job.run(&["check", "--json"]).expect_code(0).json()["flows"][0]["ledger"].to_string();
    job.config.sink("path", "hdfs://127.0.0.1:9/first").copy("sinks.k1", "sinks.archive").set("sinks", "k1 archive");
    job.config.set("sinks.archive.hdfs.path", "hdfs://127.0.0.1:9/second");
    assert_mentions(&ledger(&job), &["/first/_weir"]);
    job.config.set("sinks.archive.hdfs.path", &job.table.root);
    assert_mentions(&ledger(&job), &[&job.table.root]);
    job.config.source("ledger.dir", "hdfs://127.0.0.1:9/ledgers");
    assert_mentions(&job.run(&["check"]).output(), &["on one host only", "for agents on this host"]);
}

#[test]
fn what_looks_like_a_reference_in_a_password_is_not_shown() {
    let mut job = offline_job();
    job.consumer("ssl.key.password", "Se${kret9}x");
    let output = job.run(&["check"]).output();
    assert!(output.contains("cannot be resolved") && !output.contains("kret9"), "{output}");
}

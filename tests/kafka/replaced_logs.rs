//! Recreated topics and truncated logs, in which an old offset comes to name a different record.

use rdkafka::producer::Producer;

use super::assert_gaps;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::process::Signal;
use crate::support::store::Store;
use crate::support::wait::{deadline, wait_until};

fn from_the_start(topic: &Topic) -> Job {
    let mut job = Job::on_defaults(topic, Store::Local);
    job.consumer("auto.offset.reset", "earliest");
    job
}

/// A job that copies the topic to another topic, and so has no shared ledger. Returns the other topic too.
fn relay_of(topic: &Topic) -> (Job, Topic) {
    let copy = Kafka::shared().topic(1);
    let mut job = from_the_start(&topic.clone().read_by(&copy.group));
    job.config.kafka_sink("k1", "c1", &copy);
    (job, copy)
}

#[test]
#[ignore = "needs Java"]
fn a_topic_that_is_made_again_is_read_once_from_its_start_whether_or_not_the_agent_runs() {
    let mut topic = Kafka::shared().topic(1);
    let (job, (relay, copy), stream) = (from_the_start(&topic), relay_of(&topic), format!("{}-0", topic.name));
    topic.add(100);
    job.drain();
    relay.drain();
    topic = topic.made_again();
    topic.add(150);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["was made again"]);
    assert_gaps(&job, &[("gap", &stream, 100, None)]);

    let mut agents = [job.join(), relay.join()];
    // The new log is first shorter than the agents' position, and then longer. The agents are frozen while the log is
    // filled.
    for records in [10, 2000] {
        topic.wait_until_read(&mut agents[0]);
        agents[1].wait_until("the copy", || copy.size() >= topic.flush().count());
        agents.iter_mut().for_each(|agent| agent.signal(Signal::STOP));
        topic = topic.made_again();
        let written = topic.add(records);
        agents.iter_mut().for_each(|agent| agent.signal(Signal::CONT));
        job.wait_for_events(&mut agents[0], written.count());
    }
    agents[1].wait_until("the copy", || copy.size() >= 2260);
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    job.table.assert_exactly_once(0..2260);
    assert_eq!(copy.assert_at_least_once(0..2260), 0);
    assert_gaps(&job, &[("gap", &stream, 10, None), ("gap", &stream, 150, None)]);
}

#[test]
#[ignore = "needs Java"]
fn a_log_that_was_cut_short_is_read_on_from_where_it_diverges() {
    let kafka = Kafka::start();
    // The first topic is read throughout. The others regrow to below the position, exactly to it, and beyond it.
    let topics = [1000, 200, 500, 1000].map(|regrowth| (kafka.topic(1), regrowth));
    let jobs = topics.each_ref().map(|(topic, _)| from_the_start(topic));
    let (relay, copy) = relay_of(&topics[3].0);
    let lengths = topics.each_ref().map(|(topic, _)| {
        topic.add(500);
        let length = kafka.log_length(topic, 0);
        topic.add(500);
        length
    });
    jobs[1..].iter().chain([&relay]).for_each(|job| drop(job.drain()));
    let mut agent = jobs[0].join();
    topics[0].0.wait_until_read(&mut agent);

    agent.signal(Signal::STOP);
    kafka.kill();
    topics.iter().zip(lengths).for_each(|((topic, _), length)| kafka.cut_log(topic, 0, length));
    kafka.revive();
    topics.iter().for_each(|(topic, regrowth)| _ = topic.through(&[]).add(*regrowth));
    agent.signal(Signal::CONT);
    jobs[0].wait_for_events(&mut agent, 2000);
    assert_mentions(&agent.stop().log, &["has lost 500 records"]);

    for job in jobs[1..].iter().chain([&relay]) {
        let exit = job.run(&["run", "--drain"]).expect_code(1);
        assert_mentions(&exit.logged_at("ERROR").concat(), &["has lost 500 records", "offsets 500 to 999"]);
    }
    for ((topic, regrowth), job) in topics.iter().zip(&jobs) {
        assert_gaps(job, &[("gap", &format!("{}-0", topic.name), 1000, None)]);
        assert_eq!(job.drain()["read"], 0);
        job.assert_exact_and_verified(0..1000 + regrowth);
    }
    assert_eq!(copy.assert_at_least_once(0..2000), 0);
}

#[test]
#[ignore = "needs Java"]
fn a_position_that_was_not_reached_by_reading_still_finds_out_that_its_log_was_cut() {
    let kafka = Kafka::start();
    let topics = [kafka.topic(1), kafka.topic(1), kafka.topic(1)];
    let lengths = topics.each_ref().map(|topic| {
        topic.add(100);
        kafka.log_length(topic, 0)
    });
    // Three cases: a new group at the end, a group that Flume has brought to the end, and a log that ends in a
    // transaction's marker.
    topics[..2].iter().for_each(|topic| _ = topic.add(100));
    topics[1].observer().commit(&[200]);
    let in_transactions = topics[2].in_transactions();
    in_transactions.producer().begin_transaction().unwrap();
    in_transactions.add(100);
    in_transactions.producer().commit_transaction(deadline()).unwrap();
    wait_until("the marker", || topics[2].size() == 201);
    let jobs = topics.each_ref().map(|topic| Job::on_defaults(topic, Store::Local));
    jobs.iter().for_each(|job| assert_eq!(job.drain()["read"], 0));

    kafka.kill();
    topics.iter().zip(lengths).for_each(|(topic, length)| kafka.cut_log(topic, 0, length));
    kafka.revive();
    for (topic, job) in topics.iter().zip(&jobs) {
        topic.through(&[]).add(300);
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["Kafka has lost"]);
        job.table.assert_exactly_once(200..500);
    }
}

#[test]
#[ignore = "needs Java"]
fn a_topic_that_is_deleted_is_one_gap_whether_or_not_the_agent_runs() {
    let kafka = Kafka::shared();
    let topics = ["passing-a", "passing-b", "passing-c"].map(|name| kafka.topic_with(name, 1, &[]));
    let mut job = Job::on_defaults(&topics[0], Store::Local);
    job.config.remove("sources.r1.kafka.topics").source("kafka.topics.regex", "passing-.*");
    job.drain();
    topics.iter().for_each(|topic| _ = topic.add(100));
    job.drain();
    topics[0].add(100);
    topics[0].delete();
    job.run(&["run", "--drain"]).expect_code(1);
    assert_gaps(&job, &[("gap", "passing-a-0", 100, None)]);

    let mut agent = job.join();
    topics[1].delete();
    agent.wait_for_log("a gap is recorded in passing-b-0");
    agent.stop();
    assert_gaps(&job, &[("gap", "passing-b-0", 100, None)]);
    job.drain();
}

#[test]
#[ignore = "needs Java"]
fn a_loss_that_the_broker_cannot_place_is_refused_until_a_reset() {
    let kafka = Kafka::start();
    let topics = [kafka.topic(1), kafka.topic(1)];
    let (jobs, (relay, copy)) = (topics.each_ref().map(from_the_start), relay_of(&topics[0]));
    let all = || jobs.iter().chain([&relay]);
    let add = |topic: &Topic, count| topic.through(&[]).add(count);
    topics.iter().for_each(|topic| _ = add(topic, 500));
    // A broker that is restored from a full backup gives out the same leader epoch again.
    kafka.kill();
    let backup = kafka.back_up();
    kafka.revive();
    topics.iter().for_each(|topic| _ = add(topic, 500));
    all().for_each(|job| drop(job.drain()));
    kafka.kill();
    kafka.restore(backup);
    kafka.revive();

    let refuses = |job: &Job| assert_mentions(&job.spawn().wait().expect_code(1).log, &["weir offsets reset"]);
    add(&topics[0], 200);
    [&jobs[0], &relay].into_iter().for_each(refuses);
    add(&topics[0], 800);
    // No agent sees this topic while it is shorter than the position.
    add(&topics[1], 1000);
    all().for_each(refuses);

    all().for_each(|job| drop(job.run(&["offsets", "reset", "--to", "500"]).expect_code(0)));
    for (topic, job) in topics.iter().zip(&jobs) {
        job.run(&["run", "--drain"]).expect_code(1);
        assert_gaps(job, &[("gap", &format!("{}-0", topic.name), 1000, None)]);
        job.assert_exact_and_verified(0..2000);
    }
    relay.drain();
    assert_eq!(copy.assert_at_least_once(0..2000), 0);
}

//! Brokers that restart, and partitions that lose their leader.

use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::process::Process;
use crate::support::store::Store;

#[test]
#[ignore = "needs Java"]
fn a_broker_restart_loses_and_repeats_nothing_and_closes_no_file() {
    let kafka = Kafka::start();
    let topic = kafka.topic(4);
    let mut job = Job::reading(&topic, Store::hdfs());
    job.consumer("session.timeout.ms", "120000");
    let flood = topic.keep_adding();
    let mut agents = vec![job.join(), job.join()];
    topic.wait_until_read(&mut agents[0]);

    kafka.kill();
    // An agent that starts during the outage waits, and logs which broker it cannot reach.
    let mut latecomer = Process::spawn(&mut job.on_a_new_host());
    latecomer.wait_for_log(&format!("cannot reach Kafka at {}", kafka.address()));
    kafka.revive();
    latecomer.wait_for_log("assigned ");
    agents.push(latecomer);

    let written = flood.stop();
    topic.wait_until_read(&mut agents[0]);
    assert_eq!(job.table.published(), [""; 0]);
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    job.assert_exact_and_verified(written);
}

#[test]
#[ignore = "needs Java"]
fn a_partition_with_no_leader_is_named_and_holds_up_no_other() {
    let kafka = Kafka::start();
    // Create the group coordinator while there is only one broker, so that it is not on the broker that will fail.
    kafka.topic(1).observer().commit(&[0]);
    let second = kafka.add_broker();
    let topic = kafka.topic(2);
    let job = Job::reading(&topic, Store::Local);
    job.drain();
    let written = topic.add(1000);
    second.kill();

    let mut agent = job.spawn();
    agent.wait_for_log("it has no leader");
    job.wait_for_events(&mut agent, 500);
    second.revive();
    job.wait_for_events(&mut agent, 1000);
    agent.stop();
    job.assert_exact_and_verified(written);
}

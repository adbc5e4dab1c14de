//! Old configurations, which name ZooKeeper in place of the brokers.

use std::process::Command;

use super::topic_and_job;
use crate::support::kafka::Kafka;
use crate::support::network::{ClosedPort, free_port};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout};

#[test]
#[ignore = "needs Java"]
fn the_brokers_and_the_groups_old_offsets_are_found_in_zookeeper() {
    let ((topic, mut job), down, port) = (topic_and_job(2, Store::Local), ClosedPort::new(), free_port());
    // Download first, so that the download does not count against a deadline.
    assert!(Command::new(checkout("scripts/cluster")).args(["fetch", "flume"]).status().unwrap().success());
    let mut keeper = Command::new(checkout("scripts/cluster"));
    keeper.arg("flume-java").arg(checkout("tests/flume/Keeper.java")).arg(job.path("zookeeper")).arg(port.to_string());
    keeper.arg(format!(r#"/kafka/brokers/ids/1={{"endpoints":["PLAINTEXT://{}"]}}"#, Kafka::shared().address()));
    keeper.args([0, 1].map(|number| format!("/kafka/consumers/{}/offsets/{}/{number}=100", topic.group, topic.name)));
    let mut keeper = Process::spawn(&mut keeper);
    keeper.wait_for_log("every node is made");

    job.config.remove("sources.r1.kafka.bootstrap").source("zookeeperConnect", down.address());
    job.run(&["check"]).expect_code(0);
    assert_mentions(
        &job.run(&["check", "--connect"]).expect_code(1).stdout,
        &["cannot read ZooKeeper", "a1.sources.r1.zookeeperConnect"],
    );
    job.config.source("zookeeperConnect", format!("127.0.0.1:{port}"));
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).stdout, &["lists no broker"]);

    job.config.source("zookeeperConnect", format!("{},127.0.0.1:{port}/kafka", down.address()));
    for _ in 0..2 {
        let written = topic.add(500);
        job.drain();
        job.table.assert_exactly_once(200..written.end);
    }
}

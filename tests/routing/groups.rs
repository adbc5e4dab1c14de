//! Sink groups: failover and load balancing.

use super::{add_sink, assert_exactly_once_between, numbers};
use crate::support::assert_mentions;
use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::network::Relay;
use crate::support::store::Store;
use crate::support::table::Table;

/// A job with a group of two sinks. `k1` has the higher priority, although `k2` is listed first.
fn group(store: Store, processor: &str) -> (Job, Table) {
    let mut job = Job::reference(store);
    let second = add_sink(&mut job, "k2", "c1", Store::Local);
    job.config.set("sinks", "k2 k1").set("sinkgroups", "g1").set("sinkgroups.g1.sinks", "k2 k1");
    job.config.set("sinkgroups.g1.processor.type", processor);
    match processor {
        "failover" => {
            job.config.set("sinkgroups.g1.processor.priority.k1", 10).set("sinkgroups.g1.processor.maxpenalty", 200)
        }
        _ => job.config.set("sinkgroups.g1.processor.selector.maxTimeOut", 200),
    };
    (job, second)
}

#[test]
#[ignore = "needs Java"]
fn a_failover_group_keeps_delivering_while_hdfs_is_down_and_repeats_nothing() {
    let hdfs = Hdfs::shared();
    let relay = Relay::to(hdfs.port);
    let (mut job, standby) = group(Store::Hdfs(hdfs), "failover");
    job.hadoop.insert("fs.defaultFS", format!("hdfs://{}", relay.address));
    job.config.sink("callTimeout", 10_000);
    let log = job.log("a.log");
    log.append(numbered(0..1000));
    let mut agent = job.start();
    agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));

    relay.cut();
    log.append(numbered(1000..2000));
    agent.wait_until("the standby to deliver", || standby.committed().len() == 1000);
    relay.mend();
    agent.wait_for_log("k1: working again");
    log.append(numbered(2000..3000));
    job.wait_for_events(&mut agent, 2000);
    agent.kill();
    job.drain();

    standby.assert_exactly_once(1000..2000);
    assert_exactly_once_between([&job.table, &standby], 0..3000);
}

#[test]
fn a_drain_passes_over_a_sink_that_is_down_and_fails_only_when_all_are() {
    for processor in ["failover", "load_balance"] {
        let (job, second) = group(Store::Local, processor);
        job.log("a.log").append(numbered(0..3000));
        Store::Local.forbid(&job.table.root);
        Store::Local.forbid(&second.root);
        job.run(&["run", "--drain", "--give-up-after", "300ms"]).expect_code(1);

        Store::Local.allow(&second.root);
        let exit = job.run(&["run", "--drain"]).expect_code(0);

        assert_mentions(&exit.log, &[&job.table.root, "Another sink of c1 takes its events"]);
        second.assert_exactly_once(0..3000);
    }
}

#[test]
fn a_group_whose_sinks_were_all_down_goes_on_with_the_first_that_returns() {
    let (job, standby) = group(Store::Local, "failover");
    job.log("a.log").append(numbered(0..1000));
    Store::Local.forbid(&job.table.root);
    Store::Local.forbid(&standby.root);
    let mut agent = job.spawn();
    agent.wait_for_log("Nothing is lost");

    Store::Local.allow(&standby.root);
    agent.wait_until("the standby to deliver", || standby.committed().len() == 1000);
    Store::Local.allow(&job.table.root);
    agent.wait_for_log("k1: working again");
    job.log("a.log").append(numbered(1000..2000));
    job.wait_for_events(&mut agent, 1000);

    agent.stop();
    standby.assert_exactly_once(0..1000);
    job.table.assert_exactly_once(1000..2000);
}

#[test]
fn a_sink_that_fails_at_a_checkpoint_fails_over_and_delivery_is_exactly_once() {
    let (mut job, standby) = group(Store::Local, "failover");
    job.config.sink("rollCount", 100);
    job.log("a.log").append(numbered(0..5000));
    let mut agent = job.spawn_failing("close-file=3*off->1*return");
    agent.wait_for_log("Another sink of c1");
    agent.wait_until("all events", || job.table.committed().len() + standby.committed().len() >= 5000);

    agent.stop();
    assert_exactly_once_between([&job.table, &standby], 0..5000);
}

#[test]
fn a_load_balancing_group_shares_events_and_a_reload_makes_it_fail_over() {
    let (mut job, second) = group(Store::Local, "load_balance");
    job.log("a.log").append(numbered(0..5000));
    let mut agent = job.start();
    agent.wait_until("all events", || job.table.committed().len() + second.committed().len() == 5000);

    job.config.set("sinkgroups.g1.processor.type", "failover").set("sinkgroups.g1.processor.priority.k1", 1);
    job.save();
    agent.wait_for_log("reloaded");
    job.log("a.log").append(numbered(5000..10_000));
    agent.wait_until("all events", || job.table.committed().len() + second.committed().len() == 10_000);

    agent.stop();
    assert_exactly_once_between([&job.table, &second], 0..10_000);
    assert!(numbers(&job.table)[0] < 5000 && numbers(&second).last().is_some_and(|&last| last < 5000));
}

#[test]
fn check_shows_a_groups_order_and_names_its_mistakes() {
    let (mut job, _) = group(Store::Local, "failover");
    assert_mentions(&job.run(&["check"]).expect_code(0).stdout, &["events go to k1, or else k2"]);

    job.config.set("sinkgroups.g1.sinks", "k1 k22").set("sinkgroups.g1.processor.priority.k1", "high");
    let report = job.run(&["check"]).expect_code(1).stdout;
    assert_mentions(&report, &["no sink \"k22\"", "did you mean k2?", "priority.k1: \"high\" is not a whole number"]);
}

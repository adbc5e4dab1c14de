//! A metastore that is down or silent, and an agent that dies.

use std::fs;
use std::net::TcpListener;

use super::*;
use crate::support::network::{ClosedPort, Relay};

#[test]
#[ignore = "needs Java"]
fn a_metastore_that_is_down_stops_neither_events_nor_the_command_and_gets_every_partition_later() {
    let mut job = typed_by_key("n INT");
    let (table, relay) = (Metastore::shared().table_for(&mut job), Relay::to(Metastore::shared().port));
    fs::write(job.path("note.sh"), "echo \"$WEIR_PARTITION\" >>noted").unwrap();
    job.config.set("sinks.k1.hive.metastore", &relay.address).sink("notify.command", "/bin/sh note.sh");
    relay.cut();
    let mut agent = job.start();
    append(&job, &["a", "b"]);
    let noted = || fs::read_to_string(job.path("noted")).unwrap_or_default();
    agent.wait_until("two calls of the command", || noted().lines().count() == 2);
    agent.wait_until("the fault", || job.status().contains("from the metastore"));
    assert!(table.describe().is_null());

    relay.mend();
    agent.wait_until("the partitions", || table.values() == ["a", "b"]);
    agent.wait_until("the end of the fault", || !job.status().contains("from the metastore"));
    append(&job, &["c"]);
    agent.wait_until("a later partition", || table.values() == ["a", "b", "c"]);
    agent.stop();
    assert_eq!(readers(&job), ["hive-1", "hive-1", "current"]);
}

#[test]
#[ignore = "needs Java"]
fn a_command_that_fails_does_not_hold_up_the_metastore() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    job.config.sink("notify.command", "/bin/false");
    let mut agent = job.start();
    append(&job, &["a"]);
    agent.wait_for_log("hdfs.notify.command fails");
    append(&job, &["b"]);
    agent.wait_until("the partitions", || table.values() == ["a", "b"]);
}

#[test]
#[ignore = "needs Java"]
fn a_kill_at_any_step_loses_no_partition() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    let failpoints = ["after-publish", "after-register", "before-register"];
    for (done, failpoint) in failpoints.into_iter().enumerate() {
        append(&job, &[failpoint]);
        assert!(job.spawn_failing(&format!("{failpoint}=return")).wait().was_aborted(), "{failpoint}");
        let mut agent = job.start();
        agent.wait_until(failpoint, || table.values() == failpoints[..=done]);
        agent.stop();
    }
    assert_eq!(job.table.events().len(), 3);
}

#[test]
#[ignore = "needs Java"]
fn a_server_that_is_down_or_silent_is_passed_over() {
    let (closed, silent) = (ClosedPort::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let broken = format!("thrift://{}, thrift://{}", closed.address(), silent.local_addr().unwrap());
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    job.config.set("sinks.k1.hive.metastore", &broken).set("sinks.k1.hive.timeout", "1s");
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).stdout, &["refused", "no answer within 1s"]);

    job.config.set("sinks.k1.hive.metastore", format!("{broken},{}", Metastore::shared().uri()));
    job.config.remove("sinks.k1.hive.timeout");
    deliver(&job, &[r#"{"k":"a"}"#]);
    assert_eq!(table.values(), ["a"]);
}

#[test]
#[ignore = "needs Java"]
fn a_rewrite_owes_its_partitions_to_a_metastore_that_is_down() {
    let mut job = by_key();
    deliver(&job, &[r#"{"k":"a","n":1}"#]);
    job.declare_columns("n INT");
    let (table, relay) = (Metastore::shared().table_for(&mut job), Relay::to(Metastore::shared().port));
    job.config.set("sinks.k1.hive.metastore", &relay.address);
    relay.cut();
    let compact = ["compact", "--to", "parquet"];
    assert_mentions(&job.run(&compact).expect_code(1).log, &["its release decides how files are written"]);
    job.config.set("sinks.k1.parquet.readers", "current");
    assert_mentions(&job.run(&compact).expect_code(1).log, &["the metastore is still to be told"]);
    assert_eq!(rows(&job)[0]["n"], 1);

    relay.mend();
    job.run(&compact).expect_code(0);
    assert_eq!(table.values(), ["a"]);
    assert!(Store::Local.list(&job.table.path("_weir/owed")).is_empty());
}

#[test]
#[ignore = "needs Java"]
fn recover_adds_the_partitions_of_a_dead_agent() {
    let mut job = by_key();
    job.config.sink("idleTimeout", 0);
    append(&job, &["a"]);
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);
    agent.kill();

    let mut elsewhere = by_key();
    elsewhere.config.sink("path", job.table.path("k=%{k}"));
    let table = Metastore::shared().table_for(&mut elsewhere);
    elsewhere
        .run(&["recover", "--apply", "--host", rustix::system::uname().nodename().to_str().unwrap()])
        .expect_code(0);
    assert_eq!(table.values(), ["a"]);
}

//! Reloads of a running agent's configuration.

use std::net::TcpListener;

use super::guests::{REJECT, TRAP, configurable, set, version, version_that};
use super::*;
use crate::support::assert_mentions;
use crate::support::network::ClosedPort;
use crate::support::process::Signal;
use crate::support::table::Table;
use crate::support::wait::wait_for;

/// Adds a flow from the log `b.txt` to the table's folder `second`.
fn add_second_flow(job: &mut Job) {
    let (log, positions, folder) = (job.log("b.txt").path, job.path("conf/second.json"), job.table.path("second"));
    job.config.set("sources", "r1 r2").set("channels", "c1 c2").set("sinks", "k1 k2");
    job.config.copy("sources.r1", "sources.r2").copy("channels.c1", "channels.c2").copy("sinks.k1", "sinks.k2");
    job.config.remove("sources.r2.interceptors").set("sources.r2.channels", "c2").set("sinks.k2.channel", "c2");
    job.config.set("sources.r2.filegroups.f1", log.display()).set("sources.r2.positionFile", positions.display());
    job.config.set("sinks.k2.hdfs.path", folder);
}

#[test]
fn a_reload_does_not_wait_for_a_failing_sink_and_bad_files_change_nothing() {
    let (mut job, dead) = (job_with(&version("v1")), ClosedPort::new());
    job.config.sink("path", format!("hdfs://{}/logs/%{{version}}", dead.address()));
    append(&job, 0..100);
    let mut agent = job.spawn();
    agent.wait_for_log("tried again");

    job.partition_by("%{version}");
    job.save();
    job.wait_for_events(&mut agent, 100);

    let whole = job.config.to_string();
    fs::write(job.path("agent.conf"), &whole[..whole.len() / 2]).unwrap();
    agent.wait_for_log("the reload is refused");
    assert_mentions(&ask(&job, &["status"]).stdout, &["reload    refused", "agent.conf:"]);
    feed(&job, &mut agent, 100..200);
    let module = version("v2").component();
    fs::write(job.path("guest.wasm"), &module[..module.len() - 100]).unwrap();
    agent.wait_for_log("r1.i1: refused");
    feed(&job, &mut agent, 200..300);
    fs::write(job.path("guest.wasm"), module).unwrap();
    wait_until_live(&job, &mut agent, &version("v2"));
    feed(&job, &mut agent, 300..400);

    job.save();
    agent.wait_for_log("reloaded: nothing has changed");
    assert_eq!(status(&job)["refusedReload"], Value::Null);
    agent.stop();
    assert_versions(&job, &[("v1", 0..300), ("v2", 300..400)]);
}

#[test]
fn a_reload_gets_past_a_server_that_never_answers() {
    let (mut job, silent) = (job_with(&version("v1")), TcpListener::bind("127.0.0.1:0").unwrap());
    job.config.sink("path", format!("hdfs://{}/logs", silent.local_addr().unwrap())).sink("callTimeout", 2000);
    append(&job, 0..100);
    let mut agent = job.spawn();
    silent.set_nonblocking(true).unwrap();
    let _held = wait_for("the agent to connect", || silent.accept().ok());
    job.partition_by("%{version}");
    job.save();
    job.wait_for_events(&mut agent, 100);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100)]);
}

#[test]
fn only_the_flows_that_changed_start_restart_or_stop() {
    let mut job = job_with(&version("v1"));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..10);
    job.wait_for_events(&mut agent, 10);
    let (open, alone) = (job.table.open(), job.config.clone());

    add_second_flow(&mut job);
    job.log("b.txt").append("one\n");
    job.save();
    agent.wait_for_log("reloaded: started r2 -> c2 -> k2\n");
    let table_at = |job: &Job, folder| Table { root: job.table.path(folder), ..job.table.clone() };
    agent.wait_until("the first line", || table_at(&job, "second").committed() == ["one"]);
    job.config.set("sinks.k2.hdfs.path", job.table.path("third"));
    job.save();
    agent.wait_for_log("reloaded: restarted r2 -> c2 -> k2\n");
    job.log("b.txt").append("two\n");
    agent.wait_until("the second line", || table_at(&job, "third").committed() == ["two"]);
    job.config = alone;
    job.save();
    agent.wait_for_log("reloaded: stopped r2 -> c2 -> k2\n");

    assert_eq!(job.table.open(), open);
    assert_eq!(job.table.events(), ["one", "two"]);
    assert_mentions(&agent.stop().log, &["12 events read"]);
}

#[test]
fn a_change_to_interceptors_alone_is_a_swap_with_a_trial() {
    let mut job = job_with(&configurable());
    job.config.guest("name", "v1");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.config.guest("name", "v2");
    job.save();
    agent.wait_for_log("reloaded: swapped interceptors of r1\n");
    feed(&job, &mut agent, 100..200);

    put(&job, "added.wasm", &version_that("v3", TRAP));
    job.config.source("interceptors", "i1 i2").source("interceptors.i2.type", "added.wasm").sink("rollCount", 1000);
    job.save();
    agent.wait_for_log("the reload is refused");
    assert_mentions(&ask(&job, &["reload"]).expect_code(1).log, &["interceptors of r1", "wasm.trial.maxFailed"]);
    ask(&job, &["rollback", "i1"]).expect_code(0);
    feed(&job, &mut agent, 200..300);

    put(&job, "added.wasm", &TestGuest::plain(set("version", "v3")));
    job.config.sink("rollCount", 0).source("interceptors.i2.wasm.trial.maxMoved", "100%");
    job.save();
    ask(&job, &["reload"]).expect_code(0);
    feed(&job, &mut agent, 300..400);
    assert_eq!(job.table.published(), [""; 0]);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200), ("v1", 200..300), ("v3", 300..400)]);
}

#[test]
fn sighup_reads_granted_files_again_and_keeps_a_swap_by_command() {
    let from_file = |extra: &str| {
        let read = "(call $read-data <<name>> (i32.const 64))
            (call $choose (local.get $outcome) (i32.const 1) (call $pair <<version>> (call $get (i32.const 68))) (i32.const 1))";
        TestGuest::plain(format!("{read} {extra}"))
    };
    let mut job = job_with(&from_file(""));
    job.config.guest("wasm.data.name", "name.txt");
    fs::write(job.path("name.txt"), "v1").unwrap();
    let mut agent = job.start();
    swap(&job, &from_file("nop"), &["--force"]).expect_code(0);
    feed(&job, &mut agent, 0..100);

    fs::write(job.path("name.txt"), "v2").unwrap();
    agent.signal(Signal::HUP);
    agent.wait_for_log("reloaded: swapped");
    feed(&job, &mut agent, 100..200);
    assert_eq!(guest_status(&job)["digest"], guests::digest(&from_file("nop")));
    agent.stop();
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200)]);
}

#[test]
fn a_changed_flow_that_cannot_start_gives_way_to_the_old_one() {
    let (mut job, other) = (job_with(&version("v1")), Job::plain(Store::Local));
    let (mut agent, _other) = (job.start(), other.start());
    feed(&job, &mut agent, 0..10);
    job.config.source("positionFile", other.position_file().display());
    job.save();
    agent.wait_for_log("a flow cannot start: another agent");
    feed(&job, &mut agent, 10..20);
    agent.stop();
    assert_versions(&job, &[("v1", 0..20)]);
}

#[test]
fn an_agent_that_skips_a_broken_flow_reloads_with_that_error_and_no_other() {
    let mut job = job_with(&version("v1"));
    add_second_flow(&mut job);
    job.config.set("sinks.k2.type", "unheard-of");
    let mut agent = Process::spawn(&mut job.command(&["run", "--skip-broken"]));
    agent.wait_for_log(": running");
    ask(&job, &["reload"]).expect_code(0);
    job.config.set("sinks.k2.type", "hdfs").sink("rollCount", "many");
    job.save();
    assert_mentions(&ask(&job, &["reload"]).expect_code(1).log, &["rollCount"]);
    feed(&job, &mut agent, 0..10);
}

#[test]
fn a_reload_that_mends_the_sink_delivers_a_log_that_was_deleted_meanwhile() {
    let mut job = job_with(&version("v1"));
    Store::Local.forbid(job.path("broken").to_str().unwrap());
    job.config.sink("path", job.path("broken/%{version}").display());
    append(&job, 0..100);
    let mut agent = job.spawn();
    agent.wait_for_log("tried again");
    fs::remove_file(job.log("a.log").path).unwrap();

    job.partition_by("%{version}");
    job.save();
    job.wait_for_events(&mut agent, 100);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100)]);
}

#[test]
fn keys_that_a_trial_refused_get_in_neither_with_a_key_of_the_source_nor_by_a_restart() {
    let mut job = job_with(&version("v1"));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    put(&job, "other.wasm", &version_that("v2", REJECT));
    job.config.guest("type", "other.wasm").source("batchSize", 50);
    job.save();
    agent.wait_for_log("the reload is refused");
    agent.stop();

    for numbers in [100..200, 200..300] {
        append(&job, numbers);
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["goes on with", "wasm.trial.maxRejected"]);
    }
    assert_versions(&job, &[("v1", 0..300)]);
}

#[test]
fn keys_that_were_refused_and_then_forced_outlast_a_restart() {
    let mut job = job_with(&configurable());
    job.config.guest("name", "v1").remove("sources.r1.interceptors.i1.wasm.trial.maxMoved");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.config.guest("name", "v2");
    job.save();
    agent.wait_for_log("the reload is refused");
    ask(&job, &["reload", "--force"]).expect_code(0);
    agent.stop();
    append(&job, 100..200);
    job.drain();
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200)]);
}

#[test]
fn dead_letters_that_a_removed_source_takes_with_it_are_named() {
    let mut job = job_with(&version_that("v1", REJECT));
    add_second_flow(&mut job);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..10);
    job.config.remove("sources.r1").remove("channels.c1").remove("sinks.k1");
    job.config.set("sources", "r2").set("channels", "c2").set("sinks", "k2");
    job.save();
    agent.wait_for_log("startlog_position.json.weir/dead-letters no longer belong to a flow");
}

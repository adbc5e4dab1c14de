//! What becomes of acknowledged events, and of clients' retries, while a sink is down.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::listener;
use crate::support::clients::send;
use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::process::{Exit, Process, Signal};
use crate::support::store::Store;
use crate::support::{assert_mentions, files_below};

/// An agent whose netcat source has acknowledged `one` and `two`, and whose table cannot be written.
fn agent_with_a_backlog() -> (Job, Process, u16) {
    let (job, port) = listener("netcat", "");
    Store::Local.forbid(&job.table.root);
    let mut agent = Process::spawn(&mut job.command(&["run", "--no-reload-conf"]));
    agent.wait_for_log("ERROR");
    assert_eq!(send(port, b"one\ntwo\n"), "OK\nOK\n");
    (job, agent, port)
}

fn add_flow(job: &mut Job, port: u16) {
    job.config.set("sources", "r0 r1").set("channels", "r0 r1").set("sinks", "r0 r1");
    job.config.copy("sources.r1", "sources.r0").set("sources.r0.port", port).set("sources.r0.channels", "r0");
    job.config.set("channels.r0.type", "memory").set("sinks.r0.type", "null").set("sinks.r0.channel", "r0");
}

#[test]
fn acknowledged_events_outlast_reloads_of_every_kind() {
    let (mut job, agent, port) = agent_with_a_backlog();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let original = job.config.clone();

    for (clashing_port, cause) in
        [(taken.local_addr().unwrap().port(), "the port is in use"), (port, "already listens")]
    {
        job.config.set("sinks.r1.hdfs.rollInterval", 1000);
        add_flow(&mut job, clashing_port);
        assert_mentions(&reload(&job).expect_code(1).log, &[cause]);
        job.config = original.clone();
    }
    job.config.set("sources", "r1 r2").copy("sources.r1", "sources.r2").set("sources.r2.port", free_port());
    reload(&job).expect_code(0);
    job.config.source("max-line-length", 1000);
    reload(&job).expect_code(0);
    assert_eq!(send(port, b"three\n"), "OK\n");

    Store::Local.allow(&job.table.root);
    agent.stop();
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["one", "three", "two"]);
}

fn reload(job: &Job) -> Exit {
    job.run(&["reload", "--state-dir", "state"])
}

#[test]
fn a_stop_that_cannot_deliver_leaves_the_events_in_a_private_log() {
    let (job, agent, _) = agent_with_a_backlog();
    assert_mentions(&agent.stop().log, &["for the next start: 2"]);
    let log = job.path("state/flow-r1/log");
    let is_private = |path: &std::path::PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0;
    let segments =
        || Vec::from_iter(files_below(&log).into_iter().filter(|file| file.extension() == Some("log".as_ref())));
    assert!(is_private(&log) && !segments().is_empty() && segments().iter().all(is_private));

    Store::Local.allow(&job.table.root);
    job.drain();
    assert_eq!(job.table.events(), ["one", "two"]);
    assert!(segments().is_empty());
}

#[test]
fn a_listener_that_is_renamed_or_given_a_file_channel_goes_on_with_its_log() {
    let (mut job, mut agent, port) = agent_with_a_backlog();
    job.config.set("sources", "r2").copy("sources.r1", "sources.r2").remove("sources.r1");
    reload(&job).expect_code(0);
    assert_eq!(send(port, b"three\n"), "OK\n");
    Store::Local.allow(&job.table.root);
    job.wait_for_events(&mut agent, 3);
    agent.kill();

    let data = job.path("data");
    job.config.set("channels.r1.type", "file").set("channels.r1.dataDirs", data.display());
    let agent = job.start();
    assert_eq!(send(port, b"four\n"), "OK\n");
    agent.stop();
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["four", "one", "three", "two"]);
}

#[test]
fn a_listener_that_crashed_goes_on_with_its_ledger_behind_a_file_channel_that_it_had_before() {
    let (mut job, port) = listener("netcat", "");
    let data = job.path("data");
    for (channel, signal) in [("file", Signal::TERM), ("memory", Signal::KILL), ("file", Signal::TERM)] {
        job.config.set("channels.r1.type", channel).set("channels.r1.dataDirs", data.display());
        let (before, mut agent) = (job.table.committed().len(), job.start());
        assert_eq!(send(port, format!("{channel}\n")), "OK\n");
        job.wait_for_events(&mut agent, before + 1);
        agent.end_with(signal);
    }
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["file", "file", "memory"]);
}

#[test]
fn a_new_state_folder_is_refused_until_the_old_ones_events_are_recovered_through_the_new_mask() {
    for channel in ["memory", "file"] {
        let (mut job, port) = listener("netcat", "");
        let data = job.path("data");
        job.config.set("channels.r1.type", channel).set("channels.r1.dataDirs", data.display());
        // Without --state-dir, the folder depends on the file's name and the agent's.
        let weir = |job: &Job, file: &str, agent: &str, args: &[&str]| {
            fs::write(job.path(file), job.config.to_string().replace("a1.", &format!("{agent}."))).unwrap();
            Process::spawn(job.weir().args(args).args(["-f", file]))
        };
        // A mask that fails to load holds the flow, so the listener's log stays unread.
        let mut agent = weir(&job, "old.conf", "a1", &["run"]);
        agent.wait_for_log(": running");
        job.config.source("interceptors", "hide").source("interceptors.hide.type", "mask");
        weir(&job, "old.conf", "a1", &["reload"]).wait().expect_code(1);
        assert_eq!(send(port, b"call 13800138000\n"), "OK\n");
        agent.kill();

        job.config.source("interceptors.hide.regex", "[0-9]+");
        assert_mentions(&weir(&job, "new.conf", "a2", &["run"]).wait().expect_code(1).log, &["weir recover"]);
        weir(&job, "new.conf", "a2", &["recover", "--apply"]).wait().expect_code(0);
        weir(&job, "new.conf", "a2", &["run", "--drain"]).wait().expect_code(0);
        assert_eq!(job.table.events(), ["call ***"]);
    }
}

#[test]
fn a_masked_listener_keeps_no_log_under_its_table() {
    let (mut job, _) = listener("netcat", "");
    job.config.source("interceptors", "hide").source("interceptors.hide.type", "mask");
    job.config.source("interceptors.hide.field", "phone").set("channels.r1.type", "file");
    job.config.set("channels.r1.dataDirs", job.table.path("all/_channel"));
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["is under the table"]);
}

#[test]
fn a_listener_cannot_be_removed_from_its_events_until_they_are_recovered() {
    let (mut job, agent, port) = agent_with_a_backlog();
    job.config.remove("sources.r1.").source("channels", "r1").source("type", "seq").source("totalEvents", 0);
    assert_mentions(&reload(&job).expect_code(1).log, &["events of the source r1 wait", "weir recover"]);
    assert_eq!(send(port, b"three\n"), "OK\n");
    agent.kill();

    Store::Local.allow(&job.table.root);
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["events of the source r1 wait", ": 3", "weir recover"]);
    job.run(&["recover", "--apply"]).expect_code(0);
    assert_eq!(job.table.events(), ["one", "two", "three"]);
    job.drain();
}

//! What becomes of acknowledged events, and of clients' retries, while a sink is down.

use std::net::TcpListener;

use super::listener;
use crate::support::assert_mentions;
use crate::support::clients::{json_request, send};
use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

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
fn acknowledged_events_outlast_reloads_of_every_kind_and_get_a_last_try_at_a_stop() {
    let (mut job, agent, port) = agent_with_a_backlog();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let reload = |job: &Job| Process::spawn(job.command(&["reload"]).arg("--state-dir").arg(job.path("state"))).wait();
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
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, ["one", "three", "two"]);
}

#[test]
fn a_stop_that_cannot_deliver_says_how_many_events_are_lost() {
    let (_job, agent, _) = agent_with_a_backlog();
    let exit = agent.end_with(Signal::TERM).expect_code(1);
    assert_mentions(&exit.log, &["loses the events that are only in memory: 2", "no sink could take them: 2"]);
}

#[test]
fn requests_that_a_full_file_channel_refuses_are_not_delivered_and_a_reload_that_strands_it_warns() {
    let (mut job, port) = listener("http", "");
    let data = job.path("data");
    job.config.set("channels.r1.type", "file").set("channels.r1.dataDirs", data.display());
    job.config.set("channels.r1.capacity", 1);
    Store::Local.forbid(&job.table.root);
    let mut agent = job.start();
    assert_mentions(&send(port, json_request(["taken"])), &[" 200 "]);
    agent.wait_for_log("the channel r1 is full");

    assert_mentions(&send(port, json_request(["refused"])), &[" 503 "]);

    job.config.set("channels.r1.dataDirs", job.path("elsewhere").display());
    job.save();
    agent.wait_for_log(&format!("events wait in {}", data.display()));
    agent.stop();
    Store::Local.allow(&job.table.root);
    job.config.set("channels.r1.dataDirs", data.display()).set("sources", "").remove("sources.");
    job.drain();
    assert_eq!(job.table.events(), ["taken"]);
}

//! Flume's JSON metrics, for an agent with several channels and sinks.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::two_branches;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::network::free_port;
use crate::support::process::Process;
use crate::support::store::Store;

const SOURCE: &str = "EventReceivedCount EventAcceptedCount AppendReceivedCount AppendAcceptedCount \
    AppendBatchReceivedCount AppendBatchAcceptedCount OpenConnectionCount EventReadFail ChannelWriteFail \
    GenericProcessingFail";
const CHANNEL: &str = "ChannelSize ChannelCapacity ChannelFillPercentage EventPutAttemptCount EventPutSuccessCount \
    EventTakeAttemptCount EventTakeSuccessCount";
const SINK: &str = "EventDrainAttemptCount EventDrainSuccessCount BatchCompleteCount BatchUnderflowCount \
    BatchEmptyCount ConnectionCreatedCount ConnectionClosedCount ConnectionFailedCount EventWriteFail ChannelReadFail";

fn spawn_monitored(job: &Job, port: u16) -> Process {
    let port = format!("-Dflume.monitoring.port={port}");
    Process::spawn(&mut job.command(&[
        "run",
        "-Dflume.monitoring.type=HTTP",
        "-Dflume.monitoring.bind=127.0.0.1",
        &port,
    ]))
}

fn ask(port: u16, request: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "{request} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn metrics(port: u16) -> Value {
    serde_json::from_str(ask(port, "GET /metrics").split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[test]
fn the_metrics_have_flumes_entries_counters_and_routes() {
    let ((mut job, _), port) = (two_branches(), free_port());
    job.config.set("channels.c2.type", "file").set("channels.c2.capacity", 5000);
    job.log("a.log").append(numbered(0..1000));
    let mut agent = spawn_monitored(&job, port);
    agent.wait_for_log(": running");
    let is_done = |metrics: Value| {
        ["SINK.k1", "SINK.k2"].iter().all(|sink| metrics[sink]["EventDrainSuccessCount"] == "1000")
            && metrics["SOURCE.r1"]["EventAcceptedCount"] == "1000"
            && metrics["CHANNEL.c2"]["ChannelSize"] == "0"
    };
    agent.wait_until("both sinks to drain", || is_done(metrics(port)));

    let metrics = metrics(port);
    let entries = metrics.as_object().unwrap();
    assert_eq!(Vec::from_iter(entries.keys()), ["CHANNEL.c1", "CHANNEL.c2", "SINK.k1", "SINK.k2", "SOURCE.r1"]);
    for (name, entry) in entries {
        let kind = name.split('.').next().unwrap();
        let counters =
            [("SOURCE", SOURCE), ("CHANNEL", CHANNEL), ("SINK", SINK)].iter().find(|it| it.0 == kind).unwrap().1;
        for counter in counters.split(' ').chain(["StartTime", "StopTime"]) {
            assert!(entry[counter].as_str().is_some_and(|text| text.parse::<f64>().is_ok()), "{counter} in {entry}");
        }
        assert_eq!(entry["Type"], kind);
    }
    for (channel, capacity) in [("CHANNEL.c1", "100000"), ("CHANNEL.c2", "5000")] {
        let counts = ["EventPutSuccessCount", "EventTakeSuccessCount", "ChannelCapacity", "ChannelFillPercentage"];
        assert_eq!(counts.map(|name| &metrics[channel][name]), ["1000", "1000", capacity, "0.0"], "{channel}");
    }
    assert_eq!(metrics["CHANNEL.c2"]["Open"], "true");
    assert_mentions(&ask(port, "GET /Metrics?x=1"), &[" 200 ", "application/json;charset=utf-8"]);
    assert_mentions(&ask(port, "GET /"), &[" 200 ", "./metrics"]);
    assert_mentions(&ask(port, "TRACE /metrics"), &[" 403 "]);
    assert_mentions(&ask(port, "GET /other"), &[" 404 "]);

    let second = Job::reference(Store::Local);
    assert_mentions(&spawn_monitored(&second, port).wait().expect_code(1).log, &["flume.monitoring.port", "in use"]);
    assert_mentions(&agent.stop().log, &["1,000 events read", "2,000 written"]);
}

#[test]
fn a_channel_shows_as_full_while_its_sink_is_down() {
    let (job, port) = (Job::reference(Store::Local), free_port());
    Store::Local.forbid(&job.table.root);
    let mut agent = spawn_monitored(&job, port);
    agent.wait_for_log("ERROR");

    assert_eq!(metrics(port)["CHANNEL.c1"]["ChannelFillPercentage"], "100.0");
    assert_ne!(metrics(port)["SINK.k1"]["ConnectionFailedCount"], "0");

    Store::Local.allow(&job.table.root);
    agent.wait_until("the channel to empty", || metrics(port)["CHANNEL.c1"]["ChannelFillPercentage"] == "0.0");
}

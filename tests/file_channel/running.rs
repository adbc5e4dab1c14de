//! A file channel in normal use: the events that it carries, its backpressure, and its folders.

use std::fs;

use super::{assert_empty, segments, with_channel, without};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

#[test]
fn order_headers_and_origins_survive() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.config.source("byteOffsetHeader", true).set("sinks.k1.serializer", "header_and_text");
    job.log("a.log").append("one\n\nthree\n");
    assert_eq!(job.drain()["written"], 3);
    assert_eq!(job.table.events(), ["{byteoffset=0} one", "{byteoffset=4} ", "{byteoffset=5} three"]);

    // No event has a timestamp, so the sink refuses this one.
    job.partition_by("%Y");
    job.log("a.log").append("four\n");
    job.drain();
    let letters = job.run(&["dead-letters", "list", "--json"]).expect_code(0).stdout;
    assert_mentions(&letters, &["four", job.log("a.log").path.to_str().unwrap(), r#""offset":11"#]);
}

#[test]
fn segments_are_deleted_while_it_runs() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.config.set("channels.c1.maxFileSize", 1);
    let mut agent = job.start();
    for round in 1..=3 {
        job.log("a.log").append("event\n");
        job.wait_for_events(&mut agent, round);
        agent.wait_until("the segment to be deleted", || segments(&job).is_empty());
    }
    assert!(!agent.open_files().iter().any(|file| file.ends_with("(deleted)")));
}

#[test]
fn a_full_channel_holds_its_source_back_until_a_sink_makes_room() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.config.set("channels.c1.capacity", 10).source("checkpoint.interval", "1h");
    let log = job.log("a.log");
    log.append(numbered(0..1000).repeat(20));
    without(&mut job, "sinks", |job| {
        let mut agent = job.start();
        agent.wait_for_log("the channel c1 is full");
        agent.stop();
    });
    assert!((1..log.size() / 2).contains(&job.position(&log).unwrap()));

    // Only a checkpoint frees room, so a full channel must bring checkpoints forward from their hourly interval.
    job.drain();
    assert_eq!(job.table.events().len(), 20_000);
    assert_empty(&job);
}

#[test]
fn a_reload_restarts_either_flow_alone() {
    let mut job = with_channel(Job::reference(Store::Local));
    let mut agent = job.start();
    for (round, key, flow) in [(1, "sinks.k1.hdfs.rollCount", "c1 -> k1"), (2, "sources.r1.batchSize", "r1 -> c1")] {
        job.log("a.log").append(numbered(round * 100 - 100..round * 100));
        job.config.set(key, 77);
        let reloaded = job.run(&["reload", "--json", "--state-dir", "state"]).expect_code(0).json();
        assert_eq!(reloaded["restarted"], serde_json::json!([flow]));
    }
    job.log("a.log").append(numbered(200..300));
    job.wait_for_events(&mut agent, 300);
    agent.stop();
    job.table.assert_exactly_once(0..300);
}

#[test]
fn channels_on_flumes_default_folders_keep_apart_from_each_other_and_from_flume() {
    let mut job = Job::plain(Store::Local);
    let flumes = [".flume/file-channel/data/log-1", ".flume/file-channel/checkpoint/checkpoint"].map(|it| job.path(it));
    for file in &flumes {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "Flume's").unwrap();
    }
    let (second_pattern, second_positions) = (job.log("b.log").path, job.path("conf/second.json"));
    job.follow("a.log");
    job.config.set("channels.c1.type", "FILE").set("channels.c1.minimumRequiredSpace", 0);
    job.config.set("sources", "r1 r2").set("channels", "c1 c2").set("sinks", "k1 k2");
    job.config.copy("sources.r1", "sources.r2").copy("channels.c1", "channels.c2").copy("sinks.k1", "sinks.k2");
    job.config
        .set("channels.c2.type", "SPILLABLEMEMORY")
        .set("sources.r2.channels", "c2")
        .set("sinks.k2.channel", "c2");
    job.config.set("sources.r2.filegroups.f1", second_pattern.display());
    job.config.set("sources.r2.positionFile", second_positions.display());
    job.config.sink("path", job.table.path("one")).set("sinks.k2.hdfs.path", job.table.path("two"));
    job.log("a.log").append("a\n");
    job.log("b.log").append("b\n");

    without(&mut job, "sinks", Job::drain);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["Flume's own files", "drain"]);
    let tables = job.table.partitions();
    assert_eq!([&tables["one"], &tables["two"]], [&["a"], &["b"]]);
    assert_eq!(flumes.map(|file| fs::read_to_string(file).unwrap()), ["Flume's"; 2]);
}

#[test]
fn a_second_agent_is_refused_the_folder() {
    let job = with_channel(Job::plain(Store::Local));
    let mut second = Job::plain(Store::Local);
    second.config.set("channels.c1.type", "file").set("channels.c1.dataDirs", job.path("data").display());
    second.config.remove("sinks");
    let agent = job.start();
    assert_mentions(&second.run(&["run"]).expect_code(1).log, &["another agent", "dataDirs"]);
    assert_eq!(agent.stop().logged_at("ERROR"), [""; 0]);
}

#[test]
fn check_makes_no_folder_and_refuses_encryption() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.run(&["check", "--connect"]).expect_code(0);
    assert!(!job.path("data").exists());

    job.config.set("channels.c1.encryption.activeKey", "key-0").set("channels.c1.encryption.keyProvider", "JCEKSFILE");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["encryption.activeKey", "encrypted volume"]);
    job.config.set("channels.c1.encryption.activeKey", "");
    assert_mentions(&job.run(&["check"]).expect_code(0).output(), &["not encrypted"]);
}

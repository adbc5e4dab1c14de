//! What a checkpoint costs as agents and open files grow, on real HDFS and Kafka.

use std::thread;
use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::report::Section;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;

const AGENTS: [usize; 4] = [1, 2, 4, 8];
const FILES: [usize; 3] = [1, 8, 32];
const PARTITIONS: i32 = 8;
/// The time between an agent's checkpoints.
const INTERVAL: Duration = Duration::from_secs(1);
const TIME_PER_ROW: Duration = Duration::from_secs(6);

/// The figures that an agent logs for a checkpoint.
struct Checkpoint {
    files: usize,
    sync_ms: f64,
    commit_ms: f64,
}

pub fn commits(bench: &Bench, section: &mut Section) {
    // Warm the servers up.
    measure(bench, 8, &[2]);
    section
        .say("Every open file changes between two checkpoints. Times are in ms: the median, and the 95th percentile.");
    section.columns(&["Agents", "Open files of each", "Checkpoints", "Sync", "Commit", "Snapshot, bytes"]);
    for row in FILES.into_iter().flat_map(|files| measure(bench, files, &AGENTS)) {
        section.row(&row);
    }
}

/// Grows one consumer group to each of these sizes, and returns a row for each size after checking the output.
fn measure(bench: &Bench, files: usize, sizes: &[usize]) -> Vec<[String; 6]> {
    let topic = Kafka::shared().topic(PARTITIONS);
    let mut job = Job::reading(&topic, bench.hdfs());
    // Use small blocks, because the DataNode reserves a whole block for each open file.
    job.hadoop.insert("dfs.blocksize", "4m".to_owned());
    job.config.remove("sources.r1.interceptors").source("checkpoint.interval", humantime::format_duration(INTERVAL));
    job.consumer("session.timeout.ms", "120000").partition_by("%{key}");

    let (mut agents, mut rows, mut written) = (Vec::new(), Vec::new(), 0);
    for &size in sizes {
        agents.resize_with(size, || Process::spawn(job.on_a_new_host().env("WEIR_LOG", "debug")).quietly());
        wait_until("every agent to open its files", || {
            written += touch_every_file(&topic, files);
            agents.iter().all(|agent| checkpoints(agent).last().is_some_and(|last| last.files >= files))
        });
        let (start, skipped) = (Instant::now(), Vec::from_iter(agents.iter().map(|agent| checkpoints(agent).len())));
        while start.elapsed() < TIME_PER_ROW {
            written += touch_every_file(&topic, files);
        }
        let taken: Vec<_> =
            agents.iter().zip(skipped).flat_map(|(agent, at)| checkpoints(agent).split_off(at)).collect();
        let (sync, commit) = (spread(&taken, |it| it.sync_ms), spread(&taken, |it| it.commit_ms));
        rows.push([
            size.to_string(),
            files.to_string(),
            taken.len().to_string(),
            sync,
            commit,
            snapshot_bytes(&job).to_string(),
        ]);
    }
    topic.wait_until_read(&mut agents[0]);
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    assert_eq!(job.table.events().len(), written);
    rows
}

/// Sends records to every open file, over a third of a checkpoint interval. Returns the number of records.
fn touch_every_file(topic: &Topic, files: usize) -> usize {
    for partition in 0..PARTITIONS {
        for file in 0..files {
            topic.enqueue(topic.record(partition).key(file.to_string().as_bytes()).payload(&[b'x'; 300]));
        }
    }
    topic.flush();
    thread::sleep(INTERVAL / 3);
    PARTITIONS as usize * files
}

fn checkpoints(agent: &Process) -> Vec<Checkpoint> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split_once("checkpoint: ")?.1.split(' ').collect();
        let [events, "events,", files, "files,", "sync", sync, "ms,", "commit", commit, "ms"] = words[..] else {
            return None;
        };
        let checkpoint =
            Checkpoint { files: files.parse().ok()?, sync_ms: sync.parse().ok()?, commit_ms: commit.parse().ok()? };
        (events != "0").then_some(checkpoint)
    };
    agent.log().lines().filter_map(parse).collect()
}

fn spread(checkpoints: &[Checkpoint], figure: fn(&Checkpoint) -> f64) -> String {
    let mut figures: Vec<_> = checkpoints.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    assert!(!figures.is_empty(), "no checkpoint ended in time");
    format!("{:.0}, {:.0}", figures[figures.len() / 2], figures[figures.len() * 95 / 100])
}

fn snapshot_bytes(job: &Job) -> u64 {
    let Store::Hdfs(hdfs) = job.table.store else { unreachable!() };
    let home = job.table.store.list(&job.table.path("_weir")).into_iter().find(|(name, _)| name.starts_with("kafka-"));
    let files = hdfs.list(&job.table.path(&format!("_weir/{}/ledger/snapshots", home.unwrap().0)));
    files.iter().filter_map(|status| status["length"].as_u64()).max().unwrap()
}

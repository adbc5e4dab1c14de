//! Measures the raw limits: what a library or the disk achieves with no agent around it. Each measurement runs as a
//! separate process, so that its CPU time is known.

use std::env;
use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::{ClientBuilder, WriteOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::figures::Run;
use crate::input::{Logs, Records};
use crate::measure;
use crate::support::hdfs::{Hdfs, SUPERUSER};
use crate::support::kafka::Kafka;

/// The environment variable through which the benchmark gives a task to a child copy of itself.
const TASK: &str = "WEIR_BENCH_TASK";
const CHUNK: u64 = 256 << 10;
const BLOCK: u64 = 128 << 20;
const ON_HDFS: &str = "/bare";

#[derive(Serialize, Deserialize)]
enum Task {
    Write { log: PathBuf, bytes: u64, url: String },
    Consume { broker: String, topic: String, partitions: i32, records: u64 },
    Split { log: PathBuf, parse: bool },
}

pub fn copy(logs: &Logs) -> Run {
    let copy = tempfile::NamedTempFile::new().unwrap();
    let files = [format!("if={}", logs.path(0).display()), format!("of={}", copy.path().display())];
    let (run, _) =
        measure::process(Command::new("dd").args(files).args(["bs=1M", "conv=fsync", "status=none"]), logs.lines.count);
    assert_eq!(copy.path().metadata().unwrap().len(), logs.bytes, "the length of the copy");
    run
}

/// Writes the first `bytes` of the log to HDFS. Those bytes hold `events` events.
pub fn hdfs_write(logs: &Logs, bytes: u64, events: u64, hdfs: &Hdfs) -> Run {
    let (run, _) = start(&Task::Write { log: logs.path(0), bytes, url: hdfs.url() }, events);
    assert_eq!(hdfs.list(ON_HDFS)[0]["length"], bytes, "the length of the file on HDFS");
    hdfs.call("DELETE", ON_HDFS, "DELETE");
    run
}

pub fn consumer(records: &Records) -> Run {
    let (topic, partitions, count) = (records.topic.name.clone(), records.topic.partitions, records.lines.count);
    let (run, bytes) =
        start(&Task::Consume { broker: Kafka::shared().address(), topic, partitions, records: count }, count);
    assert_eq!(bytes, records.bytes, "the bytes consumed");
    run
}

/// Reads the log and splits it into lines. Returns the number of lines, or with `parse` the number that have a time.
pub fn split(logs: &Logs, parse: bool) -> (Run, u64) {
    start(&Task::Split { log: logs.path(0), parse }, logs.lines.count)
}

fn start(task: &Task, events: u64) -> (Run, u64) {
    let mut command = Command::new(env::current_exe().unwrap());
    let (run, exit) = measure::process(command.env(TASK, serde_json::to_string(task).unwrap()), events);
    (run, exit.json().as_u64().unwrap())
}

/// If this process was started for a task, performs the task, prints its count and returns true.
pub fn serve_if_asked() -> bool {
    let Ok(task) = env::var(TASK) else { return false };
    let count = match serde_json::from_str(&task).unwrap() {
        Task::Write { log, bytes, url } => tokio::runtime::Runtime::new().unwrap().block_on(write(&log, bytes, &url)),
        Task::Consume { broker, topic, partitions, records } => consume(&broker, &topic, partitions, records),
        Task::Split { log, parse: true } => count_lines(&log, |line| black_box(time_of(line)).is_some()),
        Task::Split { log, parse: false } => count_lines(&log, |line| !black_box(line).is_empty()),
    };
    println!("{count}");
    true
}

/// Writes one stream, and syncs at the end of each block, because finishing a block does not force it to disk.
///
/// The file is left open, because the client usually sleeps for half a second when it closes a file.
async fn write(log: &Path, bytes: u64, url: &str) -> u64 {
    let client = ClientBuilder::new().with_config_dir("/dev/null").with_user(SUPERUSER).with_url(url).build().unwrap();
    let mut file = client.create(ON_HDFS, WriteOptions::default().block_size(BLOCK).overwrite(true)).await.unwrap();
    let (mut log, mut written) = (File::open(log).unwrap(), 0);
    while written < bytes {
        let mut chunk = vec![0; CHUNK.min(bytes - written) as usize];
        log.read_exact(&mut chunk).unwrap();
        written += chunk.len() as u64;
        file.write_bytes(Bytes::from(chunk)).await.unwrap();
        if written.is_multiple_of(BLOCK) || written == bytes {
            file.hsync().await.unwrap();
        }
    }
    written
}

/// Reads the topic without joining a group, and returns the total size of the values in bytes.
fn consume(broker: &str, topic: &str, partitions: i32, records: u64) -> u64 {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", broker).set("group.id", "bare").set("enable.auto.commit", "false");
    // Flume and Weir verify checksums too. The backoff is short because by default a full queue stops fetches for a
    // second.
    config.set("check.crcs", "true").set("fetch.queue.backoff.ms", "5").set("fetch.wait.max.ms", "10");
    let (consumer, mut list): (BaseConsumer, _) = (config.create().unwrap(), TopicPartitionList::new());
    (0..partitions).for_each(|partition| list.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap());
    consumer.assign(&list).unwrap();
    let messages = std::iter::repeat_with(|| consumer.poll(Duration::from_secs(1))).flatten();
    messages.take(records as usize).map(|message| message.unwrap().payload_len() as u64).sum()
}

fn count_lines(log: &Path, counts: impl Fn(&[u8]) -> bool) -> u64 {
    let (mut log, mut buffer, mut count) = (File::open(log).unwrap(), Vec::new(), 0);
    while (&mut log).take(CHUNK).read_to_end(&mut buffer).unwrap() > 0 {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer) {
            count += u64::from(counts(&buffer[start..end]));
            start = end + 1;
        }
        buffer.drain(..start);
    }
    count
}

fn time_of(line: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Payload {
        app_active: Activity,
    }
    #[derive(Deserialize)]
    struct Activity {
        time: u64,
    }
    let payload: Payload = serde_json::from_slice(&line[memchr::memchr(b'{', line)?..]).ok()?;
    Some(payload.app_active.time)
}

//! The benchmark's input: numbered lines in logs or in a topic, and the reference job set up to read them.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use chrono::{DateTime, TimeDelta};
use tempfile::TempDir;

use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::{line, with_time};
use crate::support::store::Store;

/// Noon UTC on 2020-07-21, in seconds since 1970.
const NOON: i64 = 1_595_332_800;

#[derive(Clone, Copy)]
pub enum Dates {
    /// Nearly all lines are from one day. Some lines are late, and some are malformed.
    Reference,
    /// The lines cover this many days, one day after another.
    InTurn(u64),
    /// The lines cover this many days, and each line has a different day from the line before.
    Interleaved(u64),
}

/// Lines numbered from 0. A line's number determines its content, so the checker needs no copy of the input.
#[derive(Clone, Copy)]
pub struct Lines {
    pub count: u64,
    pub dates: Dates,
}

impl Lines {
    /// Returns a line's body, and the partition in which the line belongs.
    pub fn get(self, number: u64) -> (Vec<u8>, Cow<'static, str>) {
        let days_ago = match self.dates {
            Dates::Reference => {
                let line = line(number);
                return (line.body, line.partition.into());
            }
            Dates::InTurn(days) => days - 1 - number * days / self.count,
            Dates::Interleaved(days) => number % days,
        };
        let time = DateTime::from_timestamp(NOON, 0).unwrap() - TimeDelta::days(days_ago as i64);
        (with_time(number, &time.timestamp_millis().to_string()), format!("dt={}", time.date_naive()).into())
    }
}

pub struct Logs {
    pub lines: Lines,
    pub bytes: u64,
    dir: TempDir,
}

impl Logs {
    /// Writes the lines into this many logs, with a consecutive range of lines in each log.
    pub fn write(lines: Lines, files: u64) -> Self {
        let dir = tempfile::Builder::new().prefix("weir-bench-").tempdir().unwrap();
        let mut logs = Self { lines, bytes: 0, dir };
        for file in 0..files {
            let mut log = BufWriter::with_capacity(1 << 16, File::create(logs.path(file)).unwrap());
            for number in lines.count * file / files..lines.count * (file + 1) / files {
                let (mut body, _) = lines.get(number);
                body.push(b'\n');
                log.write_all(&body).unwrap();
                logs.bytes += body.len() as u64;
            }
            log.flush().unwrap();
        }
        logs
    }

    pub fn path(&self, file: u64) -> PathBuf {
        self.dir.path().join(format!("app{file:05}.log"))
    }

    pub fn job(&self, store: Store) -> Job {
        let mut job = writing_text(Job::unchanged(store));
        job.config.source("filegroups.f1", self.dir.path().join(".*log").display());
        job
    }
}

pub struct Records {
    pub lines: Lines,
    /// The total size of the records' values.
    pub bytes: u64,
    pub topic: Topic,
}

impl Records {
    /// Sends runs of lines to the partitions in turn, as Java's producer does.
    pub fn produce(lines: Lines, partitions: i32) -> Self {
        const RUN: u64 = 50;
        let (topic, mut bytes) = (Kafka::shared().topic(partitions), 0);
        for number in 0..lines.count {
            let (body, _) = lines.get(number);
            topic.enqueue(topic.record((number / RUN % partitions as u64) as i32).payload(&body));
            bytes += body.len() as u64;
        }
        topic.flush();
        Self { lines, bytes, topic }
    }

    /// A job that reads the topic in a new consumer group.
    pub fn job(&self, store: Store) -> Job {
        let topic = self.topic.clone().read_by(&format!("group{}", fastrand::u64(..)));
        let mut job = writing_text(Job::reading(&topic, store));
        // Restore the defaults of the timers that `Job::reading` shortens.
        for key in ["checkpoint.", "kafka.consumer.session.", "kafka.consumer.heartbeat."] {
            job.config.remove(&format!("sources.r1.{key}"));
        }
        job
    }
}

/// Makes the job write plain text in blocks of HDFS's default size, so that every contender writes the same bytes.
fn writing_text(mut job: Job) -> Job {
    job.config.sink("fileType", "DataStream");
    job.hadoop.remove("dfs.blocksize");
    job
}

//! Numbered lines in logs or in a topic, and the reference job on each.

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

/// Of 2020-07-21, in UTC.
const NOON: i64 = 1_595_332_800;

#[derive(Clone, Copy)]
pub enum Dates {
    /// Nearly all of one day, with some late lines and some dirty ones.
    Reference,
    /// This many days, one after the other.
    InTurn(u64),
    /// This many days, with each line of another day than the last.
    Interleaved(u64),
}

/// The lines numbered from 0. A number decides its line, so the checker needs no copy.
#[derive(Clone, Copy)]
pub struct Lines {
    pub count: u64,
    pub dates: Dates,
}

impl Lines {
    /// A body, and the partition in which it belongs.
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
    /// Each file gets a run of the lines.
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
    /// Of the values.
    pub bytes: u64,
    pub topic: Topic,
}

impl Records {
    /// Runs of lines go to the partitions in turn, as they do from Java's producer.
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

    /// In a group that has read nothing.
    pub fn job(&self, store: Store) -> Job {
        let topic = self.topic.clone().read_by(&format!("group{}", fastrand::u64(..)));
        let mut job = writing_text(Job::reading(&topic, store));
        // The tests shorten these.
        for key in ["checkpoint.", "kafka.consumer.session.", "kafka.consumer.heartbeat."] {
            job.config.remove(&format!("sources.r1.{key}"));
        }
        job
    }
}

/// So that every contender writes the same bytes, in blocks of HDFS's usual size.
fn writing_text(mut job: Job) -> Job {
    job.config.sink("fileType", "DataStream");
    job.hadoop.remove("dfs.blocksize");
    job
}

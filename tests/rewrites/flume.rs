//! Rewrites of tables that Apache Flume wrote.

use super::{report, run};
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::lines::{joined, line};
use crate::support::process::Signal;
use crate::support::readers::read_in_java;
use crate::support::store::Store;
use crate::support::table::partition_of;

const FORMATS: [&str; 12] = [
    "hdfs.writeFormat=Writable",
    "hdfs.writeFormat=Text hdfs.codeC=gzip",
    "hdfs.codeC=bzip2",
    "hdfs.codeC=snappy",
    "hdfs.codeC=default",
    "hdfs.fileType=DataStream",
    "hdfs.fileType=CompressedStream hdfs.codeC=gzip",
    "hdfs.fileType=CompressedStream hdfs.codeC=bzip2",
    "hdfs.fileType=CompressedStream hdfs.codeC=deflate",
    "hdfs.fileType=CompressedStream hdfs.codeC=snappy",
    "hdfs.fileType=CompressedStream hdfs.codeC=lz4",
    "hdfs.fileType=DataStream hdfs.fileSuffix=.avro serializer=avro_event serializer.compressionCodec=snappy",
];

/// Each row of these files as Hadoop prints it, with its key or headers, paired with the row's partition.
fn rows(files: &[String], shown: &[Vec<u8>]) -> Vec<(Vec<u8>, String)> {
    let rows_of = |(file, shown): (&String, &Vec<u8>)| {
        let rows = shown.split_inclusive(|&byte| byte == b'\n').filter(|row| !row.starts_with(b"# "));
        Vec::from_iter(rows.map(|row| (row.to_vec(), partition_of(file).to_owned())))
    };
    files.iter().zip(shown).flat_map(rows_of).collect()
}

#[test]
#[ignore = "needs Java"]
fn tables_that_flume_filed_by_arrival_come_out_filed_by_event_time() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("type", "timestamp").sink("rollCount", 400).sink("batchSize", 100).sink("callTimeout", 0);
    let names = |kind: &str| (0..FORMATS.len()).map(|n| format!("{kind}{n} ")).collect::<String>();
    for (n, keys) in FORMATS.iter().enumerate() {
        job.config.copy("sinks.k1", &format!("sinks.s{n}")).copy("channels.c1", &format!("channels.q{n}"));
        let keys = format!("{keys} channel=q{n} hdfs.path={}/{n}/dt=%Y-%m-%d", job.table.root);
        for (key, value) in keys.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            job.config.set(&format!("sinks.s{n}.{key}"), value);
        }
        job.config.set(&format!("channels.q{n}.keep-alive"), 0);
    }
    job.config.remove("sinks.k1").remove("channels.c1");
    job.config.set("sinks", names("s")).set("channels", names("q")).source("channels", names("q"));
    // Flume closes a full file only when the next event comes.
    let lines: Vec<_> = (0..).map(line).take(801).collect();
    job.log("a.log").append(joined(lines.iter().map(|line| &line.body)));
    let mut flume = start_flume(&job);
    flume.wait_until("two files of each format", || job.table.published().len() >= 2 * FORMATS.len());
    flume.end_with(Signal::KILL);
    let (old, open) = (job.table.published(), job.table.in_use());
    let copy = |file: &String| {
        let copy = job.path(&file.replace('/', "-"));
        std::fs::copy(job.table.path(file), &copy).map(|_| copy.display().to_string()).unwrap()
    };
    let mut to_read: Vec<_> = old.iter().map(copy).collect();

    job.config.guest("type", "com.eights.EventTimeInterceptor$Builder");
    for n in 0..FORMATS.len() {
        let sink = format!("s{n}");
        job.config.set(&format!("sinks.{sink}.hdfs.path"), job.table.path(&format!("{n}/dt=%{{eventDate}}")));
        if n % 2 == 1 {
            run(&job, &["compact", "--sink", &sink]).expect_code(0);
        }
        assert_eq!(report(&job, &["repartition", "--sink", &sink, "--through", "i1", "--apply"])["moved"], 800);
    }

    let new = job.table.published();
    assert_eq!(job.table.in_use(), open);
    to_read.extend(new.iter().map(|file| job.table.path(file)));
    let shown = read_in_java(&to_read);
    let (before, after) = (rows(&old, &shown[..old.len()]), rows(&new, &shown[old.len()..]));
    let table_of = |partition: &str| partition.split('/').next().unwrap().to_owned();
    let mut expected = Vec::new();
    for ((row, partition), line) in before.into_iter().zip(lines[..800].iter().cycle()) {
        assert!(row.strip_suffix(b"\n").unwrap().ends_with(&line.body));
        expected.push((row, format!("{}/{}", table_of(&partition), line.partition)));
    }
    assert_eq!(expected.len(), 800 * FORMATS.len());
    expected.sort_by(|one, other| one.1.cmp(&other.1));
    assert!(after == expected, "some rows are lost, changed, out of order or in the wrong partition");
}

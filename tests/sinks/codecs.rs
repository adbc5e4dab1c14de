//! Third-party readers open the files of every codec and serializer, including files that were recovered after a crash.

use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::log::Log;
use crate::support::readers::{lzop, read_in_java};
use crate::support::store::Store;

const TIMESTAMP: &str = "1340459193234";
const CODECS: [(&str, &str); 9] = [
    ("gzip", "gz"),
    ("bzip2", "bz2"),
    ("default", "deflate"),
    ("deflate", "deflate"),
    ("snappy", "snappy"),
    ("lz4", "lz4"),
    ("zstandard", "zst"),
    ("lzo", "lzo_deflate"),
    ("lzop", "lzo"),
];

/// Lines of which one is longer than the codecs' blocks, and one does not compress.
fn lines() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let filling = |n| match n {
        7 => "x".repeat(300_000),
        8 => (0..130_000).map(|_| random.char('!'..='~')).collect(),
        _ => "x".repeat(n % 300),
    };
    (0..900).map(filling).enumerate().map(|(n, filling)| format!("line {n} 九江 {filling}")).collect()
}

/// Crashes the agent with two checkpoints of these lines in its open files, and the other lines unread.
fn crash_with_files_open(job: &Job, lines: &[String]) {
    let log = job.log("a.log");
    let mut agent = job.start();
    for part in lines[..600].chunks(300) {
        log.append(joined(part));
        agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
    }
    agent.kill();
    for file in job.table.open().iter().filter(|_| matches!(job.table.store, Store::Local)) {
        Log { path: job.table.path(file).into() }.append("a torn frame");
    }
    log.append(joined(&lines[600..]));
}

#[test]
#[ignore = "needs Java"]
fn hadoop_and_avro_read_every_format_whether_it_was_closed_or_cut() {
    let key = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    // Each format comes with the prefix that a reader prints before a body, and with its file extension.
    let mut formats = Vec::new();
    let (with_key, with_headers) = (format!("{TIMESTAMP}\t"), format!("{{timestamp={TIMESTAMP}}} "));
    for (codec, extension) in CODECS {
        formats.push((vec![key("hdfs.fileType", "CompressedStream"), key("hdfs.codeC", codec)], "", extension));
        let extension = if codec == "lzop" { "lzo_deflate" } else { extension };
        formats.push((vec![key("hdfs.fileType", "SequenceFile"), key("hdfs.codeC", codec)], &with_key, extension));
    }
    let avro = [key("serializer", "avro_event"), key("hdfs.fileSuffix", ".avro")];
    for codec in ["null", "deflate", "snappy", "bzip2", "zstandard"] {
        formats.push(([&avro[..], &[key("serializer.compressionCodec", codec)]].concat(), &with_headers, "avro"));
    }
    let packed_avro = vec![avro[0].clone(), key("hdfs.fileType", "CompressedStream"), key("hdfs.codeC", "lzop")];
    formats.push((packed_avro, &with_headers, "lzo"));

    let mut job = Job::plain(Store::Local);
    job.config.source("headers.f1.timestamp", TIMESTAMP);
    let names = |kind: &str| (0..formats.len()).map(|n| format!("{kind}{n} ")).collect::<String>();
    for (n, (keys, ..)) in formats.iter().enumerate() {
        job.config.copy("sinks.k1", &format!("sinks.s{n}")).set(&format!("channels.q{n}.type"), "memory");
        let place = [key("channel", &format!("q{n}")), key("hdfs.path", &job.table.path(&n.to_string()))];
        place.iter().chain(keys).for_each(|(key, value)| _ = job.config.set(&format!("sinks.s{n}.{key}"), value));
    }
    job.config.remove("sinks.k1").remove("channels.c1");
    job.config.set("sinks", names("s")).set("channels", names("q")).source("channels", names("q"));
    let lines = lines();
    crash_with_files_open(&job, &lines);
    job.drain();

    let files_of = |n| job.table.published().into_iter().filter(move |file| file.starts_with(&format!("{n}/")));
    let files: Vec<_> = (0..formats.len()).flat_map(files_of).map(|file| job.table.path(&file)).collect();
    assert_eq!(files.len(), 2 * formats.len(), "one that was cut and one that was closed, of each");
    let shown = read_in_java(&files);
    for ((keys, before, extension), (files, shown)) in formats.iter().zip(files.chunks(2).zip(shown.chunks(2))) {
        assert!(files.iter().all(|file| file.ends_with(&format!(".{extension}"))), "{files:?}");
        let shown = String::from_utf8(shown.concat()).unwrap();
        let events = shown.lines().filter(|line| !line.starts_with('#'));
        assert!(events.eq(lines.iter().map(|line| format!("{before}{line}"))), "{keys:?}: {shown:.300}");
    }
}

#[test]
#[ignore = "needs lzop"]
fn the_lzop_program_opens_local_files_that_crashes_left_open() {
    lzop_opens_files_that_crashes_left_open(Store::Local);
}

#[test]
#[ignore = "needs Java"]
fn the_lzop_program_opens_files_that_crashes_left_open_on_hdfs() {
    lzop_opens_files_that_crashes_left_open(Store::hdfs());
}

fn lzop_opens_files_that_crashes_left_open(store: Store) {
    let mut job = Job::plain(store);
    job.config.sink("fileType", "CompressedStream").sink("codeC", "lzop");
    let lines = lines();
    crash_with_files_open(&job, &lines);
    // Crash during recovery too, to show that adding a file's end mark is idempotent.
    for failpoint in ["adopt-after-copy", "checkpoint-after-sync"] {
        assert!(job.drain_failing(&format!("{failpoint}=return")).was_aborted(), "at {failpoint}");
    }
    job.drain();

    let unpacked: Vec<u8> = job.table.published().iter().flat_map(|file| lzop(&job.table.bytes(file))).collect();
    assert!(unpacked == joined(&lines));
    job.table.assert_matches_manifest();
    job.table.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs lzop"]
fn a_file_whose_events_are_all_empty_is_valid_lzop() {
    let mut job = Job::plain(Store::Local);
    job.config
        .sink("fileType", "CompressedStream")
        .sink("codeC", "lzop")
        .set("sinks.k1.serializer.appendNewline", false);
    job.log("a.log").append("\n\n");
    job.drain();
    let [file] = job.table.published().try_into().unwrap();
    assert_eq!(lzop(&job.table.bytes(&file)), b"");
}

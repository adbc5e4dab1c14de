//! Each file format has the bytes that Flume writes, and Hadoop can read it.

use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::store::Store;

const TIMESTAMP: &str = "1340459193234";

/// The name and bytes of the file that holds one event, `foo`.
fn file_of_foo(sink_keys: &[(&str, &str)]) -> (String, Vec<u8>) {
    let mut job = Job::plain(Store::Local);
    job.config.source("headers.f1.timestamp", TIMESTAMP);
    for (key, value) in sink_keys {
        job.config.set(&format!("sinks.k1.{key}"), value);
    }
    job.log("a.log").append("foo\n");
    job.drain();
    let [file] = job.table.published().try_into().unwrap();
    let bytes = job.table.bytes(&file);
    (file, bytes)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_sequence_file_has_the_bytes_that_flume_writes() {
    let cases = [
        ("Writable", "BytesWritable", "0000000f 00000008 0000013819981392 00000003 666f6f", 138),
        ("Text", "Text", "0000000c 00000008 0000013819981392 03 666f6f", 126),
        ("text", "Text", "0000000c 00000008 0000013819981392 03 666f6f", 126),
    ];
    for (write_format, class, record, size) in cases {
        let (_, file) = file_of_foo(&[("hdfs.fileType", "SequenceFile"), ("hdfs.writeFormat", write_format)]);
        let class = format!("org.apache.hadoop.io.{class}");
        let classes = format!("SEQ\x06\x21org.apache.hadoop.io.LongWritable{}{class}", char::from(class.len() as u8));
        let sync = hex(&file[file.len() - 16..]);
        let expected = format!("{} 0000 00000000 {sync} {record} ffffffff {sync}", hex(classes.as_bytes()));
        assert_eq!((hex(&file), file.len()), (expected.replace(' ', ""), size));
    }
}

#[test]
fn a_snappy_stream_has_hadoops_blocks() {
    let (_, file) = file_of_foo(&[("hdfs.fileType", "CompressedStream"), ("hdfs.codeC", "snappy")]);
    assert_eq!(hex(&file), "0000000400000006040c666f6f0a");
}

#[test]
fn text_serializers_write_what_flumes_do() {
    assert_eq!(file_of_foo(&[]).1, b"foo\n");
    assert_eq!(file_of_foo(&[("serializer.appendNewline", "false")]).1, b"foo");
    assert_eq!(file_of_foo(&[("serializer", "header_and_text")]).1, b"{timestamp=1340459193234} foo\n");
}

#[test]
fn a_codec_gives_its_extension_unless_there_is_a_suffix() {
    let gzip = [("hdfs.fileType", "CompressedStream"), ("hdfs.codeC", "GzipCodec")];
    assert!(file_of_foo(&gzip).0.ends_with(".gz"));
    let (name, _) = file_of_foo(&[gzip[0], gzip[1], ("hdfs.fileSuffix", ".log")]);
    assert!(name.ends_with(".log") && !name.contains("gz"), "{name}");
}

#[test]
fn every_format_keeps_every_byte_of_every_line() {
    let formats = [
        ("DataStream", "", ""),
        ("CompressedStream", "", "gzip"),
        ("SequenceFile", "Writable", ""),
        ("SequenceFile", "Text", ""),
        ("SequenceFile", "Writable", "gzip"),
        ("SequenceFile", "Text", "gzip"),
    ];
    for (file_type, write_format, codec) in formats {
        println!("{file_type} {write_format} {codec}");
        let mut job = Job::reference(Store::Local);
        job.config.sink("fileType", file_type).sink("writeFormat", write_format).sink("codeC", codec);
        job.log("a.log").append(numbered(0..10_000));
        job.drain();
        job.table.assert_exactly_once(0..10_000);
    }
}

#[test]
#[ignore = "needs Java"]
fn hadoop_reads_every_format_across_checkpoints() {
    let formats = [
        ("DataStream", "", ""),
        ("CompressedStream", "", "gzip"),
        ("CompressedStream", "", "deflate"),
        ("CompressedStream", "", "snappy"),
        ("SequenceFile", "Writable", ""),
        ("SequenceFile", "Text", ""),
        ("SequenceFile", "Writable", "gzip"),
        ("SequenceFile", "Text", "gzip"),
        ("SequenceFile", "Text", "deflate"),
        ("SequenceFile", "Text", "snappy"),
    ];
    let hdfs = Hdfs::shared();
    // One line is longer than the buffers of Hadoop's codecs.
    let lines: Vec<_> =
        (0..900).map(|n| format!("line {n} 九江 {}", "x".repeat(if n == 7 { 300_000 } else { n % 300 }))).collect();
    let files = formats.map(|(file_type, write_format, codec)| {
        let mut job = Job::plain(Store::Hdfs(hdfs));
        job.config.sink("fileType", file_type).sink("writeFormat", write_format).sink("codeC", codec);
        job.config.source("headers.f1.timestamp", TIMESTAMP);
        let log = job.log("a.log");
        let mut agent = job.start();
        for part in lines.chunks(300) {
            log.append(joined(part));
            agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
        }
        agent.stop();
        let [file] = job.table.published().try_into().unwrap();
        job.table.path(&file)
    });

    // Read all the files in one call, because Java takes seconds to start.
    let shown = hdfs.dfs(&[&["-text"][..], &files.each_ref().map(String::as_str)].concat());

    let mut shown = shown.lines();
    for format in formats {
        for line in &lines {
            let expected = match format.1 {
                "Writable" => {
                    format!("{TIMESTAMP}\t{}", line.as_bytes().chunks(1).map(hex).collect::<Vec<_>>().join(" "))
                }
                "Text" => format!("{TIMESTAMP}\t{line}"),
                _ => line.clone(),
            };
            let found = shown.next().unwrap_or_default();
            assert!(found == expected, "{format:?}: {found:.200} is not {expected:.200}");
        }
    }
    assert_eq!(shown.next(), None);
}

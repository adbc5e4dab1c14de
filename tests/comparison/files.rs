//! Flume and Weir read the same spool folders, and write every format that Flume supports without native libraries.

use std::collections::BTreeMap;
use std::fs;

use crate::support::avro;
use crate::support::config::Config;
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::process::Signal;
use crate::support::readers::read_in_java;
use crate::support::spool::Spool;
use crate::support::store::Store;

const ROLL: &str = "type=file_roll sink.serializer=header_and_text";
const AVRO_BODY: &str = "hdfs.fileType=DataStream serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";

/// An agent's configuration, built one source at a time. Keys are given as `key=value`, separated by spaces.
struct Agent {
    job: Job,
    spools: BTreeMap<String, Spool>,
    sinks: Vec<String>,
}

impl Agent {
    fn new() -> Self {
        let mut job = Job::unchanged(Store::Local);
        job.config = Config::parse("");
        Self { job, spools: BTreeMap::new(), sinks: Vec::new() }
    }

    fn set(&mut self, component: &str, keys: &str) {
        for (key, value) in keys.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
            self.job.config.set(&format!("{component}.{key}"), value);
        }
    }

    /// Adds a spool source with a channel for each sink. Flume reads each file in one transaction, so an `hdfs` sink
    /// that has closed its output has received the whole file.
    fn spool(&mut self, name: &str, keys: &str, sinks: &[&str]) -> &Spool {
        let spool = Spool::at(self.job.path(name));
        let channels: Vec<_> = (0..sinks.len()).map(|n| format!("{name}{n}")).collect();
        self.set(
            &format!("sources.{name}"),
            &format!("type=spooldir batchSize=1000 spoolDir={} {keys}", spool.folder.display()),
        );
        self.job.config.set(&format!("sources.{name}.channels"), channels.join(" "));
        for (sink, keys) in channels.into_iter().zip(sinks) {
            let folder = self.job.table.path(&sink);
            fs::create_dir_all(&folder).unwrap();
            let usual = match keys.contains("file_roll") {
                true => format!("sink.directory={folder} sink.rollInterval=0"),
                false => format!(
                    "type=hdfs hdfs.path={folder} hdfs.batchSize=1000 hdfs.rollCount=0 hdfs.rollSize=0 \
                     hdfs.rollInterval=0 hdfs.idleTimeout=1 hdfs.callTimeout=0"
                ),
            };
            self.set(&format!("channels.{sink}"), "type=memory capacity=1000 transactionCapacity=1000 keep-alive=0");
            self.set(&format!("sinks.{sink}"), &format!("channel={sink} {usual} {keys}"));
            self.sinks.push(sink);
        }
        self.spools.insert(name.to_owned(), spool);
        let (sources, sinks) = (self.spools.keys().cloned().collect::<Vec<_>>().join(" "), self.sinks.join(" "));
        self.job.config.set("sources", sources).set("sinks", &sinks).set("channels", &sinks);
        &self.spools[name]
    }

    fn files_of(&self, sink: &str) -> Vec<String> {
        let files = self.job.table.published().into_iter().filter(|file| file.starts_with(&format!("{sink}/")));
        files.map(|file| self.job.table.path(&file)).collect()
    }

    fn bytes_of(&self, sink: &str) -> Vec<u8> {
        self.files_of(sink).iter().flat_map(|file| fs::read(file).unwrap()).collect()
    }
}

fn every_case() -> Agent {
    let mut agent = Agent::new();
    let mut formats = [
        "hdfs.fileType=DataStream",
        "hdfs.fileType=DataStream serializer=HEADER_AND_TEXT serializer.appendNewline=false",
        "hdfs.writeFormat=Text",
        "hdfs.writeFormat=Writable",
        "hdfs.fileType=CompressedStream hdfs.codeC=gzip serializer=avro_event",
    ]
    .map(str::to_owned)
    .to_vec();
    for codec in ["gzip", "bzip2", "default", "deflate", "snappy", "lz4"] {
        formats.extend(
            ["CompressedStream", "SequenceFile"].map(|kind| format!("hdfs.fileType={kind} hdfs.codeC={codec}")),
        );
    }
    for codec in ["null", "deflate", "snappy", "bzip2", "zstandard"] {
        formats.push(format!("hdfs.fileType=DataStream serializer=avro_event serializer.compressionCodec={codec}"));
    }
    formats
        .push("type=file_roll sink.pathManager=rolltime sink.pathManager.prefix=p sink.pathManager.extension=e".into());
    let stamp =
        "interceptors=i interceptors.i.type=static interceptors.i.key=timestamp interceptors.i.value=1340459193234";
    let lines = joined((0..500).map(|n| format!("line {n} 九江 {}", "x".repeat(n))));
    agent.spool("formats", stamp, &formats.iter().map(String::as_str).collect::<Vec<_>>()).put("a.log", lines);

    let keys = "basenameHeader=true basenameHeaderKey=name deserializer.maxLineLength=10 recursiveDirectorySearch=true \
                includePattern=.*log ignorePattern=skip.*";
    let spool = agent.spool("lines", keys, &[ROLL]);
    spool.put_dated("z.log", "abcdefghijklmnopqrstuvwxyz\n0123456789\n九江九江九江九江九江九江\n", 1);
    spool.put_dated("b.log", "windows\r\n\nno end", 2);
    spool.put_dated("empty.log", "", 2);
    spool.put_dated("deep/er/a.log", "deep\n", 3);
    for skipped in [".hidden.log", "other.txt", "skip.log", "skipped/a.log", ".unseen/a.log", "old.log.COMPLETED"] {
        spool.put(skipped, "skipped\n");
    }
    for (name, keys) in [
        ("youngest", "consumeOrder=YOUNGEST fileSuffix=.done"),
        ("deleted", "deletePolicy=immediate fileHeader=true"),
        ("marked", "trackingPolicy=tracker_dir recursiveDirectorySearch=true"),
    ] {
        let spool = agent.spool(name, keys, &[ROLL]);
        [("b", 1), ("c", 2), ("a", 3), ("in/d", 4)].iter().for_each(|(name, time)| spool.put_dated(name, name, *time));
    }
    for (name, keys, bytes) in [
        ("gbk", "inputCharset=GBK bufferMaxLineLength=3", &b"a\xbe\xc5\xbd\xad\xbe\xc5\nb"[..]),
        ("utf16", "inputCharset=UTF-16", b"\xff\xfea\0\x0a\x4e\n\0b\0"),
        ("latin", "inputCharset=ISO-8859-1 deserializer.outputCharset=UTF-16", b"\x80\xe9\n"),
        ("narrow", "deserializer.outputCharset=ISO-8859-1", "é九\n".as_bytes()),
        ("replace", "decodeErrorPolicy=REPLACE", b"a\xffb\xe4\xb9\nc\n"),
        ("ignore", "decodeErrorPolicy=IGNORE", b"a\xffb\xe4\xb9\nc\n"),
        ("blob", "deserializer=org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder", b"a\n\xffb"),
        ("hash", "deserializer=AVRO", &avro::sales(&[2, 3])),
    ] {
        agent.spool(name, keys, &[ROLL]).put("a", bytes);
    }
    let sink = format!("{AVRO_BODY} serializer.compressionCodec=snappy");
    agent
        .spool("literal", "deserializer=avro deserializer.schemaType=LITERAL", &[&sink])
        .put("a", avro::sales(&[200, 3]));
    fs::write(agent.job.path("sale.avsc"), avro::SCHEMA).unwrap();
    let sink = format!("{AVRO_BODY} serializer.schemaURL=file://{}", agent.job.path("sale.avsc").display());
    agent.spool("url", "deserializer=avro", &[&sink]).put("a", avro::sales(&[5]));
    agent
}

#[test]
#[ignore = "needs Java"]
fn flume_and_weir_make_the_same_files_of_the_same_spool_folders() {
    let (flume, weir) = (every_case(), every_case());
    weir.job.drain();
    let mut process = start_flume(&flume.job);
    for (name, spool) in &flume.spools {
        process
            .wait_until(&format!("Flume to leave {name} as Weir does"), || spool.names() == weir.spools[name].names());
    }
    for sink in &flume.sinks {
        let is_rolling = flume.job.config.get(&format!("sinks.{sink}.type")) == Some("file_roll");
        let expected = if is_rolling { weir.bytes_of(sink).len() } else { 1 };
        process.wait_until(&format!("Flume to fill {sink}"), || flume.bytes_of(sink).len() >= expected);
    }
    process.end_with(Signal::KILL);

    let files: Vec<_> =
        weir.sinks.iter().flat_map(|sink| [flume.files_of(sink), weir.files_of(sink)]).flatten().collect();
    assert_eq!(files.len(), 2 * weir.sinks.len(), "{files:?}");
    for (files, shown) in files.chunks(2).zip(read_in_java(&files).chunks(2)) {
        let seen = |side: usize, agent: &Agent| {
            let name = files[side].rsplit('/').next().unwrap().replace(|it: char| it.is_ascii_digit(), "");
            (name, shown[side].escape_ascii().to_string().replace(agent.job.path("").to_str().unwrap(), ""))
        };
        let (expected, found) = (seen(0, &flume), seen(1, &weir));
        assert!(expected == found, "{files:?}:\n{} {:.600}\n{} {:.600}", expected.0, expected.1, found.0, found.1);
    }
}

#[test]
#[ignore = "needs Java"]
fn each_goes_on_in_the_file_that_the_other_has_begun() {
    let mut agent = Agent::new();
    agent.spool("back", "", &["type=file_roll"]).put("a.log", "one\n");
    // The file grows while Weir is down, and Weir stops again before the file has settled.
    assert!(agent.job.drain_failing("spool-before-disposal=return").was_aborted());
    fs::write(agent.spools["back"].folder.join("a.log"), "one\ntwo\n").unwrap();
    agent.set("sources.back", "settleTime=1h");
    agent.job.start().stop();
    agent.job.config.remove("sources.back.settleTime");
    assert_eq!(agent.bytes_of("back0"), b"one\n");

    // With no sink, Flume fills each channel with two batches, and then waits.
    let lines = |numbers: std::ops::Range<usize>| joined(numbers.map(|n| format!("line {n} 九江")));
    agent.spool("lines", "batchSize=500", &["type=file_roll"]).put("a.log", lines(0..1200));
    agent
        .spool("datums", "batchSize=500 deserializer=avro", &["type=file_roll"])
        .put("a.avro", avro::sales(&[100; 12]));
    agent.job.config.set("sinks", "back0");
    let mut flume = start_flume(&agent.job);
    flume.wait_until("Flume to go on", || {
        agent.bytes_of("back0").len() >= 8 && agent.spools["back"].names() == ["a.log.COMPLETED"]
    });
    for source in ["lines", "datums"] {
        let tracker = agent.spools[source].folder.join(".flumespool/.flumespool-main.meta");
        let count = |bytes: Vec<u8>| apache_avro::Reader::new(&bytes[..]).map_or(0, |reader| reader.flatten().count());
        flume.wait_until("two batches", || fs::read(&tracker).map_or(0, count) == 2);
    }
    flume.end_with(Signal::KILL);

    agent.job.config.set("sinks", agent.sinks.join(" "));
    agent.job.drain();
    let mut back: Vec<_> = agent.files_of("back0").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    back.sort();
    assert_eq!(back, ["one\n", "two\n"]);
    assert!(agent.bytes_of("lines0") == lines(1000..1200));
    assert!(agent.bytes_of("datums0") == joined((1000..1200).map(avro::sale)));
}

//! Every configuration that a reader might copy from the manual or the examples passes `weir check`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fancy_regex::Regex;

use super::{files, pages};
use crate::support::job::Job;
use crate::support::key_store::{KeyStore, PASSWORD};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{checkout, compile_guest};

/// Finds each block of configuration lines on a page, and renames its agent to `a1`.
fn excerpts(page: &str) -> Vec<String> {
    let excerpt = Regex::new(r"(?m)^ *(a\d)\.\S+ *=(.*\\\n)*.*\n(\n?( *#.*\n)* *\1\.\S+ *=(.*\\\n)*.*\n)*").unwrap();
    let agent = Regex::new(r"(?m)^ *a\d\.").unwrap();
    excerpt.find_iter(page).map(|found| agent.replace_all(found.unwrap().as_str(), "a1.").into_owned()).collect()
}

/// Builds the rest of a job around an excerpt, with components that suit the excerpt's keys.
fn surroundings(excerpt: &str) -> String {
    let value = |key: &str| excerpt.lines().find_map(|line| line.strip_prefix(&format!("a1.{key} = ")));
    let mentions = |key: &str| excerpt.contains(&format!("a1.{key}"));
    let channels: Vec<_> = value("sources.r1.channels").unwrap_or("c1").split(' ').collect();
    let sinks = if mentions("sinkgroups") { 2 } else { channels.len() };
    let interceptor = Regex::new(r"\.interceptors\.(\w+)\.").unwrap();
    let interceptors: BTreeSet<_> = interceptor.captures_iter(excerpt).map(|it| it.unwrap()[1].to_owned()).collect();

    let mut keys = vec![
        "sources = r1".to_owned(),
        format!("channels = {}", channels.join(" ")),
        format!("sinks = {}", Vec::from_iter((1..=sinks).map(|sink| format!("k{sink}"))).join(" ")),
        format!("sources.r1.channels = {}", channels.join(" ")),
        format!("sources.r1.interceptors = {}", Vec::from_iter(interceptors).join(" ")),
    ];
    keys.extend(channels.iter().map(|channel| format!("channels.{channel}.type = memory")));
    let source: &[&str] = match () {
        () if mentions("sources.r1.type") => &[],
        () if mentions("sources.r1.kafka.") => {
            &["type = kafka", "kafka.bootstrap.servers = broker:9092", "kafka.topics = t"]
        }
        () if mentions("sources.r1.ipFilter") || mentions("sources.r1.ssl") => {
            &["type = avro", "bind = ::", "port = 4545"]
        }
        () => &["type = taildir", "positionFile = /p.json", "filegroups = f1", "filegroups.f1 = /logs/.*log"],
    };
    keys.extend(source.iter().map(|key| format!("sources.r1.{key}")));
    keys.extend(value("sources.r1.selector.header").map(|header| format!("sources.r1.headers.f1.{header} = any")));
    if excerpt.contains("%{eventDate}") && !mentions("sources.r1.interceptors") {
        keys.extend(["interceptors = i1", "interceptors.i1.type = event-time"].map(|key| format!("sources.r1.{key}")));
    }
    let sink: &[&str] = match () {
        () if mentions("sinks.k1.type") => &[],
        () if mentions("sinks.k1.kafka.") => &["type = kafka", "kafka.bootstrap.servers = broker:9092"],
        () if mentions("sinks.k1.serializer.") => {
            &["type = hdfs", "hdfs.path = /table", "hdfs.fileType = DataStream", "serializer = avro_body"]
        }
        () => &["type = hdfs", "hdfs.path = /table"],
    };
    for number in 1..=sinks {
        keys.push(format!("sinks.k{number}.channel = {}", channels[(number - 1) % channels.len()]));
        keys.extend(sink.iter().map(|key| format!("sinks.k{number}.{key}")));
    }
    keys.iter().map(|key| format!("a1.{key}\n")).collect()
}

/// A job whose folder stands in for `/etc`, and holds the files that the manual names.
fn furnished_host() -> Job {
    let (mut job, store) = (Job::unchanged(Store::Local), KeyStore::new("127.0.0.1"));
    let folder = job.path("");
    let place = |name: &str, bytes: Vec<u8>| {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    };
    place("modules/mask.wasm", fs::read(checkout("host/guests/mask.wasm")).unwrap());
    place("etc/weir/start_log.schema", crate::support::parquet::COLUMNS.into());
    place("etc/weir/mask.key", vec![b'k'; 32]);
    place("etc/weir/server.jks", fs::read(store.path()).unwrap());
    place("etc/weir/truststore.jks", fs::read(store.certificate()).unwrap());
    place("etc/security/keytabs/weir.keytab", keytab());
    job.hadoop.insert("fs.defaultFS", "hdfs://namenode".to_owned());
    job.save();
    job
}

/// A keytab with one key, for `weir/host@EXAMPLE.COM`.
fn keytab() -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let name = [vec![0, 2], counted(b"EXAMPLE.COM"), counted(b"weir"), counted(b"host"), vec![0, 0, 0, 1]].concat();
    let (time, version, cipher) = (vec![0; 4], vec![1], vec![0, 17]);
    let entry = [name, time, version, cipher, counted(&[7; 16])].concat();
    [vec![5, 2], (entry.len() as u32).to_be_bytes().to_vec(), entry].concat()
}

/// Runs `weir check`, and returns its output if it fails or warns about the last of the files.
fn complaints(job: &Job, files: &[&Path]) -> Option<String> {
    let mut check = job.weir();
    check
        .arg("check")
        .arg("--state-dir")
        .arg(job.path("state"))
        .envs([("KEYSTORE_PASSWORD", PASSWORD), ("KAFKA_PASSWORD", PASSWORD)]);
    files.iter().for_each(|file| _ = check.arg("-f").arg(file));
    let exit = Process::spawn(&mut check).quietly().wait();
    let place = format!("{}:", files.last().unwrap().display());
    let output = exit.output();
    // Ignore advice to use `--connect`, and the warning that Hive will read the open files of a Flume job.
    let is_complaint = |(problem, help): (&str, &str)| {
        problem.contains(&place) && !help.contains("--connect") && !problem.contains("Hive will read")
    };
    (!exit.status.success() || output.lines().zip(output.lines().skip(1)).any(is_complaint)).then_some(output)
}

#[test]
fn every_configuration_in_the_manual_passes_check() {
    let (job, mut checked, mut failures) = (furnished_host(), 0, Vec::new());
    let (first, second) = (job.path("surroundings.conf"), job.path("excerpt.conf"));
    // A guide's configurations need the files that the guide makes, and its own test runs them.
    for page in pages().into_iter().filter(|page| !page.starts_with(checkout("docs/guides"))) {
        for excerpt in excerpts(&fs::read_to_string(&page).unwrap()) {
            fs::write(&first, surroundings(&excerpt)).unwrap();
            let filled_in = excerpt.replace("/_HOST@", "/host@");
            fs::write(&second, filled_in.replace(" /etc/", &format!(" {}/", job.path("etc").display()))).unwrap();
            let failure = complaints(&job, &[&first, &second]);
            failures.extend(failure.map(|failure| format!("{}:\n{excerpt}\n{failure}", page.display())));
            checked += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(checked >= 35, "only {checked} were found");
}

#[test]
fn a_mistyped_key_in_the_manual_would_be_noticed() {
    let (job, page) =
        (furnished_host(), "Text.\n\n    a2.sinks.k1.hdfs.rollSize = 0\n    a2.sinks.k1.hdfs.rolCount = 0\n");
    let (first, second, excerpt) = (job.path("surroundings.conf"), job.path("excerpt.conf"), &excerpts(page)[0]);
    fs::write(&first, surroundings(excerpt)).unwrap();
    fs::write(&second, excerpt).unwrap();
    assert!(complaints(&job, &[&first, &second]).unwrap().contains("rolCount"));
}

#[test]
#[ignore = "needs the wasm toolchain"]
fn every_configuration_in_the_examples_passes_check() {
    let job = furnished_host();
    fs::copy(compile_guest("ip-lookup"), job.path("ip-lookup.wasm")).unwrap();
    fs::copy(checkout("examples/ip-lookup/networks.csv"), job.path("networks.csv")).unwrap();
    let examples = files(&["examples"], "conf");
    // A `weir.conf` goes with the `flume.conf` beside it.
    for example in examples.iter().filter(|example| !example.ends_with("weir.conf")) {
        let (copy, second) = (job.path("example.conf"), example.with_file_name("weir.conf"));
        fs::copy(example, &copy).unwrap();
        let files: Vec<&Path> = [&*copy].into_iter().chain(second.exists().then_some(&*second)).collect();
        assert_eq!(complaints(&job, &files), None, "{}", example.display());
    }
    assert!(examples.len() >= 8);
}

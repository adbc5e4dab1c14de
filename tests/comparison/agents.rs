//! A Weir agent and a Flume agent feed each other by Avro RPC, and both run the same exec and generator sources.

use std::collections::BTreeMap;
use std::fs;

use crate::avro::{avro_sink, avro_source};
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::key_store::KeyStore;
use crate::support::lines::joined;
use crate::support::network::free_port;
use crate::support::pipes::{from_log, job_of, to_table};
use crate::support::process::Signal;

/// Each source's name, keys and number of events. Both agents write each source's events to files.
const SOURCES: [(&str, &str, usize); 4] = [
    ("r1", "type = seq; totalEvents = 25; batchSize = 10", 25),
    ("stress", "type = org.apache.flume.source.StressSource; size = 3; maxTotalEvents = 7; batchSize = 2", 7),
    ("words", "type = exec; command = echo 'a   b' $PATH", 1),
    (
        "shell",
        r"type = exec; shell = /bin/sh -c; command = printf 'a\\r\\n\\nb\\rc\\303\\251\\n' | cat && printf end",
        5,
    ),
];
const LOGGED: &str = r"type = exec; command = printf \\nshort\\t!\\n0123456789abcdefXYZ\\n";
const TAG: &str =
    "interceptors = i; interceptors.i.type = static; interceptors.i.key = via; interceptors.i.value = NAME";
const FLUME_FILES: &str = "type = file_roll; sink.directory = HOME/rolled/NAME; sink.rollInterval = 0";

fn rolled(job: &Job, name: &str) -> Vec<String> {
    let files = fs::read_dir(job.path("rolled").join(name)).unwrap();
    files
        .flat_map(|file| {
            Vec::from_iter(fs::read_to_string(file.unwrap().path()).unwrap_or_default().lines().map(str::to_owned))
        })
        .collect()
}

fn logged(log: &str) -> Vec<&str> {
    log.lines().filter_map(|line| Some(line.split_once("Event: {")?.1)).collect()
}

#[test]
#[ignore = "needs Java"]
fn flume_and_weir_feed_each_other_and_make_the_same_events() {
    let (store, deflate) = (KeyStore::new("127.0.0.1"), "compression-type = deflate");
    let keys_of = |mode, kind| match mode {
        "plain" => String::new(),
        "deflated" => deflate.to_owned(),
        "tls" => store.keys(kind),
        _ => format!("{}; {deflate}", store.keys(kind)),
    };
    let modes = ["plain", "deflated", "tls", "both"];
    let (mut of_weir, mut of_flume) = (Vec::new(), Vec::new());
    for mode in modes {
        let (to_weir, to_flume, server, client) =
            (free_port(), free_port(), keys_of(mode, "key"), keys_of(mode, "trust"));
        let tagged_log = format!("{}; {TAG}", from_log());
        of_flume.push((format!("flume-{mode}"), tagged_log.clone(), avro_sink(to_weir, &client)));
        of_weir.push((format!("in-{mode}"), avro_source(to_weir, &server), to_table("%{via}")));
        of_weir.push((format!("weir-{mode}"), tagged_log, avro_sink(to_flume, &client)));
        let with_headers = format!("{FLUME_FILES}; sink.serializer = header_and_text");
        of_flume.push((format!("in-{mode}"), avro_source(to_flume, &server), with_headers));
    }
    for (name, keys, _) in SOURCES {
        of_weir.push((name.to_owned(), keys.to_owned(), to_table("NAME")));
        of_flume.push((name.to_owned(), keys.to_owned(), FLUME_FILES.to_owned()));
    }
    for pipes in [&mut of_weir, &mut of_flume] {
        pipes.push(("logged".to_owned(), format!("{LOGGED}; {TAG}"), "type = logger".to_owned()));
    }
    let (weir_job, flume_job) = (job_of(of_weir), job_of(of_flume.clone()));
    of_flume.iter().for_each(|(name, ..)| fs::create_dir_all(flume_job.path("rolled").join(name)).unwrap());

    // The input makes several requests, and has an empty body and bodies that span Java's chunks and TLS records.
    let body = |number: usize| format!("é{number}").repeat(if number % 100 == 50 { 30_000 } else { number % 7 });
    let bodies: Vec<_> = (0..250).map(body).collect();
    for mode in modes {
        weir_job.log(&format!("weir-{mode}")).append(joined(&bodies));
        flume_job.log(&format!("flume-{mode}")).append(joined(&bodies));
    }
    let mut weir = weir_job.spawn();
    weir.wait_for_log("in-both: listening");
    let mut flume = start_flume(&flume_job);

    let made = SOURCES.iter().map(|(.., count)| count).sum::<usize>();
    weir_job.wait_for_events(&mut weir, modes.len() * bodies.len() + made);
    let awaited = modes.map(|mode| (format!("in-{mode}"), bodies.len())).into_iter();
    for (name, count) in awaited.chain(SOURCES.map(|(name, _, count)| (name.to_owned(), count))) {
        flume.wait_until(&format!("Flume's files of {name}"), || rolled(&flume_job, &name).len() >= count);
    }
    [&mut weir, &mut flume].into_iter().for_each(|agent| agent.wait_for_log("0123456789abcdef }"));
    let (weir, flume) = (weir.stop(), flume.end_with(Signal::TERM));

    let mut expected = BTreeMap::from(SOURCES.map(|(name, ..)| (name.to_owned(), rolled(&flume_job, name))));
    for mode in modes {
        expected.insert(format!("flume-{mode}"), bodies.clone());
        let with_headers: Vec<_> = bodies.iter().map(|body| format!("{{via=weir-{mode}}} {body}")).collect();
        assert!(rolled(&flume_job, &format!("in-{mode}")) == with_headers, "Flume got other events: {mode}");
    }
    let partitions = weir_job.table.partitions();
    assert!(partitions.keys().eq(expected.keys()), "{:?}", partitions.keys());
    expected.iter().for_each(|(name, events)| assert!(partitions[name] == *events, "Weir has other events in {name}"));
    assert_eq!(logged(&weir.log), logged(&flume.log));
}

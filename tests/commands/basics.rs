//! `weir demo`, `weir try`, usage errors, and the generated page of keys.

use std::fs::{self, File};

use crate::support::assert_mentions;
use crate::support::checkout;
use crate::support::job::Job;
use crate::support::lines::UNKNOWN;
use crate::support::network::ClosedPort;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::table::{Table, partition_of};

#[test]
fn the_demo_shows_the_partitions_that_it_wrote() {
    let job = Job::unchanged(Store::Local);
    let shown = Process::spawn(job.weir().args(["demo", "out"])).wait().expect_code(0).stdout;

    let written = Table { store: Store::Local, root: job.path("out").display().to_string() };
    let mut files = written.published();
    files.retain(|file| file.contains("dt="));
    assert!(files.len() > 2 && files.iter().any(|file| file.contains(UNKNOWN)), "{files:?}");
    for file in files {
        assert!(!written.bodies(&file).is_empty());
        assert_mentions(&shown, &[partition_of(&file).rsplit('/').next().unwrap()]);
    }
    assert_eq!(written.in_use(), [""; 0]);

    let log = fs::read_to_string(job.path("out/logs/startup.log")).unwrap();
    let typed = written.published().into_iter().filter(|file| file.starts_with("typed/event_date="));
    let rows = Vec::from_iter(typed.flat_map(|file| crate::support::parquet::rows(&written.bytes(&file))));
    let in_osaka = log.lines().filter(|line| line.contains("Osaka") && line.ends_with("}}")).count();
    assert_eq!((rows.len(), rows.iter().filter(|row| row["attr"]["area"] == "Osaka").count()), (100_000, in_osaka));
    assert_mentions(&shown, &["100,000 rows", "time: TIMESTAMP", "/out/typed/event_date=*/*.parquet'"]);
}

#[test]
fn the_demo_needs_no_argument_runs_twice_and_ignores_the_users_cluster() {
    let mut job = Job::unchanged(Store::Local);
    let port = ClosedPort::new();
    job.hadoop.insert("fs.defaultFS", format!("hdfs://{}", port.address()));
    job.save();
    let demo = |args: &[&str]| Process::spawn(job.weir().env("TMPDIR", job.path("")).args(args)).wait().expect_code(0);
    assert_mentions(&demo(&["demo"]).stdout, &[UNKNOWN]);
    assert!(demo(&["demo", "--json"]).json().is_object());
}

#[test]
fn try_shows_each_events_headers_and_destination_and_writes_nothing() {
    let job = Job::unchanged(Store::Local);
    let sample = fs::read_to_string(checkout("examples/reference-job/startup.log")).unwrap();

    let [first, _, dirty] = job.try_lines(format!("{sample}dirty\n")).try_into().unwrap();

    assert_eq!(first["outcome"], "kept");
    let event = &first["events"][0];
    assert_eq!(event["headers"], serde_json::json!({"eventDate": "2020-07-21", "timestamp": "1595312507640"}));
    assert_eq!(event["body"], sample.lines().next().unwrap());
    assert_mentions(event["paths"][0].as_str().unwrap(), &[&job.table.path("dt=2020-07-21")]);
    assert_mentions(dirty["events"][0]["paths"][0].as_str().unwrap(), &[&job.table.path(UNKNOWN)]);
    assert!(!fs::exists(&job.table.root).unwrap());
    assert_eq!(fs::read_dir(job.path("conf")).unwrap().count(), 0);
}

#[test]
fn try_tells_dropped_from_rejected() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("onError", "reject").guest("dropEmpty", true);
    let [empty, dirty] = job.try_lines("\n{\"cut\":\n").try_into().unwrap();
    assert_eq!([&empty["outcome"], &dirty["outcome"]], ["dropped", "rejected"]);
    assert_ne!(dirty["reason"].as_str().unwrap(), "");
}

#[test]
fn try_reads_standard_input() {
    let job = Job::unchanged(Store::Local);
    let sample = File::open(checkout("examples/reference-job/startup.log")).unwrap();
    let shown = Process::spawn_reading(&mut job.command(&["try"]), sample).wait().expect_code(0).stdout;
    assert_mentions(&shown, &["eventDate", "1595312507640", "1595312539940", "dt=2020-07-21"]);
}

#[test]
fn wrong_usage_exits_2() {
    let job = Job::unchanged(Store::Local);
    for args in [&["run"][..], &["nonsense"], &["check", "-f", "agent.conf", "--nonsense"]] {
        let exit = Process::spawn(job.weir().args(args)).wait().expect_code(2);
        assert_mentions(&exit.log, &["Usage"]);
    }
}

#[test]
fn the_page_of_keys_is_what_the_components_declare() {
    let printed = Job::plain(Store::Local).weir().arg("keys").output().unwrap().stdout;
    assert!(
        printed == include_bytes!("../../docs/reference/keys.md"),
        "run: cargo run -- keys > docs/reference/keys.md"
    );
}

//! Runs the jobs in `examples/` with only their folders changed. The tests name a sample's lines by number, from 1.

use std::fs;

use serde_json::{Value, json};

use crate::support::config::Config;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout, compile_guest};

struct Example {
    job: Job,
    sample: String,
}

impl Example {
    fn new(folder: &str, file: &str) -> Self {
        let read = |name| fs::read_to_string(checkout(&format!("examples/{folder}/{name}"))).unwrap();
        let (mut job, sample) = (Job::unchanged(Store::Local), read("sample.log"));
        job.config = Config::parse(&read(file).replace("/warehouse", &job.table.root));
        let position_file = job.position_file();
        job.config.source("positionFile", position_file.display());
        job.follow(".*log");
        job.log("a.log").append(&sample);
        Self { job, sample }
    }

    /// Runs an example in `replacing-java`, with its `weir.conf` unchanged.
    fn replacing_java(name: &str) -> Self {
        let example = Self::new(&format!("replacing-java/{name}"), "flume.conf");
        assert_mentions(&example.job.run(&["check"]).expect_code(1).output(), &["Java class"]);

        let second_file = checkout(&format!("examples/replacing-java/{name}/weir.conf"));
        let mut drain = example.job.command(&["run", "--drain"]);
        let exit = Process::spawn(drain.arg("-f").arg(second_file)).wait().expect_code(0);
        assert!(!exit.log.contains("weir.conf:"), "{}", exit.log);
        example
    }

    /// The line numbers in each partition and in the dead letters. Any other line was dropped.
    fn outcome(&self) -> Value {
        let number = |line: &str| self.sample.lines().position(|known| known == line).unwrap() + 1;
        let partitions = self.job.table.partitions().into_iter();
        let mut outcome: Value =
            partitions.map(|(name, lines)| (name, Vec::from_iter(lines.iter().map(|line| number(line))))).collect();
        outcome["dead"] =
            self.job.dead_letters().iter().map(|letter| number(letter["body"].as_str().unwrap())).collect();
        outcome
    }
}

#[test]
fn a_second_file_replaces_the_classes_that_check_and_route_app_logs() {
    let expected = json!({"topic_start": [1], "topic_event": [2], "dead": []});
    assert_eq!(Example::replacing_java("app-logs").outcome(), expected);
}

#[test]
fn a_second_file_replaces_the_classes_that_check_and_date_json_logs() {
    let expected = json!({"2020-07-21": [1], "2020-07-22": [2], "dead": [4]});
    assert_eq!(Example::replacing_java("json-logs").outcome(), expected);
}

#[test]
fn a_second_file_replaces_the_class_that_files_changes_by_table_and_day() {
    let expected = json!({"orders_inc/2020-07-21": [1], "users_inc/2020-07-22": [2], "dead": [3]});
    assert_eq!(Example::replacing_java("table-changes").outcome(), expected);
}

#[test]
#[ignore = "needs the wasm toolchain"]
fn a_guest_in_rust_looks_up_addresses_in_a_granted_file() {
    let example = Example::new("ip-lookup", "agent.conf");
    fs::copy(compile_guest("ip-lookup"), example.job.path("ip-lookup.wasm")).unwrap();
    fs::copy(checkout("examples/ip-lookup/networks.csv"), example.job.path("networks.csv")).unwrap();

    example.job.drain();

    let expected = json!({"region=north": [1], "region=north-office": [2], "region=south": [3], "region=unknown": [4], "dead": [5]});
    assert_eq!(example.outcome(), expected);
}

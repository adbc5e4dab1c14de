//! The reference job in `examples/reference-job`, which files each line of a log under the day of its event.

use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::lines::{UNKNOWN, joined, numbered};
use crate::support::store::Store;

const SAMPLE: &str = include_str!("../../examples/reference-job/startup.log");

on_each_store!(each_line_lands_in_the_day_on_which_it_happened, a_late_line_joins_a_day_that_was_already_published);

fn each_line_lands_in_the_day_on_which_it_happened(store: Store) {
    let job = Job::unchanged(store);
    let sample: Vec<_> = SAMPLE.lines().collect();
    let spaced = sample[0].replace("Huawei-0", "Huawei Mate 40").replace("1595312507640", " 1595226107640");
    let dirty = ["", "no JSON here", &sample[0][..sample[0].len() - 1], &sample[0].replace("\"time\"", "\"tim\"")];
    job.log("startup.log").append([SAMPLE.into(), joined([&spaced]), joined(dirty)].concat());

    let counts = job.drain();

    let partitions = job.table.partitions();
    assert_eq!(partitions["dt=2020-07-21"], sample);
    assert_eq!(partitions["dt=2020-07-20"], [spaced]);
    assert_eq!(partitions[UNKNOWN], dirty);
    assert_eq!(["read", "written", "dropped", "rejected", "files"].map(|count| &counts[count]), [7, 7, 0, 0, 3]);
    job.table.assert_nothing_is_left_over();
}

fn a_late_line_joins_a_day_that_was_already_published(store: Store) {
    let job = Job::unchanged(store);
    job.log("a.log").append(numbered(0..5000));
    job.drain();
    job.log("a.log").append(numbered(5000..6000));
    assert_eq!(job.drain()["read"], 1000);
    job.table.assert_exactly_once(0..6000);
}

#[test]
#[ignore = "needs Java"]
fn hadoop_reads_the_sample_events_back() {
    let hdfs = Hdfs::shared();
    let mut job = Job::unchanged(Store::Hdfs(hdfs));
    // The agent learns of the cluster only through `-c`.
    job.hadoop.clear();
    job.log("startup.log").append(SAMPLE);

    job.run(&["run", "--drain", "-n", "a1", "-c", hdfs.conf_dir().to_str().unwrap()]).expect_code(0);

    // Hadoop prints each record as its key, which is the event's time, and its value in hexadecimal.
    let hex = |line: &str| line.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ");
    let records = ["1595312507640", "1595312539940"].iter().zip(SAMPLE.lines());
    let expected: String = records.map(|(time, line)| format!("{time}\t{}\n", hex(line))).collect();
    assert_eq!(hdfs.dfs(&["-text", &job.table.path("dt=2020-07-21/startlog.*")]), expected);
    job.table.assert_nothing_is_left_over();
}

#[test]
fn the_day_is_that_of_the_agents_time_zone() {
    let job = Job::unchanged(Store::Local);
    job.log("startup.log").append(SAMPLE);
    job.run(&["run", "--drain", "-Duser.timezone=America/Los_Angeles"]).expect_code(0);
    assert_eq!(job.table.partitions()["dt=2020-07-20"].len(), 2);
}

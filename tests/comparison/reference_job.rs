//! Runs the reference job in both Apache Flume and Weir.

use std::collections::BTreeMap;

use crate::support::assert_mentions;
use crate::support::flume::run_flume_until_published;
use crate::support::job::Job;
use crate::support::lines::{UNKNOWN, joined, number_of, numbered, with_time};
use crate::support::store::Store;
use crate::support::table::partition_of;

#[test]
#[ignore = "needs Java"]
fn flume_and_weir_put_a_million_lines_in_the_same_partitions() {
    const LINES: u64 = 1_000_000;
    let (mut flume, mut weir) = (Job::unchanged(Store::Local), Job::unchanged(Store::Local));
    let log = flume.log("startup.log");
    weir.config.source("filegroups.f1", log.path.display());
    for start in (0..LINES).step_by(10_000) {
        log.append(numbered(start..start + 10_000));
    }

    weir.drain();
    run_flume_until_published(&mut flume, &log, LINES as usize);

    // Both tables have every line in its expected partition, so the tables agree with each other.
    flume.table.assert_exactly_once(0..LINES);
    weir.table.assert_exactly_once(0..LINES);
}

#[test]
#[ignore = "needs Java"]
fn weir_differs_from_flume_on_spaces_seconds_and_broken_clocks() {
    // Each case is a time, its partition in Flume, and its partition in Weir.
    let differences = [
        (" 1595312507640", UNKNOWN, "dt=2020-07-21"),
        ("1595312507", "dt=1970-01-19", "dt=2020-07-21"),
        ("\"2020-07-21T06:21:47Z\"", UNKNOWN, "dt=2020-07-21"),
        ("0", "dt=1970-01-01", UNKNOWN),
        ("7258118400000", "dt=2200-01-01", UNKNOWN),
    ];
    let (mut flume, weir) = (Job::unchanged(Store::Local), Job::unchanged(Store::Local));
    let lines = joined((0..).zip(differences).map(|(number, (time, ..))| with_time(number, time)));
    let log = flume.log("startup.log");
    log.append(&lines);
    weir.log("startup.log").append(&lines);

    weir.drain();
    run_flume_until_published(&mut flume, &log, differences.len());

    assert_eq!(partition_of_each_line(&flume), differences.map(|(_, with_flume, _)| with_flume));
    assert_eq!(partition_of_each_line(&weir), differences.map(|(.., with_weir)| with_weir));
}

fn partition_of_each_line(job: &Job) -> Vec<String> {
    let mut partitions = BTreeMap::new();
    for file in job.table.published() {
        partitions.extend(job.table.bodies(&file).iter().map(|body| (number_of(body), partition_of(&file).to_owned())));
    }
    partitions.into_values().collect()
}

#[test]
#[ignore = "needs Java"]
fn a_team_can_move_from_weir_to_flume_and_back_without_a_loss_or_a_repeat() {
    let mut job = Job::unchanged(Store::Local);
    let log = job.log("startup.log");
    log.append(numbered(0..1000));
    job.drain();

    log.append(numbered(1000..2000));
    run_flume_until_published(&mut job, &log, 2000);
    job.table.assert_exactly_once(0..2000);

    log.append(numbered(2000..3000));
    // Weir cannot know whether the lines that Flume read were delivered, so it records a gap.
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["a gap is recorded", "Flume"]);
    job.table.assert_exactly_once(0..3000);
    job.run(&["verify", "--acknowledge"]).expect_code(0);
    job.drain();
}

//! A partition's `_SUCCESS` marker is never written early, is always written in the end, and is reported to the
//! notification command.

mod command;
mod group;
mod holding;
mod rewrites;
mod sources;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::support::job::Job;
use crate::support::lines::{UNKNOWN, joined, line, with_time};
use crate::support::process::Process;
use crate::support::table::{Table, partition_of};

const DAY: &str = "dt=2020-07-21";
const NOON: &str = "1595332800000";

/// Turns markers on. The numbered lines are from 2020, so each of their days is due as soon as the agent sees it.
fn with_markers(mut job: Job) -> Job {
    job.config.sink("complete.after", "2h").sink("complete.reviseAfter", "1ms");
    job
}

fn through_a_file_channel(job: &mut Job) {
    let data = job.path("channel");
    job.config.remove("channels.c1.").set("channels.c1.type", "file").set("channels.c1.dataDirs", data.display());
}

/// Numbered lines whose time is noon on [`DAY`].
fn at_noon(numbers: std::ops::Range<u64>) -> Vec<u8> {
    joined(numbers.map(|number| with_time(number, NOON)))
}

/// Reads a partition's marker, if there is one. Panics if the marker is partly written.
fn marker(table: &Table, partition: &str) -> Option<Value> {
    let bytes = table.store.read(&table.path(&format!("{partition}/_SUCCESS")))?;
    Some(serde_json::from_slice(&bytes).unwrap())
}

#[track_caller]
fn wait_for_marker(job: &Job, agent: &mut Process, partition: &str, revision: u64) -> Value {
    let is_there = || marker(&job.table, partition).is_some_and(|it| it["revision"].as_u64() >= Some(revision));
    agent.wait_until(&format!("revision {revision} of {partition}"), is_there);
    marker(&job.table, partition).unwrap()
}

/// Checks that the marker's counts match the partition's published files.
#[track_caller]
fn assert_counts_are_exact(table: &Table, partition: &str) {
    let files: Vec<_> = table.published().into_iter().filter(|file| partition_of(file) == partition).collect();
    let events: usize = files.iter().map(|file| table.bodies(file).len()).sum();
    let bytes: usize = files.iter().map(|file| table.bytes(file).len()).sum();
    let marker = marker(table, partition).unwrap();
    let counts = ["events", "files", "bytes", "unknownFiles"].map(|count| marker[count].as_u64().unwrap() as usize);
    assert_eq!(counts, [events, files.len(), bytes, 0], "{partition}");
}

/// Checks that each day of these numbered lines has a marker whose first revision already counted all the day's lines.
#[track_caller]
fn assert_each_day_is_marked_once(job: &Job, lines: u64, mut agent: Option<&mut Process>) {
    let mut days = BTreeMap::<_, u64>::new();
    (0..lines).for_each(|number| *days.entry(line(number).partition).or_default() += 1);
    for (day, events) in days.into_iter().filter(|(day, _)| *day != UNKNOWN) {
        let found = agent.as_mut().map(|agent| wait_for_marker(job, agent, day, 1)).or_else(|| marker(&job.table, day));
        let found = found.unwrap_or_else(|| panic!("{day} has no marker"));
        assert_eq!((&found["revision"], &found["events"]), (&1.into(), &events.into()), "{day}");
        assert_counts_are_exact(&job.table, day);
    }
    assert_eq!(marker(&job.table, UNKNOWN), None);
}

fn now() -> i64 {
    Utc::now().timestamp_millis()
}

fn completed_at(marker: &Value) -> i64 {
    DateTime::parse_from_rfc3339(marker["completed"].as_str().unwrap()).unwrap().timestamp_millis()
}

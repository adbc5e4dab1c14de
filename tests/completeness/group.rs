//! Agents that share a topic agree on each partition's `_SUCCESS` marker.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{assert_counts_are_exact, completed_at, marker, now, wait_for_marker};
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::with_time;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

const PERIOD: i64 = 2000;
const DELAY: i64 = 1000;
const IN_2099: i64 = 4_085_510_400_000;

struct Devices<'a> {
    topic: &'a Topic,
    job: &'a Job,
    sent: u64,
    /// For each period, by its start: the number of events, and how many of them had arrived by the period's deadline.
    periods: BTreeMap<i64, (u64, u64)>,
    first_markers: BTreeMap<i64, Value>,
}

fn folder(start: i64) -> String {
    format!("t={}", start / 1000)
}

impl Devices<'_> {
    /// Sends one event to each of the topic's partitions except the last, which stays idle.
    fn send(&mut self, time: i64) {
        let (count, start) = (self.topic.partitions - 1, time - time % PERIOD);
        for partition in 0..count {
            self.sent += 1;
            self.topic.enqueue(self.topic.record(partition).payload(&with_time(self.sent, &time.to_string())));
        }
        self.topic.flush();
        let (all, in_time) = self.periods.entry(start).or_default();
        *all += count as u64;
        *in_time += if now() < start + PERIOD + DELAY { count as u64 } else { 0 };
    }

    fn look(&mut self) {
        let unseen: Vec<_> = self.periods.keys().filter(|it| !self.first_markers.contains_key(it)).collect();
        for &start in unseen {
            let Some(found) = marker(&self.job.table, &folder(start)) else { continue };
            assert!(completed_at(&found) >= start + PERIOD + DELAY, "{start} is marked before its deadline: {found}");
            assert!(found["events"].as_u64().unwrap() >= self.periods[&start].1, "{start} is marked early: {found}");
            self.first_markers.insert(start, found);
        }
    }

    /// Waits for the marker of the current period. Keeps sending meanwhile, but for at most three periods.
    fn go_on_until_marked(&mut self, agent: &mut Process) {
        let time = now();
        self.send(time);
        agent.wait_until("a marker", || {
            if now() < time + 3 * PERIOD {
                self.send(now());
            }
            self.look();
            self.first_markers.contains_key(&(time - time % PERIOD))
        });
    }
}

#[test]
#[ignore = "needs Java"]
fn kills_an_idle_partition_and_a_device_in_2099_make_no_marker_early_or_wrong() {
    let topic = Kafka::shared().topic(5);
    let mut job = Job::reading(&topic, Store::hdfs());
    job.partition_by("t=%s");
    job.config.sink("round", true).sink("roundValue", PERIOD / 1000).sink("complete.after", format!("{DELAY}ms"));
    job.config.guest("format", "epoch-ms").guest("maxFuture", "off").source("ledger.evictAfter", "8s");
    let mut devices = Devices { topic: &topic, job: &job, sent: 0, periods: [].into(), first_markers: [].into() };
    let (mut leader, mut other) = (job.join(), job.join());
    devices.send(IN_2099);
    devices.go_on_until_marked(&mut leader);

    // The other agent dies with open files, and with events in the topic that it has not read.
    devices.send(now());
    topic.wait_until_read(&mut other);
    other.signal(Signal::STOP);
    devices.send(now());
    other.kill();
    devices.go_on_until_marked(&mut leader);

    let mut heir = job.join();
    devices.send(now());
    leader.kill();
    devices.go_on_until_marked(&mut heir);

    devices.periods.remove(&IN_2099);
    let is_settled = |(&start, &(all, _)): (&i64, &(u64, u64))| {
        marker(&job.table, &folder(start)).is_some_and(|marker| marker["events"] == all)
    };
    let periods = devices.periods.clone();
    heir.wait_until("every event to be in a marker", || {
        devices.look();
        periods.iter().all(is_settled)
    });
    let (&first, &(events, _)) = periods.first_key_value().unwrap();
    let revision = marker(&job.table, &folder(first)).unwrap()["revision"].as_u64().unwrap();
    topic.enqueue(topic.record(0).payload(&with_time(0, &first.to_string())));
    topic.flush();
    assert_eq!(wait_for_marker(&job, &mut heir, &folder(first), revision + 1)["events"], events + 1);

    heir.stop();
    periods.keys().for_each(|&start| assert_counts_are_exact(&job.table, &folder(start)));
    assert_eq!(marker(&job.table, &folder(IN_2099)), None);
    assert_eq!(job.table.events().len() as u64, devices.sent + 1);
}

#[test]
#[ignore = "needs Java"]
fn the_leader_waits_for_the_logs_that_another_agent_puts_into_their_channel() {
    let topic = Kafka::shared().topic(2);
    let reading = Job::reading(&topic, Store::Local);
    let agent_of_group = || {
        let mut job = super::with_markers(Job::reference(Store::Local));
        job.config.kafka_channel("c1", &topic);
        job.table = reading.table.clone();
        job.partition_by("dt=%{eventDate}");
        job
    };
    let (first, mut second) = (agent_of_group(), agent_of_group());
    let unmounted = second.path("unmounted");
    second.config.source("filegroups.f1", unmounted.join("a.log").display());
    let mut leader = first.start();
    leader.wait_for_log("assigned ");
    let mut other = second.start();
    other.wait_for_log("assigned ");

    first.log("a.log").append(super::at_noon(0..10));
    let status = || first.status();
    leader.wait_until("the wait to be explained", || status().contains("had arrived at its own sources"));
    assert_eq!(marker(&first.table, super::DAY), None);

    std::fs::write(second.path("middlelog/a.log"), super::at_noon(10..25)).unwrap();
    std::fs::rename(second.path("middlelog"), unmounted).unwrap();
    let found = wait_for_marker(&first, &mut leader, super::DAY, 1);
    assert_eq!((&found["revision"], &found["events"]), (&1.into(), &25.into()));
}

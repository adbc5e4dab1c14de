//! For each kind of source, a marker waits until the agent has read up to the source's end at the deadline, but does
//! not wait for later events.

use std::time::Duration;
use std::{fs, thread};

use super::{
    DAY, assert_counts_are_exact, assert_each_day_is_marked_once, at_noon, completed_at, marker, now,
    through_a_file_channel, wait_for_marker, with_markers,
};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::{joined, numbered, with_time};
use crate::support::spool::Spool;
use crate::support::store::Store;

/// Enough lines to take many checkpoints.
const BACKLOG: u64 = 4000;

on_each_store!(a_backlog_is_marked_once_and_a_late_event_raises_the_revision, a_crash_around_a_marker_is_repaired);

/// A job that reads its logs one line at a time, so that a backlog lasts.
fn slow_job(store: Store) -> Job {
    let mut job = with_markers(Job::reference(store));
    job.config.source("batchSize", 1).source("maxBatchCount", 1);
    job
}

fn a_backlog_is_marked_once_and_a_late_event_raises_the_revision(store: Store) {
    let job = slow_job(store);
    job.log("a.log").append(numbered(0..BACKLOG));
    job.log("b.log").append("a line that never ends");
    let mut agent = job.start();
    assert_each_day_is_marked_once(&job, BACKLOG, Some(&mut agent));
    let first = marker(&job.table, DAY).unwrap();

    job.log("a.log").append(at_noon(BACKLOG..BACKLOG + 1));
    let second = wait_for_marker(&job, &mut agent, DAY, 2);
    assert_eq!(second["events"], first["events"].as_u64().unwrap() + 1);
    assert_eq!((&second["revision"], &second["completed"]), (&2.into(), &first["completed"]));
    assert_counts_are_exact(&job.table, DAY);
    assert_eq!(marker(&job.table, "dt=2020-07-20").unwrap()["revision"], 1);
    agent.stop();
}

fn a_crash_around_a_marker_is_repaired(store: Store) {
    let job = with_markers(Job::reference(store));
    for (step, revision) in ["marker-before-replace", "marker-after-replace"].into_iter().zip(1..) {
        job.log("a.log").append(at_noon(revision * 10..revision * 10 + 10));
        assert!(job.spawn_failing(&format!("{step}=return")).wait().was_aborted());
        job.drain();
        assert_eq!(marker(&job.table, DAY).unwrap()["revision"], revision);
        assert_counts_are_exact(&job.table, DAY);
    }
    let hidden = store.list(&job.table.path(DAY)).into_iter().map(|(name, _)| name).filter(|it| it.starts_with('_'));
    assert_eq!(hidden.collect::<Vec<_>>(), ["_SUCCESS"]);
}

#[test]
fn a_spool_directory_is_read_to_its_last_file() {
    let mut job = with_markers(Job::reference(Store::Local));
    let spool = Spool::at(job.path("spool"));
    job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
    job.config.source("type", "spooldir").source("spoolDir", spool.folder.display());
    let settle_time = Duration::from_secs(3);
    job.config.source("settleTime", humantime::format_duration(settle_time));
    // The second file must still be settling when the first is read. A file's age is that of its inode's last change,
    // which no call can set, so the files are really put there half of the settle time apart.
    spool.put("a.log", numbered(0..500));
    thread::sleep(settle_time / 2);
    spool.put("b.log", numbered(500..1000));
    let mut agent = job.start();
    assert_each_day_is_marked_once(&job, 1000, Some(&mut agent));
    agent.stop();
}

#[test]
fn a_file_channel_hides_no_backlog_of_its_source() {
    let mut job = slow_job(Store::Local);
    through_a_file_channel(&mut job);
    job.log("a.log").append(numbered(0..BACKLOG));
    let mut agent = job.start();
    assert_each_day_is_marked_once(&job, BACKLOG, Some(&mut agent));
    agent.stop();
}

#[test]
#[ignore = "needs Java"]
fn a_kafka_channel_hides_no_backlog_of_its_source() {
    let (topic, mut job) = (Kafka::shared().topic(2), slow_job(Store::Local));
    job.config.kafka_channel("c1", &topic);
    job.log("a.log").append(numbered(0..BACKLOG));
    let mut agent = job.start();
    assert_each_day_is_marked_once(&job, BACKLOG, Some(&mut agent));
    agent.stop();
}

#[test]
fn a_drain_marks_what_it_has_read_through_a_channel_too() {
    let mut job = with_markers(Job::reference(Store::Local));
    job.config.sink("complete.reviseAfter", "1h");
    through_a_file_channel(&mut job);
    job.log("a.log").append(numbered(0..500));
    job.drain();
    assert_each_day_is_marked_once(&job, 500, None);
}

#[test]
#[ignore = "needs Java"]
fn a_drain_marks_what_it_has_read_of_a_topic() {
    let topic = Kafka::shared().topic(2);
    let job = with_markers(Job::reading(&topic, Store::Local));
    topic.add(500);
    job.drain();
    assert_each_day_is_marked_once(&job, 500, None);
}

#[test]
fn what_is_pushed_waits_for_its_deadline_whatever_a_device_says() {
    let mut job = Job::reference(Store::Local);
    let (second, lines) = (now() / 1000 + 2, job.path("lines"));
    let times = [format!("{second}000"), "4085510400000".to_owned(), format!("{second}999")];
    fs::write(&lines, joined(times.iter().zip(0..).map(|(time, number)| with_time(number, time)))).unwrap();
    job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
    job.config.source("type", "exec").source("command", format!("cat {}", lines.display())).guest("maxFuture", "off");
    job.config.guest("format", "epoch-ms");
    job.config.guest("headerFormat", "yyMMdd/HH:mm:ss").guest("timeZone", "GMT+8").sink("complete.after", "1s");
    let mut agent = job.start();

    let on_the_wall = chrono::DateTime::from_timestamp(second + 8 * 3600, 0).unwrap();
    let found = wait_for_marker(&job, &mut agent, &on_the_wall.format("dt=%y%m%d%%2F%H%%3A%M%%3A%S").to_string(), 1);
    assert!(completed_at(&found) >= (second + 2) * 1000, "{found}");
    assert_eq!(found["events"], 2);
    let published = job.table.published();
    assert!(job.table.open().len() == 1 && !published.iter().any(|file| file.starts_with("dt=99")), "{published:?}");
    agent.stop();
}

#[test]
fn a_job_whose_completeness_cannot_be_determined_is_refused() {
    let refusal = |change: &dyn Fn(&mut Job)| {
        let mut job = with_markers(Job::reference(Store::Local));
        change(&mut job);
        let exit = job.run(&["check"]);
        assert!(exit.output().contains("error"), "{}", exit.output());
        exit.output()
    };
    let accepted = with_markers(Job::reference(Store::Local)).run(&["check"]).expect_code(0);
    assert_mentions(&accepted.stdout, &["_SUCCESS follows 2h after"]);
    assert_mentions(&refusal(&|job| job.partition_by("%{host}/%H")), &["complete.after", "do not say when they end"]);
    assert_mentions(&refusal(&|job| _ = job.config.sink("complete.maxBadShare", "0.05")), &["such as 5%"]);
    assert_mentions(&refusal(&|job| _ = job.config.sink("complete.headerFormat", "yyyy-qq")), &["pattern letter"]);
    let spooled_kafka = |job: &mut Job| {
        through_a_file_channel(job);
        job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups").set("channels.c1.spool", "always");
        job.config.source("type", "kafka").source("kafka.bootstrap.servers", "127.0.0.1:1").source("kafka.topics", "t");
    };
    assert_mentions(&refusal(&spooled_kafka), &["complete.after", "make c1 a memory channel"]);
}

#[test]
fn a_sink_that_takes_a_share_of_the_events_elsewhere_is_warned_of() {
    let mut job = with_markers(Job::reference(Store::Local));
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2").set("sinks.k2.hdfs.filePrefix", "other");
    assert!(!job.run(&["check"]).expect_code(0).output().contains("also takes events"));
    let elsewhere = format!("file://{}/dt=%{{eventDate}}", job.path("standby").display());
    job.config.set("sinks.k2.hdfs.path", elsewhere);
    assert_mentions(&job.run(&["check"]).output(), &["warning", "k2 also takes events from c1", "k1 also takes"]);
}

//! The Prometheus counters match the events that were read, delivered and lost.

use std::collections::BTreeMap;
use std::fs;

use super::Watched;
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::{UNKNOWN, joined, line, numbered, with_time};
use crate::support::process::Process;
use crate::support::store::Store;

const FLOW: &str = "r1 -> c1 -> k1";

#[test]
fn delivered_events_equal_the_output_after_a_rewind_a_swap_and_a_reload() {
    let mut job = Job::reference(Store::Local);
    let mut command = job.command(&["run", "--no-reload-conf"]);
    command.env("FAILPOINTS", format!("disk-full=return({})", job.path("full").display()));
    let (mut watched, log) = (Watched::start(command), job.log("a.log"));
    log.append(numbered(0..2000));
    watched.wait_for("events_delivered_total", "k1", 2000.0);
    // Scrape again, because a single scrape can read one component before the last batch and the next component after
    // it.
    watched.scrape();
    for (way, part) in ["in", "out"].into_iter().flat_map(|way| ["r1", "r1.i1", "c1", "k1"].map(|part| (way, part))) {
        assert_eq!(watched.value(&format!("events_{way}_total"), part), Some(2000.0), "{way} {part}");
        assert_eq!(
            watched.value(&format!("{way}_bytes_total"), part),
            Some(log.size() as f64 - 2000.0),
            "{way} {part}"
        );
    }
    let mut partitions = BTreeMap::<_, u64>::new();
    (0..2000).for_each(|number| *partitions.entry(line(number).partition).or_default() += 1);
    let shown = watched.vitals()["flows"][0]["sinks"][0]["files"]["partitions"].take();
    let shown =
        shown.as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap(), it["events"].as_u64().unwrap()));
    assert_eq!(BTreeMap::from_iter(shown), partitions);
    assert_eq!(watched.value("guest_bad_times_total", "r1.i1"), Some(partitions[UNKNOWN] as f64));
    assert_eq!(watched.value("sink_open_files", "k1"), Some(partitions.len() as f64));
    for metric in ["guest_memory_bytes", "guest_busy_seconds_total"] {
        assert!(watched.value(metric, "r1.i1") > Some(0.0), "{metric}");
    }
    assert!(watched.value("flow_unpublished_age_seconds", FLOW) > Some(0.0));

    fs::write(job.path("full"), "").unwrap();
    log.append(numbered(2000..3000));
    assert_mentions(&watched.wait_for_readiness(503), &[FLOW, "Nothing is lost"]);
    watched.wait_for("flow_stuck", FLOW, 1.0);
    assert_eq!(watched.value("events_delivered_total", "k1"), Some(2000.0));
    fs::remove_file(job.path("full")).unwrap();
    watched.wait_for("events_delivered_total", "k1", 3000.0);
    watched.wait_for_readiness(200);
    assert!(watched.value("events_in_total", "r1") > Some(3000.0));
    assert!(watched.value("flow_rewinds_total", FLOW) >= Some(1.0));

    let ask = |job: &Job, words: &[&str]| Process::spawn(job.weir().args(words)).wait().expect_code(0);
    ask(&job, &["swap", "--force", "i1", "host"]);
    ask(&job, &["rollback", "i1"]);
    log.append(numbered(3000..4000));
    watched.wait_for("events_delivered_total", "k1", 4000.0);
    assert_eq!(watched.value("guest_swaps_total", "r1.i1"), Some(2.0));

    job.config.sink("rollInterval", 1).guest("wasm.timeout", "100s");
    job.save();
    assert_mentions(&ask(&job, &["reload", "--force"]).output(), &["restarted", "swapped"]);
    log.append(numbered(4000..5000));
    watched.wait_for("events_delivered_total", "k1", 5000.0);
    watched.wait_for("events_committed_total", "r1", 5000.0);
    watched.wait_for("flow_unpublished_age_seconds", FLOW, 0.0);
    job.table.assert_exactly_once(0..5000);
    watched.wait_for("lag_bytes", "r1", 0.0);
    assert_eq!(watched.value("sink_open_files", "k1"), Some(0.0));
    assert!(["stop", "hdfs.rollInterval"].iter().all(|reason| watched.value("sink_rolls_total", reason).is_some()));
}

#[test]
fn each_loss_is_counted_at_its_part_and_lateness_in_its_bucket_also_across_a_file_channel() {
    let mut job = Job::reference(Store::Local);
    job.config.set("channels.c1.type", "file").set("channels.c1.minimumRequiredSpace", 1);
    job.config.source("maxEventSize", "1KiB").guest("type", "event-time").guest("onError", "reject");
    job.config.source("interceptors", "i0 i1").source("interceptors.i0.type", "regex_filter");
    job.config.source("interceptors.i0.regex", "^noise").source("interceptors.i0.excludeEvents", true);
    let two_hours_ago = (chrono::Utc::now().timestamp_millis() - 7_200_000).to_string();
    let log = job.log("a.log");
    log.append(joined([b"noise".to_vec(), b"noise".to_vec(), vec![b'x'; 2000]]));
    log.append(joined((0..3).map(|number| with_time(number, "null"))));
    log.append(joined((0..100).map(|number| with_time(number, &two_hours_ago))));
    let mut watched = Watched::start(job.command(&["run"]));
    watched.wait_for("events_delivered_total", "k1", 100.0);
    watched.wait_for("channel_queued_events", "c1", 0.0);

    let expected =
        [("r1", [106, 105, 0, 1]), ("r1.i0", [105, 103, 2, 0]), ("r1.i1", [103, 100, 0, 3]), ("c1", [100, 100, 0, 0])];
    for (part, counts) in expected {
        let found = ["in", "out", "dropped", "rejected"].map(|way| watched.value(&format!("events_{way}_total"), part));
        assert_eq!(found, counts.map(|count| Some(f64::from(count))), "{part}");
    }
    let up_to = |bound| watched.value("event_lateness_seconds_bucket", bound).unwrap();
    assert_eq!([up_to("3600"), up_to("21600"), up_to("+Inf")], [0.0, 100.0, 100.0]);
    let flows = watched.vitals()["flows"].take();
    let mut ends = Vec::from_iter(flows.as_array().unwrap().iter().map(|flow| flow["channels"][0]["role"].to_string()));
    ends.sort();
    assert_eq!(ends, ["\"entrance\"", "\"exit\""]);
}

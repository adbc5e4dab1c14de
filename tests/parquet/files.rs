//! The files that a Parquet sink writes, and what the commands say of them.

use serde_json::json;

use super::{deliver, job_with, rows, typed_job};
use crate::support::lines::{joined, numbered};
use crate::support::parquet::row_groups;
use crate::support::store::Store;

on_each_store!(with_no_roll_key_each_partition_gets_one_file_which_is_counted_verified_and_marked);

fn with_no_roll_key_each_partition_gets_one_file_which_is_counted_verified_and_marked(store: Store) {
    let mut job = typed_job(store);
    job.config.sink("complete.after", "1h");
    assert!(!job.run(&["check"]).expect_code(0).output().contains("warning"));
    job.log("a.log").append(numbered(0..5000));
    assert_eq!(job.drain()["files"], 5);

    job.assert_exact_and_verified(0..5000);
    let partitions = job.table.partitions();
    assert!(job.table.published().iter().all(|file| file.ends_with(".parquet")) && partitions.len() == 5);
    let marker: serde_json::Value = serde_json::from_slice(&job.table.bytes("dt=2020-07-21/_SUCCESS")).unwrap();
    assert_eq!(marker["events"], partitions["dt=2020-07-21"].len());
    assert!(job.run(&["partitions"]).expect_code(0).stdout.contains("5,000 events"));
}

#[test]
fn a_quiet_partition_gets_the_file_that_one_pass_gives() {
    let lines = Vec::from_iter((0..50).map(|id| format!(r#"{{"id":{id},"kind":"k{}"}}"#, id % 3)));
    let [quiet, at_once] = [(); 2].map(|()| job_with("id INT, kind STRING"));
    let (mut agent, log) = (quiet.start(), quiet.log("a.log"));
    for second in lines.chunks(10) {
        log.append(joined(second));
        agent.wait_until("a checkpoint", || quiet.position(&log) == Some(log.size()));
    }
    agent.stop();
    deliver(&at_once, &Vec::from_iter(lines.iter().map(String::as_str)));

    let [slow, fast] =
        [&quiet, &at_once].map(|job| Vec::from_iter(job.table.published().iter().map(|it| job.table.bytes(it))));
    assert_eq!((row_groups(&slow[0]), &slow), (vec![50], &fast));
}

#[test]
fn roll_size_is_the_size_of_the_finished_file_however_well_rows_compress() {
    for padding in [0, 200] {
        let (mut job, mut random) = (job_with("id STRING, padding STRING"), fastrand::Rng::with_seed(1));
        job.config.sink("rollSize", 100_000);
        let line = |_| format!(r#"{{"id":"{:032x}","padding":"{}"}}"#, random.u128(..), "x".repeat(padding));
        job.log("a.log").append(joined((0..25_000).map(line)));
        job.drain();
        let mut sizes = Vec::from_iter(job.table.published().iter().map(|file| job.table.bytes(file).len()));
        sizes.pop();
        assert!(sizes.len() > 1 && sizes.iter().all(|size| (80_000..125_000).contains(size)), "{sizes:?}");
    }
}

#[test]
fn try_shows_the_row_or_the_column_that_refuses_it() {
    let mut job = job_with("id BIGINT, at TIMESTAMP, price DECIMAL(6,2)");
    job.config.source("byteOffsetHeader", true).set("sinks.k1.parquet.column.place", "%{byteoffset}");
    let tried = job.try_lines("{\"ID\":1,\"at\":1595312507640,\"price\":2.5,\"new\":1}\n{\"id\":1.9}\n");
    let row =
        json!({"id": 1, "at": "2020-07-21T06:21:47.640Z", "price": "2.50", "place": "0", "extra": r#"{"new":1}"#});
    assert_eq!(tried[0]["events"][0]["row"], row);
    assert!(tried[1]["reason"].as_str().unwrap().contains("the column id is BIGINT, and its value has a fraction"));
    assert!(job.run(&["try", "sample"]).stdout.contains("  column   price = \"2.50\"\n"));
}

#[test]
fn a_timestamp_is_read_in_the_zone_and_format_of_event_time() {
    let mut job = job_with("at TIMESTAMP");
    job.config.source("interceptors", "i1").guest("type", "event-time").guest("field", "at");
    job.config.guest("timeZone", "Asia/Shanghai").guest("format", "dd.MM.yyyy HH:mm");
    deliver(&job, &[r#"{"at":"01.02.2020 07:00"}"#]);
    assert_eq!(rows(&job), json!([{"at": "2020-01-31T23:00:00Z", "extra": null}]));
}

#[test]
fn status_names_the_fields_that_keep_going_to_extra() {
    let job = job_with("attr STRUCT<uid: STRING>");
    let line = |id| format!(r#"x {{"attr":{{"uid":"u","brand":"b"}},"once{id}":1}}"#);
    job.log("a.log").append(joined((0..3000).map(line)));
    let mut agent = job.start();
    agent.wait_until("the field", || job.status().contains("extra     k1 has no column for attr.brand (3,000), once"));
    agent.stop();
}

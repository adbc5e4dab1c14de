//! `compact` and `repartition` on Parquet, and the conversion of a table's history.

use std::fs;

use serde_json::json;

use super::{deliver, job_with, rows, typed_job};
use crate::support::job::Job;
use crate::support::lines::{joined, line, numbered};
use crate::support::parquet::row_groups;
use crate::support::process::Process;
use crate::support::store::Store;

const CONVERT: &[&str] = &["compact", "--to", "parquet"];

on_each_store!(
    repartition_and_compact_keep_every_row,
    a_history_of_any_format_is_converted_through_a_kill_in_the_middle
);

fn repartition_and_compact_keep_every_row(store: Store) {
    let mut job = typed_job(store);
    job.config.sink("rollCount", 200).guest("field", "app_active.tiem");
    job.log("a.log").append(numbered(0..1000));
    job.drain();
    job.config.remove("sources.r1.interceptors.i1.field");
    job.log("a.log").append(numbered(1000..2000));
    job.drain();

    job.run(&["repartition", "--through", "i1", "--apply", "--delete-originals"]).expect_code(0);
    job.table.assert_exactly_once(0..2000);
    job.run(&["compact", "--delete-originals"]).expect_code(0);
    job.table.assert_exactly_once(0..2000);
    let groups = job.table.published().into_iter().map(|file| row_groups(&job.table.bytes(&file)).len());
    assert_eq!(Vec::from_iter(groups), [1; 5]);
    job.verify();
}

fn a_history_of_any_format_is_converted_through_a_kill_in_the_middle(store: Store) {
    let mut job = Job::unchanged(store);
    job.config.remove("sinks.k1.parquet");
    let formats = [("SequenceFile", "none"), ("DataStream", "none"), ("CompressedStream", "gzip")];
    for (round, (file_type, codec)) in (0..).zip(formats) {
        job.config.sink("fileType", file_type).sink("codeC", codec);
        job.log("a.log").append(numbered(300 * round..300 * (round + 1)));
        job.drain();
    }
    assert!(job.run(CONVERT).expect_code(1).log.contains("does not write Parquet"));
    job.config.remove("sinks.k1.hdfs.codeC");
    job.write_parquet();

    for step in ["convert-after-block", "rewrite-before-in"] {
        assert!(Process::spawn(job.command(CONVERT).env("FAILPOINTS", format!("{step}=return"))).wait().was_aborted());
    }
    job.run(CONVERT).expect_code(0);
    assert!(job.table.published().iter().all(|file| file.ends_with(".parquet")) && job.table.published().len() == 5);
    job.table.assert_exactly_once(0..900);
    job.verify();
    assert!(job.run(CONVERT).expect_code(0).stdout.contains("No file needs to be converted"));
}

#[test]
fn a_file_of_flumes_is_converted_unless_an_event_in_it_does_not_fit() {
    let mut job = job_with("attr STRUCT<uid: STRING>");
    job.partition_by("dt=%{eventDate}");
    job.config.set("sinks.k1.parquet.column.day", "%{eventDate}");
    let files = [("dt=2020-07-21", line(1).body), ("dt=unknow", b"{}\nat com.AppStart".to_vec())];
    for (folder, body) in files {
        fs::create_dir_all(job.table.path(folder)).unwrap();
        fs::write(job.table.path(&format!("{folder}/startlog.1595312507640")), [&body[..], b"\n"].concat()).unwrap();
    }

    let output = job.run(CONVERT).expect_code(1).stdout;
    assert!(output.contains("left alone: dt=unknow/startlog.1595312507640: in event 2, no column can be"), "{output}");
    job.config.set("sinks.k1.parquet.onMismatch", "keep").set("sinks.k1.parquet.extra", "off");
    job.declare_columns("attr STRUCT<uid: STRING>, extra STRING");
    assert!(job.run(CONVERT).expect_code(1).stdout.contains("they would be lost"));
    job.config.remove("sinks.k1.parquet.extra");
    assert!(job.run(CONVERT).expect_code(0).stdout.contains("extra gets 1 value that no column can take"));
    let rows = rows(&job);
    assert_eq!((&rows[0]["attr"]["uid"], &rows[0]["day"]), (&json!("2F0000000001"), &json!("2020-07-21")));
    assert_eq!(rows[2], json!({"attr": null, "day": "unknow", "extra": r#"{"_line":"at com.AppStart"}"#}));
}

#[test]
fn a_conversion_records_no_schema_that_nothing_fits_and_splits_a_large_file() {
    let (mut job, mut random) = (job_with("id INT"), fastrand::Rng::with_seed(1));
    let lines = joined((0..20_000).map(|_| format!(r#"{{"id":"x{:032x}"}}"#, random.u128(..))));
    fs::create_dir_all(&job.table.root)
        .and_then(|()| fs::write(job.table.path("FlumeData.1595312507640"), lines))
        .unwrap();
    job.run(CONVERT).expect_code(1);
    job.declare_columns("id STRING");
    job.run(&[CONVERT, &["--size", "100KiB"]].concat()).expect_code(0);
    assert!(job.table.published().len() > 2 && rows(&job).as_array().unwrap().len() == 20_000);
    job.verify();
}

#[test]
fn repartition_finds_a_field_whose_column_is_spelt_otherwise_and_never_takes_a_rows_day_away() {
    for (columns, extra, day) in
        [("_timestamp TIMESTAMP", "extra", "dt=2020-07-22"), ("id INT", "off", "dt=2020-07-21")]
    {
        let mut job = job_with(columns);
        job.partition_by("dt=%{eventDate}");
        job.config.source("interceptors", "i1").guest("type", "event-time").guest("field", "@timestamp");
        job.config.set("sinks.k1.parquet.extra", extra);
        deliver(&job, &[r#"{"@timestamp":"2020-07-21T20:00:00Z","id":1}"#]);
        job.config.guest("timeZone", "Asia/Shanghai");
        job.run(&["repartition", "--through", "i1", "--apply"]).expect_code(0);
        assert!(job.table.published()[0].starts_with(day), "{columns}");
    }
}

#[test]
fn files_of_an_older_schema_are_merged_only_once_they_are_converted() {
    let mut job = job_with("n INT");
    deliver(&job, &[r#"{"n":1}"#]);
    job.declare_columns("n DOUBLE, s STRING");
    deliver(&job, &[r#"{"n":2.5,"s":"b"}"#]);
    assert!(job.run(&["compact"]).expect_code(0).stdout.contains("nothing to merge"));

    job.run(CONVERT).expect_code(0);
    assert_eq!(job.table.published().len(), 1);
    assert_eq!(rows(&job), json!([{"n": 1.0, "s": null, "extra": null}, {"n": 2.5, "s": "b", "extra": null}]));
}

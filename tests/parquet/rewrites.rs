//! `compact` and `repartition` on Parquet, and the conversion of a table's history.

use std::fs;

use serde_json::json;

use super::{deliver, job_with, rows, typed_job};
use crate::support::job::Job;
use crate::support::lines::{line, numbered};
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
    job.config.set("sinks.k1.parquet.column.day", "%{eventDate}").set("sinks.k1.parquet.extra", "off");
    let files = [("dt=2020-07-21", line(1).body), ("dt=unknow", b"{}\nat com.AppStart".to_vec())];
    for (folder, body) in files {
        fs::create_dir_all(job.table.path(folder)).unwrap();
        fs::write(job.table.path(&format!("{folder}/startlog.1595312507640")), [&body[..], b"\n"].concat()).unwrap();
    }

    let output = job.run(CONVERT).expect_code(1).stdout;
    assert!(output.contains("left alone: dt=unknow/startlog.1595312507640: in event 2, no column can be"), "{output}");
    job.config.set("sinks.k1.parquet.onMismatch", "keep");
    job.run(CONVERT).expect_code(0);
    let unknown = json!({"attr": null, "day": "unknow"});
    assert_eq!(rows(&job), json!([{"attr": {"uid": "2F0000000001"}, "day": "2020-07-21"}, unknown, unknown]));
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

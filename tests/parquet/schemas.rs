//! Declaring, inferring and changing a schema.

use std::fs;

use serde_json::json;

use super::{deliver, job_with, rows, typed_job};
use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

fn reload(job: &Job) -> Exit {
    Process::spawn(job.weir().arg("reload").arg("--state-dir").arg(job.path("state"))).wait()
}

#[test]
fn an_event_that_does_not_fit_is_a_dead_letter_that_can_be_replayed_once_the_schema_is_mended() {
    let mut job = job_with("n INT");
    deliver(&job, &[r#"{"n":1}"#, r#"{"n":1.9}"#]);
    let letters = job.dead_letters();
    assert!(letters.len() == 1 && letters[0]["reason"].as_str().unwrap().starts_with("the column n is INT"));

    job.declare_columns("n DOUBLE");
    job.run(&["dead-letters", "replay", "--state-dir", "state"]).expect_code(0);
    assert_eq!(rows(&job), json!([{"n": 1, "extra": null}, {"n": 1.9, "extra": null}]));
    job.verify();
}

#[test]
fn a_reload_adds_and_widens_columns_and_refuses_what_would_break_readers() {
    let mut job = job_with("n INT");
    let (mut agent, log) = (job.start(), job.log("a.log"));
    let feed = |job: &Job, agent: &mut Process, line: &str| {
        log.append(joined([line]));
        agent.wait_until("a checkpoint", || job.position(&log) == Some(log.size()));
    };
    feed(&job, &mut agent, r#"{"n":1,"s":"a"}"#);
    job.declare_columns("s STRING, n BIGINT");
    reload(&job).expect_code(0);
    feed(&job, &mut agent, r#"{"n":3000000000,"s":"b"}"#);
    for (columns, reason) in [("s STRING, n INT", "n would change from BIGINT to INT"), ("n BIGINT", "s is missing")] {
        job.declare_columns(columns);
        assert!(reload(&job).expect_code(1).output().contains(reason), "{reason}");
    }
    feed(&job, &mut agent, r#"{"s":"c"}"#);
    assert!(agent.stop().log.contains("Spark before 4 cannot read"));

    let later = |n, s| json!({"n": n, "s": s, "extra": null});
    assert_eq!(
        rows(&job),
        json!([{"n": 1, "extra": r#"{"s":"a"}"#}, later(json!(3_000_000_000_u32), "b"), later(json!(null), "c")])
    );
    assert_eq!(job.table.published().len(), 2, "a refused reload closes no file");
    for command in [&["run", "--drain"][..], &["check"]] {
        assert!(job.run(command).expect_code(1).log.contains("the column s is missing"));
    }
}

#[test]
fn a_schema_that_no_event_has_fitted_can_be_changed_freely() {
    let mut job = job_with("n INT");
    deliver(&job, &[r#"{"n":"a"}"#]);
    job.declare_columns("n STRING");
    deliver(&job, &[r#"{"n":"b"}"#]);
    assert_eq!(rows(&job), json!([{"n": "b", "extra": null}]));
}

#[test]
fn schema_infers_the_columns_after_the_chain_before_the_file_exists() {
    let mut job = typed_job(Store::Local);
    job.config.guest("onError", "drop").remove("sinks.k1.parquet.onMismatch");
    fs::remove_file(job.path("table.schema")).unwrap();
    job.log("a.log").append(numbered(0..500));
    let columns = job.run(&["schema", "--live", "500"]).expect_code(0).stdout;
    let words = |text: &str| String::from_iter(text.split_whitespace());
    assert_eq!(words(&columns), words(crate::support::parquet::COLUMNS));

    let sql = job.run(&["schema", "middlelog/a.log", "--sql", "ods.start_log"]).expect_code(0).stdout;
    let end = format!(
        "  `extra` STRING\n)\nPARTITIONED BY (`dt` STRING)\nSTORED AS PARQUET\nLOCATION 'file://{}';\n",
        job.table.root
    );
    assert!(sql.starts_with("CREATE EXTERNAL TABLE `ods`.`start_log` (\n") && sql.ends_with(&end), "{sql}");
    job.declare_columns(&sql);
    assert_eq!(job.drain()["rejected"], 0);
}

#[test]
fn a_schema_file_is_read_however_it_was_saved() {
    let job = job_with("");
    let utf16 = Vec::from_iter("\u{feff}ID int\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [&b"\xef\xbb\xbf\r\n-- the key\r\nID int,\r\n\r\n"[..], &utf16] {
        fs::write(job.path("table.schema"), bytes).unwrap();
        assert_eq!(job.try_lines("{\"id\":1}\n")[0]["events"][0]["row"], json!({"ID": 1, "extra": null}));
    }
}

#[test]
fn a_mistake_in_the_keys_or_the_schema_is_explained() {
    for (columns, key, value, message) in [
        ("a INT,\nb STRNG", "parquet.extra", "extra", "table.schema:2: STRNG is not a type"),
        ("extra INT", "parquet.onMismatch", "keep", "set parquet.extra to another name"),
        ("a INT", "parquet.schema", "/dev/zero", "over 1 MiB"),
        ("a INT", "parquet.column.b", "%{x}-%{y}", "neither a path nor a header"),
        ("a ARRAY<INT>", "parquet.column.a", "%{x}", "a header cannot fill the column a"),
        ("dt STRING", "hdfs.path", "/table/dt=%{day}", "both a column and a partition's column"),
        ("a INT", "hdfs.codeC", "bzip2", "not a codec for Parquet"),
        ("a DATE", "parquet.readers", "hive-1", "reads no DATE"),
        ("a INT", "parquet.timeFormat", "yyyy-mm-dd", "parquet.timeFormat"),
    ] {
        let mut job = job_with(columns);
        job.config.set(&format!("sinks.k1.{key}"), value);
        let output = job.run(&["check"]).expect_code(1).output();
        assert!(output.contains(message), "{output}");
    }
}

#[test]
fn two_sinks_cannot_write_different_columns_under_one_root() {
    let mut job = job_with("a INT");
    fs::write(job.path("other.schema"), "b INT").unwrap();
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2");
    job.run(&["check"]).expect_code(0);
    job.config.set("sinks.k2.parquet.schema", "other.schema");
    assert!(job.run(&["check"]).expect_code(1).stdout.contains("k1 writes other columns under"));
}

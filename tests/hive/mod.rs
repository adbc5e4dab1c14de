//! The Hive metastore: tables, columns and partitions, outages, and queries that need no statement but `SELECT`.
//!
//! `scripts/test-hive` runs `releases` and `kerberos`, which need other releases of Hive than Spark's 2.3.

mod columns;
mod kerberos;
mod outages;
mod partitions;
mod releases;
mod spark;
mod tables;

use serde_json::Value;

use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::metastore::{HiveTable, Metastore, columns_of};
use crate::support::store::Store;
use crate::support::{assert_mentions, parquet};

/// A job that writes JSON lines as text, into the partition that each line's field `k` names.
fn by_key() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.source("interceptors", "i1").guest("type", "set-header").guest("header", "k").guest("field", "k");
    job.config.guest("onError", "keep").sink("idleTimeout", 1);
    job.partition_by("k=%{k}");
    job
}

/// Like [`by_key`], but as Parquet.
fn typed_by_key(columns: &str) -> Job {
    let mut job = by_key();
    job.declare_columns(columns);
    job
}

fn append(job: &Job, keys: &[&str]) {
    job.log("a.log").append(joined(keys.iter().map(|key| serde_json::json!({"k": key}).to_string())));
}

#[track_caller]
fn deliver(job: &Job, lines: &[&str]) -> String {
    job.log("a.log").append(joined(lines));
    job.run(&["run", "--drain"]).expect_code(0).log
}

/// The rows of all published files, by partition and then oldest first.
fn rows(job: &Job) -> Value {
    job.table.published().iter().flat_map(|file| parquet::rows(&job.table.bytes(file))).collect()
}

/// The `parquet.readers` of each published file, as the file's footer has it.
fn readers(job: &Job) -> Vec<&'static str> {
    let of_file = |file: &String| {
        let text = String::from_utf8_lossy(&job.table.bytes(file)).into_owned();
        ["current", "hive-1"].into_iter().find(|it| text.contains(&format!(r#""readers":"{it}""#))).unwrap()
    };
    job.table.published().iter().map(of_file).collect()
}

/// Takes a table through every call that Weir makes, and returns the job that wrote it.
fn create_fill_and_evolve(metastore: &Metastore) -> (Job, HiveTable<'_>) {
    let mut job = typed_by_key("N INT COMMENT 'a count', s STRUCT<a: STRING>");
    let table = metastore.table_for(&mut job);
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(0).stdout, &[&table.name, "will be created"]);
    assert!(table.describe().is_null());
    deliver(&job, &[r#"{"k":"a","n":1,"s":{"a":"x"}}"#, r#"{"k":"b/c%"}"#]);
    let created = table.describe();
    assert_eq!(columns_of(&created), "n int, s struct<a:string>, extra string");
    assert_eq!([&created["tableType"], &created["owner"]], ["EXTERNAL_TABLE", "weir"]);
    assert_eq!(table.values(), ["a", "b/c%"]);

    job.declare_columns("more BOOLEAN, n BIGINT, s STRUCT<b: INT, a: STRING>");
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(0).stdout, &["will get new or wider columns"]);
    let log = deliver(&job, &[r#"{"k":"a","n":2,"s":{"b":3},"more":true}"#, r#"{"k":"d"}"#]);
    // With its default settings, Hive 2 refuses a new field of a struct.
    let is_refused = metastore.release.starts_with("2.");
    assert_eq!(log.contains("set hive.metastore.disallow.incompatible.col.type.changes = false"), is_refused, "{log}");
    let evolved =
        &*format!("n bigint, s struct<a:string{}>, extra string, more boolean", if is_refused { "" } else { ",b:int" });
    assert_eq!(table.columns(), evolved);
    assert_eq!(table.describe()["sd"]["cols"][0]["comment"], "a count");
    assert_eq!(Vec::from_iter(table.partitions().values().map(columns_of)), [evolved; 3]);
    assert_eq!(table.partitions()["b/c%"]["sd"]["location"], format!("file:{}/k=b%2Fc%25", job.table.root));
    (job, table)
}

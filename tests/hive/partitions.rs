//! Which folders become partitions, and with which values.

use std::fs;

use super::*;

#[test]
#[ignore = "needs Java"]
fn a_backfill_of_a_thousand_partitions_takes_few_calls() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    job.config.sink("idleTimeout", 0).sink("maxOpenFiles", 1000);
    let keys = Vec::from_iter((0..1000).map(|number| format!("{number:03}")));
    append(&job, &Vec::from_iter(keys.iter().map(String::as_str)));
    let log = deliver(&job, &[]);
    assert_eq!(table.values(), keys);
    assert!(log.matches("has the partition").count() < 100, "{log}");
}

#[test]
#[ignore = "needs Java"]
fn folders_without_names_get_their_columns_from_a_key() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    job.partition_by("%{k}/logs/v=1");
    job.config.set("sinks.k1.hive.partitionColumns", "Key, version").sink("idleTimeout", 0);
    append(&job, &["a=b", "c"]);
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 2);
    agent.stop();
    assert_eq!(table.values(), ["a=b|1", "c|1"]);
    assert_eq!(table.describe()["partitionKeys"][0]["name"], "key");
}

#[test]
#[ignore = "needs Java"]
fn history_is_added_once_it_has_the_tables_format() {
    let mut job = by_key();
    deliver(&job, &[r#"{"k":"text","n":1}"#, r#"{"k":"mixed","n":2}"#]);
    job.declare_columns("n INT");
    deliver(&job, &[r#"{"k":"mixed","n":3}"#, r#"{"k":"parquet","n":4}"#, r#"{"n":5}"#]);
    fs::create_dir(job.table.path("k=empty")).unwrap();

    let table = Metastore::shared().table_for(&mut job);
    let log = deliver(&job, &[]);
    assert_mentions(&log, &[r#"without the partition "k=mixed" and 1 more"#, "weir compact --to parquet"]);
    assert_eq!(table.values(), ["__HIVE_DEFAULT_PARTITION__", "parquet"]);
    job.run(&["compact", "--to", "parquet"]).expect_code(0);
    assert_eq!(table.values(), ["__HIVE_DEFAULT_PARTITION__", "mixed", "parquet", "text"]);
}

#[test]
#[ignore = "needs Java"]
fn a_partition_that_the_metastore_refuses_holds_up_no_other() {
    let mut job = by_key();
    let table = Metastore::shared().table_for(&mut job);
    // Four folders make a name that is longer than the 767 characters that the metastore holds.
    job.partition_by("a=%{k}/b=%{k}/c=%{k}/d=%{k}");
    let long = "m".repeat(200);
    append(&job, &["a", &long, "z"]);
    assert_mentions(&deliver(&job, &[]), &["cannot add \"a=mmm", "the metastore refuses"]);
    assert_eq!(table.values(), ["a|a|a|a", "z|z|z|z"]);

    fs::remove_dir_all(job.table.path(&format!("a={long}"))).unwrap();
    assert!(!deliver(&job, &[]).contains("cannot add"));
}

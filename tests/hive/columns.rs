//! A sink that takes its columns from the Hive table.

use serde_json::json;

use super::*;
use crate::support::network::{ClosedPort, Relay};
use crate::support::process::Process;

#[test]
#[ignore = "needs Java"]
fn the_columns_come_from_hive_at_each_reload_and_from_the_files_while_hive_is_down() {
    let mut job = typed_by_key("n INT");
    let (table, relay) = (Metastore::shared().table_for(&mut job), Relay::to(Metastore::shared().port));
    deliver(&job, &[r#"{"k":"a","n":1,"s":"x"}"#]);
    job.config.remove("sinks.k1.parquet.schema").set("sinks.k1.hive.metastore", &relay.address);
    job.config.set("sinks.k1.parquet.readers", "current");

    let mut agent = job.start();
    table.add_column("s", "string");
    assert_eq!(job.try_lines("{\"s\":\"y\"}\n")[0]["events"][0]["row"]["s"], "y");
    Process::spawn(job.weir().arg("reload").arg("--state-dir").arg(job.path("state"))).wait().expect_code(0);
    job.log("a.log").append("{\"k\":\"b\",\"n\":2,\"s\":\"y\"}\n");
    agent.wait_until("the partition", || table.values() == ["a", "b"]);
    agent.stop();

    relay.cut();
    let log = deliver(&job, &[r#"{"k":"c","n":3,"s":"z"}"#]);
    assert_mentions(&log, &["the columns are those of the newest files"]);
    let later = |k, n, s| json!({"n": n, "extra": json!({"k": k}).to_string(), "s": s});
    assert_eq!(rows(&job), json!([{"n": 1, "extra": r#"{"k":"a","s":"x"}"#}, later("b", 2, "y"), later("c", 3, "z")]));
}

#[test]
#[ignore = "needs Java"]
fn a_table_that_is_missing_or_holds_lines_gives_no_columns() {
    let mut job = by_key();
    Metastore::shared().table_for(&mut job);
    job.config.sink("fileType", "Parquet");
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["it does not exist", "set parquet.schema"]);
    job.config.sink("fileType", "DataStream");
    job.drain();
    job.config.sink("fileType", "Parquet");
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["it is not stored as Parquet"]);
}

#[test]
fn without_a_metastore_or_earlier_files_only_weir_schema_works() {
    let (mut job, closed) = (by_key(), ClosedPort::new());
    job.config.set("sinks.k1.hive.metastore", closed.address()).set("sinks.k1.hive.table", "t");
    job.config.sink("fileType", "Parquet");
    job.log("a.log").append("{\"k\":\"a\",\"n\":1}\n");
    assert_eq!(job.run(&["schema", "middlelog/a.log"]).expect_code(0).stdout, "n BIGINT\n");
    let log = job.run(&["run", "--drain", "--give-up-after", "1s"]).expect_code(1).log;
    assert_mentions(&log, &["the columns are not known", &closed.address(), "set parquet.schema"]);
    assert!(job.table.published().is_empty());
}

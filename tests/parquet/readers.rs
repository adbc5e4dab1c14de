//! pyarrow and DuckDB read every type at its edges, with each codec and for each kind of reader.

use std::fs;
use std::process::Command;

use super::job_with;
use crate::support::checkout;

#[test]
#[ignore = "needs Python"]
fn pyarrow_and_duckdb_read_what_the_events_held() {
    let (columns, events) =
        (fs::read_to_string(checkout("tests/parquet/edges.schema")).unwrap(), checkout("tests/parquet/edges.jsonl"));
    let settings =
        [("current", "zstd"), ("current", "snappy"), ("current", "gzip"), ("current", "none"), ("hive-1", "snappy")];
    let jobs = settings.map(|(readers, codec)| {
        let mut job =
            job_with(&if readers == "current" { columns.clone() } else { columns.replace("day DATE", "day STRING") });
        job.config.set("sinks.k1.parquet.readers", readers).sink("codeC", codec);
        job.log("a.log").append(fs::read(&events).unwrap());
        assert_eq!(job.drain()["rejected"], 0);
        job
    });
    let mut compare = Command::new(checkout("scripts/readers"));
    compare.arg("python").arg(checkout("tests/parquet/compare.py")).arg(events);
    for (job, (readers, codec)) in jobs.iter().zip(settings) {
        compare.args([&job.table.path(&job.table.published()[0]), readers, codec]);
    }
    let output = compare.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), jobs.len());
}

//! Spark SQL finds Weir's tables in the metastore, with no statement but `SELECT`.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use super::*;
use crate::support::kafka::Kafka;
use crate::support::lines::line;

const EDGES: &str = include_str!("../parquet/edges.schema");
pub const EDGE_VALUES: &str = "flag, tiny, small, medium, big, single, wide, cents, money, huge, hex(word), short, \
                               code, hex(blob), moment, grid, items, counts, names, outside";
const AWKWARD_KEYS: [&str; 8] = ["%2F", "${env:HOME}\"`", "*[a]{b}^", "12:30", "Mate 40 ", "a/b", "k=v,w#?", "石嘴山"];

/// A query, and the rows that it must give.
type Check = (String, Vec<String>);

/// A table without partitions, which has every type of these readers at its edges.
pub fn edges<'a>(metastore: &'a Metastore, readers: &str) -> (Job, HiveTable<'a>) {
    let mut job = Job::plain(Store::Local);
    job.declare_columns(&if readers == "hive-1" { EDGES.replace("day DATE", "day STRING") } else { EDGES.to_owned() });
    job.config.set("sinks.k1.parquet.readers", readers);
    let table = metastore.table_for(&mut job);
    deliver(&job, &Vec::from_iter(include_str!("../parquet/edges.jsonl").lines()));
    (job, table)
}

fn check(query: String, rows: &[&str]) -> Check {
    (query, rows.iter().map(|row| row.to_string()).collect())
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

/// Runs the reference job from Kafka to HDFS with two agents.
fn reference_job() -> (Job, [Check; 2]) {
    let topic = Kafka::shared().topic(4);
    let mut job = Job::reading(&topic, Store::hdfs());
    job.declare_columns(parquet::COLUMNS);
    job.config.remove("sinks.k1.hdfs.roll");
    let table = Metastore::shared().table_for(&mut job);
    let (mut first, mut second) = (job.join(), job.join());
    first.wait_for_assignment(2);
    let numbers = topic.add(5000);
    topic.wait_until_read(&mut second);
    let logs = [first.stop(), second.stop()];
    assert!(logs.iter().all(|exit| exit.logged_at("ERROR").is_empty()));

    let (rows, mut counts) = (generated(numbers), BTreeMap::<_, u64>::new());
    rows.iter().for_each(|row| *counts.entry(row.split('\t').next().unwrap().to_owned()).or_default() += 1);
    let rejected = job.run(&["verify", "--json"]).expect_code(0).stdout;
    assert_mentions(&rejected, &[&format!("\"rejected\":{}", 5000 - rows.len())]);
    let by_day = format!("SELECT dt, count(*) FROM {} GROUP BY dt ORDER BY dt", table.name);
    let values = format!(
        "SELECT dt, app_active.name, app_active.json.*, unix_millis(app_active.time), attr.*, extra FROM {} \
         ORDER BY uid",
        table.name
    );
    (job, [(by_day, counts.iter().map(|(day, count)| format!("{day}\t{count}")).collect()), (values, rows)])
}

/// The rows that the generator's lines must give. A malformed line gives none, and a line whose time is null does.
fn generated(numbers: Range<u64>) -> Vec<String> {
    let row = |number| {
        let line = line(number);
        let text = String::from_utf8(line.body).ok()?;
        let (prefix, json) = text.split_at(text.find('{')?);
        let event: Value =
            serde_json::from_str(json).ok().filter(|it: &Value| !it["app_active"]["time"].is_string())?;
        let paths = "app_active/name app_active/json/entry app_active/json/action app_active/json/error_code \
                     app_active/time attr/area attr/uid attr/app_v attr/event_type attr/device_id attr/os_type \
                     attr/channel attr/language attr/brand";
        let values = paths.split(' ').map(|path| match event.pointer(&format!("/{path}")).unwrap() {
            Value::String(text) => text.clone(),
            other => other.to_string().to_uppercase(),
        });
        let (day, extra) = (line.partition.strip_prefix("dt=").unwrap(), serde_json::json!({"_prefix": prefix}));
        Some(format!("{day}\t{}\t{extra}", Vec::from_iter(values).join("\t")))
    };
    numbers.filter_map(row).collect()
}

fn every_type(readers: &str) -> (Job, Check) {
    let (job, table) = edges(Metastore::shared(), readers);
    let expected = Vec::from_iter(include_str!("edges-in-spark.txt").lines());
    (job, check(format!("SELECT {EDGE_VALUES}, day FROM {}", table.name), &expected))
}

/// A table that has gained a column, and whose newer files have a field that Hive 2.3 has refused.
fn added_column() -> (Job, Check) {
    let mut job = typed_by_key("n INT, s STRUCT<a: INT>");
    let table = Metastore::shared().table_for(&mut job);
    deliver(&job, &[r#"{"k":"a","n":1,"s":{"a":1},"word":"x"}"#]);
    job.declare_columns("Word STRING, n INT, s STRUCT<b: INT, a: INT>");
    deliver(&job, &[r#"{"k":"a","n":2,"s":{"b":2},"word":"y"}"#]);
    let rows = ["1\t{\"a\":1}\t{\"k\":\"a\",\"word\":\"x\"}\tNULL\ta", "2\t{\"a\":null}\t{\"k\":\"a\"}\ty\ta"];
    (job, check(format!("SELECT * FROM {} ORDER BY n", table.name), &rows))
}

/// A table of lines or of Avro events, whose partitions have values that need escapes.
fn row_format(file_type: &str, key: &str, value: &str, line: &str) -> (Job, Check) {
    let mut job = by_key();
    job.config.sink("fileType", file_type).set(&format!("sinks.k1.{key}"), value);
    let table = Metastore::shared().table_for(&mut job);
    let body = |key| format!("\u{1} {}", serde_json::json!({"k": key}));
    job.log("a.log").append(joined(AWKWARD_KEYS.map(body)));
    job.drain();
    let mut rows = AWKWARD_KEYS.map(|key| format!("{}\t{}", hex(key), hex(&body(key))));
    rows.sort();
    (job, (format!("SELECT hex(k), hex({line}) FROM {} ORDER BY 1", table.name), rows.into()))
}

fn avro_bodies() -> (Job, Check) {
    let mut job = Job::plain(Store::Local);
    let schema = job.path("word.avsc");
    fs::write(&schema, r#"{"type":"record","name":"R","fields":[{"name":"word","type":"string"}]}"#).unwrap();
    job.config.set("sinks.k1.serializer", "avro_body").set("sinks.k1.serializer.schemaURL", schema.display());
    let table = Metastore::shared().table_for(&mut job);
    deliver(&job, &["\u{6}abc"]);
    (job, check(format!("SELECT word FROM {}", table.name), &["abc"]))
}

#[test]
#[ignore = "needs Java"]
fn spark_needs_only_select_to_get_every_value_of_every_format() {
    let (reference, of_reference) = reference_job();
    let others = [
        every_type("current"),
        every_type("hive-1"),
        added_column(),
        row_format("CompressedStream", "hdfs.codeC", "gzip", "line"),
        row_format("SequenceFile", "hdfs.writeFormat", "Writable", "line"),
        row_format("DataStream", "serializer", "avro_event", "body"),
        avro_bodies(),
    ];
    let checks = Vec::from_iter(of_reference.iter().chain(others.iter().map(|(_, check)| check)));
    let script = String::from_iter(checks.iter().map(|(query, _)| format!("{query};\nSELECT 'end';\n")));
    let answer = Metastore::shared().spark(&reference, &script);
    let answers = Vec::from_iter(answer.split(|row| row == "end"));
    assert_eq!(answers.len(), checks.len() + 1);
    for ((query, expected), rows) in checks.into_iter().zip(answers) {
        let wrong = rows.iter().zip(expected).find(|(row, expected)| row != expected);
        assert!(rows == expected, "{query}\ngives {} rows of {}: {wrong:#?}", rows.len(), expected.len());
    }
}

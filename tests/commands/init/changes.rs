//! The change streams of Maxwell, Canal and Debezium.

use serde_json::{Value, json};

use super::{Newcomer, select};
use crate::support::assert_mentions;
use crate::support::kafka::Kafka;

const MAXWELL: &str = r#"{"database":"shop","table":"orders","type":"bootstrap-start","ts":1595289599,"data":{}}
{"database":"shop","table":"orders","type":"bootstrap-insert","ts":1595289599,"data":{"id":1,"total":9.5,"note":null}}
{"type":"table-alter","database":"shop","table":"users","old":{},"def":{},"ts":1595289600000,"sql":"ALTER TABLE …"}
{"database":"shop","table":"users","type":"insert","ts":1595289600,"xid":7,"xoffset":0,"data":{"id":"u1","name":"Li"}}
{"database":"shop","table":"orders","type":"update","ts":1595289601,"data":{"total":9.5,"note":"a"},"old":{"note":null}}
"#;

#[test]
fn several_tables_of_maxwell_share_a_map_unless_one_is_chosen() {
    let user = Newcomer::new();
    let report = user.write("changes.json", MAXWELL).init(&["--path", "changes.json"]);
    assert_mentions(&report["notes"].to_string(), &["shop.orders, shop.users", "--source-table"]);
    let (counts, rows) = user.drain(&report);
    let expected = json!([
        ["2020-07-20", "orders", "bootstrap-insert", {"id": "1", "total": "9.5", "note": null}, null, null],
        ["2020-07-21", "users", "insert", {"id": "u1", "name": "Li"}, null, null],
        ["2020-07-21", "orders", "update", {"total": "9.5", "note": "a"}, {"note": null}, null],
    ]);
    assert_eq!((select(&rows, "dt table type data old extra"), &counts["dropped"]), (expected, &json!(2)));

    let user = Newcomer::new();
    let report = user.write("changes.json", MAXWELL).init(&["--path", "changes.json", "--source-table", "shop.orders"]);
    let expected = json!([["2020-07-20T23:59:59Z", 1, 9.5], ["2020-07-21T00:00:01Z", null, 9.5]]);
    assert_eq!(select(&user.drain(&report).1, "ts data/id data/total"), expected);
}

#[test]
fn each_row_of_canal_becomes_a_row_with_the_types_that_mysql_has() {
    let message = |kind: &str, es: u64, data: Value, old: Value| {
        let types = json!({"id": "bigint(20)", "total": "decimal(10,2)", "zip": "varchar(5)", "paid": "datetime"});
        let message = json!({
            "data": data, "database": "shop", "es": es, "id": 3, "isDdl": data.is_null(), "mysqlType": types,
            "old": old, "pkNames": ["id"], "sql": "", "sqlType": {"id": -5}, "table": "orders",
            "ts": es + 86_400_000, "type": kind,
        });
        format!("{message}\n")
    };
    let row = |id: &str, paid: Option<&str>| json!({"id": id, "total": "9.50", "zip": "10115", "paid": paid});
    let both = json!([row("1", Some("2020-07-21 06:00:00")), row("2", None)]);
    let lines = [
        message("INSERT", 1_595_289_599_000, json!([row("1", None)]), Value::Null),
        message("ALTER", 1_595_289_600_000, Value::Null, Value::Null),
        message("UPDATE", 1_595_289_600_000, both, json!([{"paid": null}, {"total": "1.00"}])),
    ];
    let user = Newcomer::new();
    let report = user.write("canal.log", lines.concat()).init(&["--path", "canal.log"]);
    let (counts, rows) = user.drain(&report);

    let expected = json!([
        ["2020-07-20", "INSERT", 0, 1, "9.50", "10115", null, null, null],
        ["2020-07-21", "UPDATE", 0, 1, "9.50", "10115", "2020-07-21T06:00:00Z", "1.00", null],
        ["2020-07-21", "UPDATE", 1, 2, "9.50", "10115", null, "1.00", null],
    ]);
    assert_eq!(select(&rows, "dt type row_index data/id data/total data/zip data/paid old/1/total extra"), expected);
    assert_eq!([&counts["dropped"], &counts["rejected"]], [1, 0]);
}

fn debezium(op: &str, made_at: u64, before: Value, after: Value) -> Value {
    let source = json!({"connector": "mysql", "db": "shop", "table": "orders", "ts_ms": made_at});
    json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": 1_595_462_400_000_u64})
}

#[test]
fn debezium_without_an_envelope_types_before_from_a_sample_of_inserts() {
    let insert = debezium("c", 1_595_289_599_000, Value::Null, json!({"id": 1}));
    let delete = debezium("d", 1_595_289_600_000, json!({"id": 1}), Value::Null);
    let user = Newcomer::new();
    let report = user.write("sample", format!("{insert}\n")).init(&["--path", "cdc/*.json", "--sample", "sample"]);
    let (counts, rows) = user.write("cdc/a.json", format!("{insert}\n{delete}\nnull\n")).drain(&report);
    let expected = json!([["2020-07-20", "c", null, {"id": 1}], ["2020-07-21", "d", {"id": 1}, null]]);
    assert_eq!(select(&rows, "dt op before after"), expected);
    assert_eq!([&counts["dropped"], &counts["rejected"]], [1, 0]);
}

#[test]
#[ignore = "needs Java"]
fn a_topic_of_debezium_envelopes_is_read_from_its_beginning_without_its_tombstones() {
    let (kafka, user) = (Kafka::shared(), Newcomer::new());
    let topic = kafka.topic(1);
    for payload in [
        Some(debezium("r", 0, Value::Null, json!({"id": 1, "name": "Li"}))),
        Some(json!({"ts_ms": 1_595_289_600_000_u64})),
        Some(debezium("d", 1_595_289_600_000, json!({"id": 1, "name": "Li"}), Value::Null)),
        None,
        Some(Value::Null),
    ] {
        let envelope = payload.map(|it| format!("{:#}", json!({"schema": {"type": "struct"}, "payload": it})));
        let mut record = topic.record(0);
        record.payload = envelope.as_ref().map(|text| text.as_bytes());
        topic.enqueue(record);
    }
    topic.flush();

    let report = user.init(&["--from", "kafka", "--bootstrap-servers", &kafka.address(), "--topic", &topic.name]);
    let (counts, rows) = user.drain(&report);

    let expected =
        json!([["2020-07-21", "d", 2, "Li", null, null], ["2020-07-23", "r", 0, null, 1, r#"{"source":{"ts_ms":0}}"#]]);
    assert_eq!(select(&rows, "dt op kafka_offset before/name after/id extra"), expected);
    assert_eq!([&counts["read"], &counts["dropped"], &counts["rejected"]], [5, 3, 0]);
}

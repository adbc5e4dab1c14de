//! JSON lines, access logs, CSV, logfmt and a pattern of the user's own.

use serde_json::json;

use super::{Newcomer, select};
use crate::support::assert_mentions;

#[test]
fn an_access_log_gets_its_fixed_columns_whatever_the_sample_shows() {
    let user = Newcomer::new();
    let first = "10.0.0.1 - - [21/Jul/2020:15:59:59 +0000] \"GET /a HTTP/1.1\" 304 -\r\n";
    user.write("web/access.log", first);
    let report = user.init(&["--from", "files", "--path", "web/access.log", "--time-zone", "Asia/Shanghai"]);
    assert_eq!([&report["format"], &report["timeField"]], ["access-log", "time"]);
    let check = user.weir(&["check", "--json", "-f", "job/agent.conf"]).expect_code(0).json();
    assert_eq!(check["problems"], json!([]));

    let later = r#"::1 - ana [21/Jul/2020:16:00:00 +0000] "POST /b?c=\x22 HTTP/2.0" 201 5000000000 "-" "curl/8" 0.003
10.0.0.2 - - [22/Jul/2020:09:00:00 +0800] "\x16\x03\x01" 400 150 "-" "-"

not a request
"#;
    user.write("web/access.log", format!("{first}{later}"));
    let (counts, rows) = user.drain(&report);

    let expected = json!([
        ["2020-07-21", "2020-07-21T15:59:59Z", "10.0.0.1", "/a", 304, null, null, null, null, null],
        ["2020-07-22", "2020-07-21T16:00:00Z", "::1", "/b?c=\"", 201, 5_000_000_000_u64, "curl/8", null, "0.003", null],
        ["2020-07-22", "2020-07-22T01:00:00Z", "10.0.0.2", null, 400, 150, null, r"\x16\x03\x01", null, null],
    ]);
    assert_eq!(select(&rows, "dt time remote_addr path status bytes user_agent request unparsed extra"), expected);
    assert_eq!([&counts["dropped"], &counts["rejected"]], [1, 1]);
}

#[test]
fn a_log_format_can_be_pasted_from_nginx() {
    let user = Newcomer::new();
    user.write("a.log", "2020-07-21T23:00:00+00:00 \"GET / HTTP/1.1\" 200 0 a.example 0.001, 0.002\n");
    let pasted = "'$time_iso8601 \"$request\" $status '\n   '$request_time ${host} $upstream_response_time'";
    let (_, rows) = user.drain(&user.init(&["--path", "a.log", "--nginx-format", pasted]));
    let expected = json!([["2020-07-21", "GET", 0.0, "a.example", "0.001, 0.002", null]]);
    assert_eq!(select(&rows, "dt method request_time host upstream_response_time extra"), expected);
}

#[test]
fn json_lines_that_differ_from_the_sample_lose_nothing() {
    let user = Newcomer::new();
    let sample = concat!(
        r#"INFO - {"id":1595312507,"expires_at":"2020-08-01T00:00:00Z","meta":{"sentAt":1595312507640},"#,
        r#""wait":0,"price":5,"retries":0,"dt":"x"}"#,
        "\n\n",
        r#"INFO - {"id":2,"expires_at":"2020-08-02T00:00:00Z","meta":{"sentAt":1595398907640},"#,
        r#""wait":0,"price":7,"retries":0,"dt":"y"}"#,
        "\nINFO - {\"id\":3,\"meta\":{\"sentAt\":0}}\n",
    );
    user.write("app.log", format!("\u{feff}{sample}"));
    let report = user.init(&["--path", "app.log"]);
    assert_eq!(json!([report["timeField"], report["otherTimeFields"]]), json!(["meta.sentAt", ["expires_at"]]));
    assert_mentions(&report["notes"].to_string(), &["1 row would go to dt=unknown"]);

    let later = r#"{"id":"a4","meta":{"sentAt":1595398907641},"wait":0.003,"price":9.99,"retries":2,"new":true}"#;
    user.write("app.log", format!("\u{feff}{sample}{later}\n"));
    let (counts, rows) = user.drain(&report);

    let expected = json!([
        ["2020-07-21", 1595312507, "2020-07-21T06:21:47.640Z", 0.0, 5.0, 0, "x", r#"{"_prefix":"INFO - "}"#],
        ["2020-07-22", 2, "2020-07-22T06:21:47.640Z", 0.0, 7.0, 0, "y", r#"{"_prefix":"INFO - "}"#],
        ["2020-07-22", null, "2020-07-22T06:21:47.641Z", 0.003, 9.99, 2, null, r#"{"id":"a4","new":true}"#],
        ["unknown", 3, null, null, null, null, null, r#"{"_prefix":"INFO - ","meta":{"sentAt":0}}"#],
    ]);
    assert_eq!(select(&rows, "dt id meta/sentAt wait price retries event_dt extra"), expected);
    assert_eq!([&counts["dropped"], &counts["rejected"]], [1, 0]);
}

#[test]
fn without_a_time_field_the_loggers_time_serves_and_then_the_time_of_arrival() {
    let user = Newcomer::new();
    user.write("app.log", "2020-07-21 23:30:00,250 [main] INFO {\"user\":\"ana\"}\n");
    let (_, rows) = user.drain(&user.init(&["--path", "app.log", "--time-zone", "Europe/Berlin"]));
    assert_eq!(select(&rows, "dt event_time user"), json!([["2020-07-21", "2020-07-21T21:30:00.250Z", "ana"]]));

    let (user, today) = (Newcomer::new(), || json!([[chrono::Utc::now().date_naive().to_string(), "bo"]]));
    let (report, before) = (user.write("app.log", "{\"user\":\"bo\"}\n\n").init(&["--path", "app.log"]), today());
    assert_mentions(&report["notes"].to_string(), &["--time-field"]);
    let rows = select(&user.drain(&report).1, "dt user");
    assert!(rows == before || rows == today(), "{rows}");
}

#[test]
fn csv_takes_its_columns_from_the_header() {
    let user = Newcomer::new();
    let csv = "\u{feff}Order ID;Placed;Zip;Total (EUR);Note\r\n7;21.07.2020 23:30;01067;5;\"a;\"\"b\"\"\"\r\n\
               8;22.07.2020 00:30;10115;9.50;\r\n";
    user.write("orders.csv", csv);
    let report = user.init(&["--path", "orders.csv", "--time-field", "placed", "--time-format", "dd.MM.yyyy HH:mm"]);
    let expected = json!([
        ["2020-07-21", 7, "2020-07-21T23:30:00Z", "01067", 5.0, "a;\"b\""],
        ["2020-07-22", 8, "2020-07-22T00:30:00Z", "10115", 9.5, null],
    ]);
    assert_eq!(select(&user.drain(&report).1, "dt order_id placed zip total__eur note"), expected);
}

#[test]
fn csv_may_have_spaces_after_its_commas_and_json_in_its_last_column() {
    let user = Newcomer::new();
    user.write("a.csv", "id, when,props\n1, 2020-07-21 10:00:00,{}\n2, 2020-07-22 10:00:00,{}\n");
    let (_, rows) = user.drain(&user.init(&["--path", "a.csv"]));
    assert_eq!(select(&rows, "dt id props"), json!([["2020-07-21", 1, "{}"], ["2020-07-22", 2, "{}"]]));
}

#[test]
fn logfmt_is_recognised_and_other_text_takes_a_pattern() {
    let user = Newcomer::new();
    user.write("a.log", "ts=2020-07-21T06:00:00Z msg=\"no, route\" status=502 cached=false\n");
    let report = user.init(&["--path", "a.log"]);
    assert_eq!(report["format"], "logfmt");
    assert_eq!(
        select(&user.drain(&report).1, "dt msg status cached"),
        json!([["2020-07-21", "no, route", 502, false]])
    );

    let user = Newcomer::new();
    user.write("a.log", "2020-07-21 14:21:47,640 WARN disk is full\n");
    assert_mentions(&user.weir(&["init", "--path", "a.log"]).expect_code(1).log, &["--regex"]);
    let report = user.init(&["--path", "a.log", "--regex", r"^(?<time>\S+ \S+) (?<level>\w+) (?<message>.*)"]);
    assert_eq!(select(&user.drain(&report).1, "dt level message"), json!([["2020-07-21", "WARN", "disk is full"]]));
}

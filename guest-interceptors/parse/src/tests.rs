//! Tests the guest on the test host. `serde_json` judges what the guest writes.

use serde_json::{Value, json};
use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestHost};

use crate::Parse;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

type Keys<'a> = &'a [(&'a str, &'a str)];

const ACCESS_LOG: Keys = &[("format", "access-log")];
const CSV: Keys = &[("format", "csv"), ("columns", "order_id, city, total")];
const LOGFMT: Keys = &[("format", "logfmt")];
const KEY_VALUE: Keys = &[("format", "key-value"), ("delimiter", "|"), ("separator", ":")];
const REGEX: Keys = &[("format", "regex"), ("regex", r"(?<level>[A-Z]+) (?<code>\d+)(?: by (?<user>\S+))?")];

const TIME: &str = "21/Jul/2020:14:21:47 +0800";

/// A line in each format.
const LINES: [(Keys, &str); 5] = [
    (ACCESS_LOG, r#"::1 - a [21/Jul/2020:14:21:47 +0800] "GET /\x22 HTTP/1.1" 200 5 "-" "b \"c\"" 0.1"#),
    (CSV, r#"7,"Ely, ""UK""",9.50"#),
    (LOGFMT, r#"a=1 b="c \u00e9\x41\"" d e="#),
    (KEY_VALUE, r#"a:1|b: "c|d"|e"#),
    (REGEX, "at noon WARN 404 by ana today"),
];

fn fate(keys: Keys, line: impl AsRef<[u8]>) -> Fate {
    TestHost::new().configure::<Parse>(keys).unwrap().intercept_one(TestEvent::new(line))
}

#[track_caller]
fn object(keys: Keys, line: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(fate(keys, line).body()).unwrap()
}

fn access(request: &str, end: &str) -> Value {
    object(ACCESS_LOG, format!(r#"10.0.0.1 - - [{TIME}] "{request}" {end}"#))
}

#[test]
fn a_combined_line_has_its_request_split_and_its_numbers_as_numbers() {
    let line = format!(r#"2001:db8::1 - ana [{TIME}] "GET /a?b=1 HTTP/2.0" 200 512 "https://a.example/" "curl/8 (x)""#);
    let expected = json!({
        "remote_addr": "2001:db8::1", "ident": null, "remote_user": "ana", "time": TIME, "method": "GET",
        "path": "/a?b=1", "protocol": "HTTP/2.0", "status": 200, "bytes": 512, "referer": "https://a.example/",
        "user_agent": "curl/8 (x)",
    });
    assert_eq!(object(ACCESS_LOG, &line), expected);
    assert_eq!(object(ACCESS_LOG, format!("\u{feff}{line}\r\n")), expected);
}

#[test]
fn a_common_line_needs_no_referer_and_further_fields_are_kept() {
    let common = access("HEAD / HTTP/1.0", "304 -");
    assert_eq!([&common["status"], &common["bytes"], &common["unparsed"]], [&json!(304), &Value::Null, &Value::Null]);
    assert_eq!(access("GET / HTTP/1.1", r#"200 1 "-" "-" "10.1.1.1" rt=0.003"#)["unparsed"], r#""10.1.1.1" rt=0.003"#);
    assert_eq!(access("GET / HTTP/1.1", "200 1 4711")["unparsed"], "4711");
    assert_eq!(access("GET / HTTP/1.1", r#"200 1 "-" "Mozilla/5.0 (cut"#)["unparsed"], r#""-" "Mozilla/5.0 (cut"#);
}

#[test]
fn the_escapes_of_nginx_and_apache_are_decoded_except_for_control_characters() {
    let agent = |escaped| access("GET / HTTP/1.1", &format!(r#"200 1 "-" "{escaped}""#))["user_agent"].clone();
    assert_eq!(agent(r"a\x22b\x5C \xE4\xB9\x9D"), r#"a"b\ 九"#);
    assert_eq!(agent(r#"a\" \"b\\"#), r#"a" "b\"#);
    assert_eq!(agent(r"\x1B[2J\n caf\xE9 \xZZ"), r"\x1B[2J\n caf\xE9 \xZZ");
}

#[test]
fn a_request_that_is_not_http_is_kept_whole() {
    let parts = |request| {
        let object = access(request, r#"400 0 "-" "-""#);
        json!([object["method"], object["path"], object["protocol"], object["request"]])
    };
    assert_eq!(parts(r"\x16\x03\x01\x00\xA5 x"), json!([null, null, null, r"\x16\x03\x01\x00\xA5 x"]));
    assert_eq!(parts("SSH-2.0-Go"), json!([null, null, null, "SSH-2.0-Go"]));
    assert_eq!(parts("GET  HTTP/1.1"), json!(["GET", null, "HTTP/1.1", null]));
    assert_eq!([parts("-"), parts("")], [json!([null, null, null, null]), json!([null, null, null, null])]);
    assert_eq!(parts("GET /old"), json!(["GET", "/old", null, null]));
    assert_eq!(parts("GET /a b HTTP/1.1"), json!(["GET", "/a b", "HTTP/1.1", null]));
    assert_eq!([&access("GET /", "009 1")["status"], &access("GET /", "000 0")["status"]], [9, 0]);
}

#[test]
fn the_start_of_a_line_is_never_put_in_the_wrong_fields() {
    let line = |start| format!(r#"{start} [{TIME}] "GET / HTTP/1.1" 200 1"#);
    let fields = |start| {
        let object = object(ACCESS_LOG, line(start));
        json!([object["host"], object["remote_addr"], object["remote_user"]])
    };
    assert_eq!(fields("a.example:443 10.0.0.1 - bo"), json!(["a.example:443", "10.0.0.1", "bo"]));
    assert_eq!(fields("10.0.0.1, 10.0.0.2 - -"), json!([null, "10.0.0.1, 10.0.0.2", null]));
    assert_eq!(fields("10.0.0.1 - a b [c"), json!([null, "10.0.0.1", "a b [c"]));
    assert!(fate(ACCESS_LOG, line("Jul 21 14:21:47 web nginx: 10.0.0.1 - -")).reason().contains("format"));
}

#[test]
fn a_log_format_of_nginx_names_the_fields() {
    let layout = r#"$time_local ${host}:$server_port "$request" $upstream_response_time $request_time $http_cookie"#;
    let line = format!(r#"{TIME} a:80 "GET / HTTP/1.1" 0.001, 0.002 : - 0.000 a=1; b=2"#);
    let expected = json!({
        "time": TIME, "host": "a", "server_port": 80, "method": "GET", "path": "/", "protocol": "HTTP/1.1",
        "upstream_response_time": "0.001, 0.002 : -", "request_time": 0.0, "http_cookie": "a=1; b=2",
    });
    assert_eq!(object(&[("format", "access-log"), ("logFormat", layout)], line), expected);
}

#[test]
fn named_groups_become_fields_and_the_text_around_the_match_is_kept() {
    let expected = json!({"level": "WARN", "code": 404, "user": "ana", "unparsed": "at noon today"});
    assert_eq!(object(REGEX, LINES[4].1), expected);
    assert_eq!(object(REGEX, "INFO 007"), json!({"level": "INFO", "code": "007", "user": null}));
}

#[test]
fn csv_keeps_the_spelling_of_numbers_and_tells_empty_from_absent() {
    assert_eq!(fate(CSV, LINES[1].1).body(), r#"{"order_id":7,"city":"Ely, \"UK\"","total":9.50}"#);
    assert_eq!(object(CSV, r#""7","","#), json!({"order_id": "7", "city": "", "total": null}));
    assert_eq!(object(CSV, "12e3,\"a\nb\",-1."), json!({"order_id": "12e3", "city": "a\nb", "total": "-1."}));
    let tabs = [("format", "csv"), ("columns", "a,b"), ("delimiter", "tab")];
    assert_eq!(object(&tabs, "x,y\ttrue"), json!({"a": "x,y", "b": true}));
}

#[test]
fn rows_are_read_in_the_order_of_their_files_header_and_any_other_header_is_refused() {
    let of_file = |line| TestEvent::new(line).with_header("csvHeader", "City,total,Order ID");
    let events = [of_file("City,total,Order ID"), of_file("Ely,9.50,7"), TestEvent::new("7,Ely,9.50")];
    let fates = TestHost::new().configure::<Parse>(CSV).unwrap().intercept(events);
    assert_eq!((&fates[0], &fates[1]), (&Fate::Dropped, &fates[2]));
    assert_eq!(fates[1].body(), r#"{"order_id":7,"city":"Ely","total":9.50}"#);
    assert!(fate(CSV, "City,Order ID,total").reason().contains("another order"));
}

#[test]
fn header_lines_and_blank_lines_are_dropped_and_counted() {
    let host = TestHost::new();
    let lines = ["\u{feff}\"Order ID\",City,total\r\n", " ", "order_id,city,1", "order_id,city,total,tax"];
    let fates = host.configure::<Parse>(CSV).unwrap().intercept(lines);
    assert_eq!(fates[..2], [Fate::Dropped, Fate::Dropped]);
    assert!(fates[2].body().ends_with(":1}") && fates[3].reason().contains("columns"));
    assert_eq!(["header_lines", "blank_lines", "wrong_columns"].map(|name| host.counter(name)), [1, 1, 1]);
}

#[test]
fn logfmt_has_quotes_escapes_and_flags() {
    assert_eq!(object(LOGFMT, LINES[2].1), json!({"a": 1, "b": "c éA\"", "d": true, "e": null}));
    let expected = json!({"url": "/a?b=c", "dir": r"C:\Users", "unparsed": "12:00:01 [main] =x"});
    assert_eq!(object(LOGFMT, r#"12:00:01  [main] url=/a?b=c dir="C:\Users" =x"#), expected);
}

#[test]
fn key_value_takes_its_punctuation_from_keys_and_keeps_other_words() {
    assert_eq!(object(KEY_VALUE, LINES[3].1), json!({"a": 1, "b": "c|d", "unparsed": "e"}));
    assert_eq!(object(KEY_VALUE, "at : 12:00 || to: New York"), json!({"at": "12:00", "to": "New York"}));
    let expected = json!({"user": "bo", "unparsed": "login failed"});
    assert_eq!(object(&[("format", "key-value")], "login failed user=bo"), expected);
}

#[test]
fn a_byte_that_is_not_utf8_is_spelt_out_and_counted() {
    let host = TestHost::new();
    let fate = host.configure::<Parse>(LOGFMT).unwrap().intercept_one(TestEvent::new(b"\xff=\xe9a"));
    assert_eq!((fate.body(), host.counter("not_utf8")), (r#"{"\\xFF":"\\xE9a"}"#, 1));
}

#[test]
fn a_line_in_another_format_follows_on_error_and_is_counted() {
    for (keys, line, counter) in [
        (ACCESS_LOG, "2020/07/21 14:21:47 [error] 7#7: open() failed", "no_match"),
        (REGEX, "quiet", "no_match"),
        (LOGFMT, "just some words", "no_match"),
        (LOGFMT, "a=\"b", "open_quote"),
        (CSV, "1,\"a", "open_quote"),
        (CSV, "1,2", "wrong_columns"),
        (CSV, "1,2\n3,4", "several_records"),
    ] {
        let host = TestHost::new();
        let with =
            |policy| host.configure::<Parse>(&[keys, &[("onError", policy)]].concat()).unwrap().intercept_one(line);
        assert!(!with("reject").reason().is_empty());
        assert_eq!((with("drop"), with("keep").body()), (Fate::Dropped, line));
        assert_eq!(host.counter(counter), 3, "{line}");
    }
}

#[test]
fn bad_settings_are_refused_with_their_key() {
    let refusals: [(Keys, &str); 9] = [
        (&[], "format: this setting is required"),
        (&[("format", "regex")], "regex: this format requires it"),
        (&[("format", "regex"), ("regex", "(a)")], "regex: it has no named group"),
        (&[("format", "csv")], "columns: this format requires it"),
        (&[("format", "csv"), ("columns", "a, b, a")], "columns: the name \"a\""),
        (&[("format", "logfmt"), ("delimiter", ",")], "delimiter: this format does not use it"),
        (&[("format", "key-value"), ("delimiter", "=")], "separator: it starts with the delimiter"),
        (&[("format", "access-log"), ("logFormat", "%h %l %u")], "logFormat: it has no variable"),
        (&[("format", "access-log"), ("logFormat", "$uri$args")], "logFormat: nothing stands between $args"),
    ];
    for (keys, start) in refusals {
        let refusal = TestHost::new().refusal::<Parse>(keys);
        assert!(refusal.starts_with(start), "{refusal}");
    }
}

#[test]
fn any_damaged_line_gives_a_json_object_or_none() {
    let mut random = fastrand::Rng::with_seed(1);
    for (keys, line) in LINES {
        let (host, mut kept) = (TestHost::new(), 0);
        let mut guest = host.configure::<Parse>(keys).unwrap();
        for _ in 0..5000 {
            let mut line = line.as_bytes().to_vec();
            for _ in 0..random.u8(1..4) {
                let start = random.usize(..=line.len());
                let end = line.len().min(start + random.usize(..3) * random.usize(..20));
                line.splice(start..end, random.choice(*b"\"\\ ,=:|[]-.0xu\0\n\xff\xe4"));
            }
            if let Fate::Kept(events) = guest.intercept_one(TestEvent::new(&line)) {
                assert!(serde_json::from_slice::<Value>(&events[0].body).is_ok_and(|it| it.is_object()), "{line:?}");
                kept += 1;
            }
        }
        assert!(kept > 500, "{line}");
    }
}

/// A reader that took quadratic time would need hours for these lines.
#[test]
fn a_long_line_of_punctuation_is_read_in_one_pass() {
    for (keys, _) in &LINES[..4] {
        for unit in ["- [", "\"", "\\", "a=\"\"", "a:\"\"", "=", ", ", " "] {
            let line = format!("a - {}", unit.repeat(200_000));
            assert!(!matches!(fate(keys, line), Fate::Dropped));
        }
    }
}

#[test]
fn an_event_costs_no_allocation() {
    for (keys, line) in LINES {
        let host = TestHost::new();
        let mut guest = host.configure::<Parse>(keys).unwrap();
        assert!(guest.is_stateless() && guest.allocations([line; 1000]) < 100, "{line}");
    }
}

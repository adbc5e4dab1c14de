//! Tests the guest on the test host, whose clock stands at 2025-01-01T00:00:00Z.

use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestHost};

use crate::Filter;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Returns a letter for each event, which says whether the event was kept unchanged, dropped or rejected.
fn fates<T: Into<TestEvent>>(settings: &[(&str, &str)], events: impl IntoIterator<Item = T>) -> String {
    let events: Vec<TestEvent> = events.into_iter().map(Into::into).collect();
    let fates = TestHost::new().configure::<Filter>(settings).unwrap().intercept(events.clone());
    let letter = |(fate, event): (Fate, TestEvent)| match fate {
        Fate::Kept(kept) if kept == [event] => 'k',
        Fate::Kept(changed) => panic!("{changed:?}"),
        Fate::Dropped => 'd',
        Fate::Rejected(_) => 'r',
    };
    fates.into_iter().zip(events).map(letter).collect()
}

#[test]
fn json_is_the_whole_value_and_what_is_not_is_rejected_unless_on_error_says_otherwise() {
    let lines = ["{}", "\u{feff} [1] \r\n", "{\"a\":", "INFO {}", "{} x", "{a:1}", "7", ""];
    assert_eq!(fates(&[("json", "true")], lines), "kkrrrrrr");
    assert_eq!(fates(&[("json", "TRUE"), ("onError", "Drop")], lines), "kkdddddd");
    assert_eq!(fates(&[("json", "true"), ("onError", "keep")], lines), "kkkkkkkk");
    assert_eq!(fates(&[("json", "true"), ("field", "m")], [r#"{"m":"{\"a\":1}"}"#, r#"{"m":"{"}"#, "{}"]), "krr");
    assert_eq!(fates(&[("json", "true"), ("maxDepth", "2")], ["[[]]", "[[[]]]"]), "kr");
}

#[test]
fn required_paths_must_all_be_there() {
    let lines =
        [r#"INFO {"ts":0,"a":{"b":""}}"#, r#"{"ts":1}"#, r#"{"ts":null,"a":{"b":1}}"#, r#"{"ts":1,"a":{"b":1}"#];
    assert_eq!(fates(&[("required", "ts, a.b")], lines), "kddr");
}

#[test]
fn a_value_is_tested_wherever_it_is_named() {
    let levels = [r#"{"level":"WARN"}"#, r#"{"level":"\u0045RROR"}"#, r#"{"level":"WARNING"}"#, "{}", "WARN"];
    assert_eq!(fates(&[("field", "level"), ("equals", "WARN, ERROR")], levels), "kkddr");
    assert_eq!(fates(&[("column", "1"), ("contains", "a,b")], ["x,\"a,b\"", "a,b", "x", "\"x,a,b"]), "kddr");
    assert_eq!(fates(&[("regex", r"code=(\d+)"), ("matches", "^5")], ["code=500", "5 code=200", "5"]), "kdd");
    let with_topic = |topic| TestEvent::new("").with_header("topic", topic);
    assert_eq!(fates(&[("fromHeader", "topic"), ("equals", "a")], [with_topic("a"), with_topic("b")]), "kd");
    assert_eq!(fates(&[("regex", "^GET ")], ["GET /", "PUT /"]), "kd");
}

#[test]
fn a_line_is_tested_without_its_ending_and_whatever_its_bytes() {
    let lines: [&[u8]; 4] = [b"\xef\xbb\xbfa-z\r\n", b"a\xffz", b"a-z!", b"a\xff\xffz"];
    assert_eq!(fates(&[("matches", "^a.z$")], lines), "kkdd");
}

#[test]
fn columns_are_counted_around_quotes() {
    let settings = [("minColumns", "2"), ("maxColumns", "3"), ("delimiter", "|")];
    assert_eq!(fates(&settings, ["a", "a|", "a|\"b|c\"|d", "a|b|c|d", "a|\"b"]), "dkkdr");
    assert_eq!(fates(&[&settings[..], &[("column", "1"), ("equals", "b")]].concat(), ["a|b", "a|c", "a|b||"]), "kdd");
}

#[test]
fn age_is_read_from_the_field_or_else_the_timestamp_header() {
    let aged = |millis: i64| TestEvent::new("").with_header("timestamp", &(TestHost::START - millis).to_string());
    let events = [aged(-5000), aged(59_999), aged(60_000), aged(3_600_000), aged(3_600_001), TestEvent::new("")];
    assert_eq!(fates(&[("maxAge", "1h")], events.clone()), "kkkkdr");
    assert_eq!(fates(&[("minAge", "1m"), ("maxAge", "1H")], events), "ddkkdr");
    let times = ["1735689000", "2024-12-31 23:30:00", "2024-12-31T23:30:00+08:00", "yesterday"];
    assert_eq!(fates(&[("column", "0"), ("maxAge", "1h")], times), "kkdr");
}

#[test]
fn excluding_turns_the_tests_around_but_drops_nothing_unreadable() {
    let settings = [("contains", "health"), ("required", "ok"), ("excludeEvents", "true")];
    assert_eq!(fates(&settings, [r#"health {"ok":1}"#, r#"{"ok":1}"#, "health {}", "health {", "{"]), "dkkrr");
}

#[test]
fn a_failed_test_does_not_hide_that_the_event_is_unreadable() {
    assert_eq!(fates(&[("minColumns", "9"), ("field", "a")], ["{"]), "r");
}

#[test]
fn a_rejected_mismatch_names_its_test_and_each_cause_is_counted() {
    let host = TestHost::new();
    let mut guest = host.configure::<Filter>(&[("required", "ts"), ("onMismatch", "reject")]).unwrap();
    let fates = guest.intercept(["{}", "{", "text", "text"]);
    assert_eq!(fates[0].reason(), "it fails the test of required = ts");
    assert_eq!(["mismatched", "malformed_json", "no_json"].map(|name| host.counter(name)), [1, 1, 2]);
}

#[test]
fn nothing_is_allocated_per_event() {
    let settings = [("json", "true"), ("required", "a"), ("matches", "1"), ("maxColumns", "3"), ("onError", "drop")];
    let mut guest = TestHost::new().configure::<Filter>(&settings).unwrap();
    assert!(guest.allocations([&b"{\"a\":[1,\"\xff\"]}"[..], b"{}", b"{"].repeat(1000)) < 100);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    for (settings, key, fix) in [
        (&[][..], "type", "set json, required"),
        (&[("requierd", "a")], "requierd", "did you mean required?"),
        (&[("feild", "a")], "feild", "did you mean field?"),
        (&[("required", "a[")], "required", "such as a.b"),
        (&[("matches", "(?=a)")], "matches", "look-around"),
        (&[("contains", "")], "contains", "give it a value"),
        (&[("maxAge", "7")], "maxAge", "30d"),
        (&[("minAge", "2d"), ("maxAge", "1d")], "minAge", "swap"),
        (&[("minColumns", "3"), ("maxColumns", "2")], "minColumns", "swap"),
        (&[("json", "true"), ("delimiter", ";")], "delimiter", "set column"),
        (&[("json", "true"), ("onMismatch", "keep")], "onMismatch", "reject, drop"),
    ] {
        let error = TestHost::new().refusal::<Filter>(settings);
        assert!(error.starts_with(&format!("{key}: ")) && error.contains(fix), "{error}");
    }
}

#[test]
fn neither_records_that_ran_together_nor_a_date_in_digits_are_dropped_as_mismatches() {
    assert_eq!(fates(&[("field", "a"), ("equals", "1")], [r#"{"a":1}{"a":2}"#]), "r");
    assert_eq!(fates(&[("field", "a"), ("maxAge", "7d")], [r#"{"a":20241231}"#]), "r");
}

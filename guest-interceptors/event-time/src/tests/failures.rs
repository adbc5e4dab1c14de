//! Tests what becomes of an event with no good time, and how the operator learns of such events.

use weir_sdk::host::Level;

use super::*;
use crate::cause::Cause;

fn nested(depth: usize) -> String {
    format!(r#"{{"app_active":{{"time":1595312507}},"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
}

#[test]
fn each_cause_has_its_own_counter() {
    for (line, counter) in [
        (String::new(), "no_json"),
        ("\tat com.AppStart.main(AppStart.java:17)".into(), "no_json"),
        (PAYLOAD[..PAYLOAD.len() - 1].into(), "malformed_json"),
        (format!("{PAYLOAD} and more"), "malformed_json"),
        (PAYLOAD.replace("\"uid\":", "uid="), "malformed_json"),
        (format!(r#"{{"v":NaN,"earlier":{PAYLOAD}"#), "malformed_json"),
        (format!("{{'v':None,'earlier':{}", PAYLOAD.replace('"', "'")), "malformed_json"),
        (nested(513), "json_too_deep"),
        ("{}".into(), "time_missing"),
        (format!("[{PAYLOAD}]"), "time_missing"),
        (r#"{"app_active":7}"#.into(), "time_missing"),
        (line_at("null"), "time_missing"),
        (line_at("\"\""), "time_missing"),
        (line_at("\"yesterday\""), "time_unreadable"),
        (line_at("true"), "time_unreadable"),
        (line_at("[1595312507]"), "time_unreadable"),
        (line_at(0), "time_implausible"),
        (line_at("9".repeat(400)), "time_implausible"),
        (line_at(1_000_000_000), "time_too_old"),
        (line_at(1_740_000_000), "time_too_new"),
    ] {
        let (host, mut guest) = start(&[("maxPast", "10y")]);
        let expected = TestEvent::new(&line).with_header("eventDate", "unknown");
        assert_eq!(guest.intercept_one(&line), Fate::Kept(vec![expected]));
        let counted: Vec<_> = Cause::ALL.map(Cause::counter).into_iter().filter(|it| host.counter(it) > 0).collect();
        assert_eq!(counted, [counter], "{line}");
    }
}

#[test]
fn the_nesting_limit_names_the_key_that_moves_it() {
    assert_eq!(day(&[], nested(512)), DAY);
    let reason = "the JSON nests deeper than maxDepth = 512";
    assert_eq!(fate(&[("onError", "reject")], nested(513)), Fate::Rejected(reason.into()));
    assert_eq!(day(&[("maxDepth", "1000000")], nested(1_000_000)), DAY);
}

#[test]
fn a_fallback_leaves_an_earlier_timestamp_alone() {
    let (_, mut guest) = start(&[("fallback", "unknow"), ("header", "dt")]);
    let fates = guest.intercept([PAYLOAD, "dirty"].map(|line| TestEvent::new(line).with_header("timestamp", "5")));
    let headers: Vec<_> = fates.iter().map(|fate| (fate.header("dt"), fate.header("timestamp"))).collect();
    assert_eq!(headers, [(Some(DAY), Some("1595312507640")), (Some("unknow"), Some("5"))]);
}

#[test]
fn on_error_can_drop_reject_or_use_the_time_of_arrival() {
    assert_eq!(fate(&[("onError", "drop")], "{}"), Fate::Dropped);
    let reason = "nothing is found by field = app_active.time";
    assert_eq!(fate(&[("onError", "reject")], "{}"), Fate::Rejected(reason.into()));
    let now = fate(&[("onError", "now")], "{}");
    assert_eq!((now.header("eventDate"), now.header("timestamp")), (Some("2025-01-01"), Some("1735689600000")));
}

#[test]
fn drop_empty_drops_only_lines_with_no_payload() {
    let (host, mut guest) = start(&[("dropEmpty", "true"), ("onError", "reject")]);
    assert_eq!(guest.intercept(["", " \t\r", "\u{feff}", PREFIX]), vec![Fate::Dropped; 4]);
    assert_eq!((host.counter("dropped_empty"), host.counter("no_json")), (4, 0));
    for line in ["some words", "{}", r#"{"cut" :"#] {
        assert!(matches!(guest.intercept_one(line), Fate::Rejected(_)), "{line}");
    }
    assert_eq!(day(&[], PREFIX), "unknown");
}

#[test]
fn a_mistyped_field_is_reported_at_once_and_then_once_a_minute() {
    let (host, mut guest) = start(&[("field", "app_active.tiem")]);
    guest.intercept([&[PAYLOAD; 23][..], &["dirty"]].concat());
    let warning = "24 of the last 24 events have no good time; in 23, nothing is found by field = app_active.tiem";
    assert_eq!(host.logs(), [(Level::Warn, warning.to_owned())]);

    for second in 1..=150 {
        host.set_now(TestHost::START + second * 1000);
        guest.intercept([PAYLOAD; 5]);
    }
    guest.close();
    assert_eq!(host.logs().len(), 3);
}

#[test]
fn even_a_run_of_two_bad_events_is_reported_when_it_ends() {
    let (host, mut guest) = start(&[]);
    guest.intercept(["dirty"; 2]);
    assert_eq!(host.logs(), []);
    guest.close();
    assert_eq!(host.logs().len(), 1);
}

#[test]
fn some_dirty_lines_raise_no_alarm() {
    let (host, mut guest) = start(&[]);
    guest.intercept(["dirty", PAYLOAD].repeat(50));
    guest.close();
    assert_eq!(host.logs(), []);
}

#[test]
fn a_good_past_does_not_hide_a_bad_present() {
    let (host, mut guest) = start(&[]);
    guest.intercept([PAYLOAD; 5000]);
    for second in [30, 60, 90] {
        host.set_now(TestHost::START + second * 1000);
        guest.intercept(["dirty"; 20]);
    }
    assert_eq!(host.logs().len(), 1);
}

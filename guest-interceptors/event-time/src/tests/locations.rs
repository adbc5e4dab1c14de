//! Tests that the time is found by a JSON path, a regular expression, a column or a header.

use super::*;

#[test]
fn the_json_is_found_whatever_surrounds_it() {
    for line in [
        PAYLOAD.to_owned(),
        format!("\u{feff}{PAYLOAD}"),
        format!("{PREFIX}{PAYLOAD}\r"),
        format!("{PREFIX}{PAYLOAD} \t \r\n"),
        format!("{PREFIX}{}", PAYLOAD.replace("Huawei-0", "Huawei Mate 30 {Pro}")),
        format!("{PREFIX}{}", PAYLOAD.replace(':', " : ").replace(',', ", ").replace('{', "{ ")),
        format!("[pool-1] {{user=7}} {{}} {{ {PAYLOAD}"),
        format!(r#"{{"app_active":{{"time":1700000000}}}} was followed by {PAYLOAD}"#),
        format!(r#"{PREFIX}{{"app_active":{{"na{PREFIX}{PAYLOAD}"#),
    ] {
        assert_eq!(day(&[], &line), DAY, "{line}");
    }
}

#[test]
fn bytes_that_are_not_utf8_do_no_harm_in_strings_or_the_prefix() {
    let line = b"\xff\xfe {\"\xc0\":\"\xca\xaf\xd7\xec\",\"app_active\":{\"time\":1595312507640}}";
    for settings in [&[][..], &[("regex", r"(\d{13})")]] {
        let fate = fate(settings, line);
        assert_eq!((fate.header("eventDate"), &fate.event().body[..]), (Some(DAY), &line[..]));
    }
}

#[test]
fn a_key_counts_only_at_its_own_place() {
    let decoys = r#""time":1700000000,"x":{"app_active":{"time":1700000000}},"y":"\"time\":1700000000""#;
    assert_eq!(day(&[], format!(r#"{{{decoys},"app_active":{{"time":1595312507}}}}"#)), DAY);
    assert_eq!(day(&[], format!("{{{decoys}}}")), "unknown");
}

#[test]
fn paths_index_into_arrays() {
    assert_eq!(day(&[("field", "a[1].b")], r#"{"a":[{"b":1700000000},{"b":1595312507}]}"#), DAY);
    assert_eq!(day(&[("field", "[0].ts")], r#"[main] INFO [{"ts":1595312507}]"#), DAY);
}

#[test]
fn several_paths_are_tried_in_turn_until_one_has_a_good_time() {
    let settings = [("field", "ts, meta.time,@timestamp")];
    assert_eq!(day(&settings, r#"{"meta":{"time":1700000000},"ts":1595312507}"#), DAY);
    assert_eq!(day(&settings, r#"{"ts":null,"meta":{"time":0},"@timestamp":"2020-07-21T06:21:47Z"}"#), DAY);
}

/// Returns the text as a JSON string.
fn quoted(json: &str) -> String {
    format!("{json:?}")
}

#[test]
fn a_path_goes_on_into_json_that_is_held_in_a_string() {
    let (time, twice) = (quoted(r#"{"c":1595312507640}"#), quoted(&format!(r#"{{"b":{}}}"#, quoted("{c:1595312507}"))));
    for (field, json) in [
        ("a.c", format!(r#"{{"a":{time}}}"#)),
        ("a.b.c", format!(r#"{{"a":{{"b":{time}}}}}"#)),
        ("a.b.c", format!(r#"{{"a":{twice}}}"#)),
        ("a.b.c", r#"{"a":" {\"b\":{\"c\":\"2020\\/07\\/21\"}}\n"}"#.into()),
        ("a[1].c", r#"{"a":"[{},{\"c\":1595312507}]"}"#.into()),
        ("a.c", r#"{a:'{"c":1595312507L,}',v:NaN}"#.into()),
        ("a.c, d", format!(r#"{{"d":1700000000,"a":{time}}}"#)),
        ("a.x, a.c", format!(r#"{{"a":{time}}}"#)),
        ("a.c", format!(r#"{{"a":{{"c":1700000000}},"a":{time}}}"#)),
    ] {
        // The line is offered three times, since a line that matches a learned layout is scanned by other code.
        let fates = start(&[("field", field)]).1.intercept(vec![format!("{PREFIX}{json}"); 3]);
        assert!(fates.iter().all(|fate| fate.header("eventDate") == Some(DAY)), "{field} in {json}: {fates:?}");
    }
}

#[test]
fn a_string_that_holds_no_whole_json_has_no_time() {
    let (host, mut guest) = start(&[("maxDepth", "3")]);
    let whole = r#"{"time":1595312507640,"x":{"time":1595312507640}}"#;
    let others = ["1595312507640", "at {\"time\":1595312507640}", "{\"time\":1595312507640,\"x\":[[[]]]}"];
    let texts = Vec::from_iter((0..whole.len()).map(|cut| &whole[..cut]).chain(others));
    for text in &texts {
        let fates = guest.intercept([whole, text].map(|it| format!(r#"{PREFIX}{{"app_active":{}}}"#, quoted(it))));
        assert_eq!(
            [fates[0].header("eventDate"), fates[1].header("eventDate")],
            [Some(DAY), Some("unknown")],
            "{text}"
        );
    }
    assert_eq!(host.counter("time_missing"), texts.len() as u64);
}

#[test]
fn escapes_in_a_quoted_time_are_undone() {
    assert_eq!(day(&[], line_at(r#""2020\/07\/21 08:00:00\u002b08:00""#)), DAY);
}

#[test]
fn a_regex_gives_its_first_group_that_takes_part_or_its_whole_match() {
    assert_eq!(day(&[("regex", r"at=(\d+)|on=(\S+)$")], "id=1700000000 on=2020-07-21\r"), DAY);
    assert_eq!(day(&[("regex", r"^\S+ \S+")], format!("\u{feff}{PREFIX}")), "2020-08-20");
    assert_eq!(day(&[("regex", r"at=(\d+)")], "nothing here"), "unknown");
}

#[test]
fn columns_count_from_zero_and_respect_quotes() {
    for (column, delimiter, line) in [
        ("0", "|", "\u{feff}1595312507640|{}"),
        ("2", ",", "\"a,\"\"b,\",,\"2020-07-21 06:21:47\"\r"),
        ("1", "::", "a:b::1595312507"),
        ("2", "\t", "a\t\t1595312507\tb"),
        ("2", "TAB", "a\t\t1595312507"),
        ("2", "space", "a  1595312507"),
        ("1", "whitespace", "  a \t 1595312507 b"),
    ] {
        assert_eq!(day(&[("column", column), ("delimiter", delimiter)], line), DAY, "{line}");
    }
    assert_eq!(day(&[("column", "1")], "a,1595312507"), DAY);
    assert_eq!(day(&[("column", "2")], "a,1595312507"), "unknown");
    assert_eq!(day(&[("column", "1")], "\"never closed,1595312507"), "unknown");
}

#[test]
fn the_time_may_come_from_a_header() {
    let settings = [("fromHeader", "timestamp")];
    let fate = fate(&settings, TestEvent::new("").with_header("timestamp", "1595312507"));
    assert_eq!((fate.header("eventDate"), fate.header("timestamp")), (Some(DAY), Some("1595312507000")));
    assert_eq!(day(&settings, PAYLOAD), "unknown");
}

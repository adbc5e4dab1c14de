//! Tests the guest on the test host.

use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestHost};

use crate::Split;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn fate(settings: &[(&str, &str)], event: impl Into<TestEvent>) -> Fate {
    TestHost::new().configure::<Split>(settings).unwrap().intercept_one(event)
}

fn bodies(settings: &[(&str, &str)], line: &str) -> Vec<String> {
    let Fate::Kept(events) = fate(settings, line) else { panic!("{line} is not kept") };
    events.into_iter().map(|event| String::from_utf8(event.body).unwrap()).collect()
}

#[test]
fn each_item_becomes_an_event_with_the_originals_headers() {
    let event = |body| TestEvent::new(body).with_header("topic", "t");
    let fate = fate(&[("field", "data"), ("indexHeader", "n")], event(r#"{"data":[{"id":1},[2]]}"#));
    assert_eq!(fate, Fate::Kept(vec![event(r#"{"id":1}"#).with_header("n", "0"), event("[2]").with_header("n", "1")]));
}

#[test]
fn items_are_as_written_except_strings() {
    let line = "\u{feff}12:00 [main] [ 1.50 , \"a,\\\"]\" , null , { \"b\" : \"}\" } ]\r\n";
    assert_eq!(bodies(&[], line), ["1.50", "a,\"]", "null", "{ \"b\" : \"}\" }"]);
}

#[test]
fn the_parent_can_stay_around_each_item() {
    let settings = [("field", "rows, data"), ("keepParent", "true")];
    let expected = [r#"INFO {"rows":null,"data":{"id":1},"ts":7}"#, r#"INFO {"rows":null,"data":"two","ts":7}"#];
    assert_eq!(bodies(&settings, r#"INFO {"rows":null,"data":[{"id":1},"two"],"ts":7}"#), expected);
}

#[test]
fn an_empty_array_is_dropped_and_counted_unless_on_empty_says_otherwise() {
    let host = TestHost::new();
    assert_eq!(host.configure::<Split>(&[]).unwrap().intercept_one("[ ]"), Fate::Dropped);
    assert_eq!(host.counter("empty"), 1);
    assert_eq!(fate(&[("onEmpty", "keep")], "[ ]").body(), "[ ]");
    assert_eq!(fate(&[("onEmpty", "reject")], "[]").reason(), "the array is empty");
}

#[test]
fn what_cannot_be_split_whole_is_rejected() {
    for (line, reason) in [
        (r#"{"data":[1,2"#, "cut short"),
        (r#"{"data":{"id":1}}"#, "not an array"),
        (r#"{"data":null}"#, "nothing is found by field = data"),
        ("{\"data\":[1]}\n{\"data\":[2]}", "more than one"),
        ("", "no JSON"),
    ] {
        assert!(fate(&[("field", "data")], line).reason().contains(reason), "{line}");
        assert_eq!(fate(&[("field", "data"), ("onError", "keep")], line).body(), line);
    }
    assert!(fate(&[], "[[1],[2]").reason().contains("cut short"));
}

#[test]
fn nothing_is_allocated_per_event() {
    let mut guest = TestHost::new().configure::<Split>(&[("indexHeader", "n")]).unwrap();
    assert!(guest.allocations([r#"[{"a":[1]},"\n"]"#; 2000]) < 100);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    let refusal = |key, value| TestHost::new().refusal::<Split>(&[(key, value)]);
    assert_eq!(refusal("keepParents", "true"), "keepParents: no such setting\nhelp: did you mean keepParent?");
    assert!(refusal("field", "data[*]").starts_with("field: \"data[*]\" is not a path\nhelp: "));
}

#[test]
fn a_string_with_a_line_break_stays_json() {
    assert_eq!(bodies(&[], r#"["a\nb","c",null]"#), [r#""a\nb""#, "c", "null"]);
}

//! Tests the guest on the test host. The guest sets the header `h`.

use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestGuest, TestHost};

use crate::SetHeader;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn start(settings: &[(&str, &str)]) -> TestGuest {
    TestHost::new().configure::<SetHeader>(&[&[("header", "h")], settings].concat()).unwrap()
}

fn fate(settings: &[(&str, &str)], body: impl AsRef<[u8]>) -> Fate {
    start(settings).intercept_one(TestEvent::new(body).with_header("topic", "logs").with_header("body", "heavy"))
}

fn header(settings: &[(&str, &str)], body: impl AsRef<[u8]>) -> String {
    fate(settings, body).header("h").unwrap().to_owned()
}

#[test]
fn it_copies_a_field_and_changes_nothing_else() {
    let input = TestEvent::new(r#"INFO {"marker":{"name":"\u77f3 1"}}"#).with_header("other", "stays");
    let fate = start(&[("field", "marker.name")]).intercept_one(input.clone());
    assert_eq!(fate, Fate::Kept(vec![input.with_header("h", "石 1")]));

    assert_eq!(header(&[("column", "1"), ("delimiter", "tab")], "a\tb\r\n"), "b");
    assert_eq!(header(&[("regex", "^.")], "\u{feff}石嘴山"), "石");
    assert_eq!(header(&[("fromHeader", "topic")], ""), "logs");
    assert_eq!(header(&[("column", "0")], b"a\xff\xfeb"), "a\u{fffd}\u{fffd}b");
}

#[test]
fn of_several_fields_the_first_with_a_value_counts() {
    assert_eq!(header(&[("field", "a, b, c, d, e")], r#"{"e":5,"d":4.0,"c":"","b":null}"#), "4.0");
    assert_eq!(header(&[("column", "7, 0, 2")], ",b,c"), "c");
    assert_eq!(header(&[("fromHeader", "table, topic")], ""), "logs");
}

#[test]
fn a_template_joins_every_kind_of_reference() {
    let template = "%{topic}/%{header:body}/%{column:0}/%{regex:1}%{regex:unit}/%{ Field: x, a[1] }/100%/%%{no}";
    let settings = [("template", template), ("regex", r"(\d+) (?<unit>ms)"), ("delimiter", "|")];
    assert_eq!(header(&settings, r#""a|b"|12 ms|{"x":null,"a":[0,"one"]}"#), "logs/heavy/a|b/12ms/one/100%/%{no}");
    assert_eq!(header(&[("template", "<%{body}>")], "line\n"), "<line>");
    assert_eq!(header(&[("template", "fixed")], "{"), "fixed");
}

#[test]
fn the_first_rule_by_number_whose_tests_all_pass_gives_the_value() {
    let rules = [
        ("rule.10.contains", "start"),
        ("rule.10.value", "ten"),
        ("rule.2.contains", "start"),
        ("rule.2.matches", "^re"),
        ("rule.2.value", "two"),
        ("rule.3.equals", "stop, halt"),
        ("rule.3.value", "three"),
        ("default", "other"),
    ];
    assert_eq!(
        ["restart", "a start", "halt", "read", ""].map(|line| header(&rules, line)),
        ["two", "ten", "three", "other", "other"]
    );
    let of_field = [&rules[..], &[("field", "a")]].concat();
    assert_eq!(header(&of_field, r#"{"a":"stop","b":"restart"}"#), "three");
    assert_eq!(fate(&rules[..7], "read").reason(), "no rule holds, and there is no default");
}

#[test]
fn an_absent_value_gets_the_default_or_is_rejected() {
    assert_eq!(header(&[("field", "a"), ("default", "none")], r#"{"a":""}"#), "none");
    assert_eq!(fate(&[("field", "a")], "{}").reason(), "nothing is found by field = a");
    assert_eq!(fate(&[("template", "%{topic}-%{partition}")], "").reason(), "nothing is found by %{partition}");
    assert_eq!(fate(&[("template", "x%{field:a}")], r#"{"a":null}"#).reason(), "nothing is found by %{field:a}");
    assert_eq!(fate(&[("field", "a"), ("onError", "drop")], "{}"), Fate::Dropped);
    assert_eq!(fate(&[("field", "a"), ("onError", "keep")], "{}").header("h"), None);
}

#[test]
fn an_unreadable_event_gets_the_default_only_under_keep() {
    let (settings, cut) = ([("field", "a"), ("default", "none"), ("onError", "keep")], r#"{"a":"x""#);
    assert!(fate(&settings[..2], cut).reason().contains("cut short"));
    assert_eq!(header(&settings, cut), "none");
}

#[test]
fn an_existing_header_is_replaced_unless_it_is_preserved() {
    let (settings, event) = ([("field", "a"), ("preserveExisting", "true")], TestEvent::new(r#"{"a":"new"}"#));
    assert_eq!(start(&settings[..1]).intercept_one(event.clone().with_header("h", "old")).header("h"), Some("new"));
    let fates = start(&settings).intercept([event.clone().with_header("h", "old"), event]);
    assert_eq!([fates[0].header("h"), fates[1].header("h")], [Some("old"), Some("new")]);
}

#[test]
fn nothing_is_allocated_per_event() {
    let mut guest = start(&[("template", "%{field:a}%{column:0}%{regex:0}"), ("regex", "a"), ("default", "none")]);
    assert!(guest.allocations([&b"{\"a\":\"\\n\xff\"}"[..], b"{}"].repeat(1000)) < 100);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    assert!(TestHost::new().refusal::<SetHeader>(&[("field", "a")]).starts_with("header: it is required"));
    for (settings, key, fix) in [
        (&[][..], "header", "set field"),
        (&[("defualt", "a")], "defualt", "did you mean default?"),
        (&[("rules.1.value", "a")], "rules.1.value", "did you mean rule.<name>?"),
        (&[("rule.1.contians", "a")], "rule.1.contians", "equals, contains"),
        (&[("rule.a.value", "a")], "rule.a.value", "a number"),
        (&[("rule.1.contains", "a")], "rule.1.value", "required"),
        (&[("rule.1.value", "a")], "rule.1.value", "set rule.1.equals"),
        (&[("template", "%{feild:a}")], "template", "%{field:a.b}"),
        (&[("template", "%{column:x}")], "template", "%{column:0}"),
        (&[("template", "%{}")], "template", "not a reference"),
        (&[("template", "%{topic")], "template", "never closed"),
        (&[("template", "%{regex:2}"), ("regex", "(a)")], "template", "has this group"),
        (&[("template", "a"), ("regex", "(a)")], "regex", "no effect"),
        (&[("template", "a"), ("field", "a")], "field", "template is set too"),
    ] {
        let error = TestHost::new().refusal::<SetHeader>(&[&[("header", "h")], settings].concat());
        assert!(error.starts_with(&format!("{key}: ")) && error.contains(fix), "{error}");
    }
}

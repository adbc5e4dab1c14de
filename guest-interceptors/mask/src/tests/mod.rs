//! Tests the guest on the test host.

mod json;
mod settings;
mod text;

use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestGuest, TestHost};

use crate::Mask;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const KEY: &str = "0123456789abcdef";
/// From `printf 138 | openssl dgst -sha256 -hmac 0123456789abcdef`.
const HASH_OF_138: &str = "9fce3b164cdb753b2bd521b2469cbb25c3cddba74596c2c4783d43c3d07ed96e";

fn start(settings: &[(&str, &str)]) -> TestGuest {
    let host = TestHost::new();
    host.grant("key", KEY);
    host.configure::<Mask>(settings).unwrap()
}

fn fate(settings: &[(&str, &str)], event: impl Into<TestEvent>) -> Fate {
    start(settings).intercept_one(event)
}

fn masked(settings: &[(&str, &str)], line: &str) -> String {
    fate(settings, line).body().to_owned()
}

#[test]
fn a_value_has_one_hash_however_it_is_written() {
    for (key, location, line, expected) in [
        ("field", "a", r#"{"a":138}"#, r##"{"a":"#"}"##),
        ("field", "a", r#"{"a":"1\u00338"}"#, r##"{"a":"#"}"##),
        ("column", "1", "x,\"138\"\r\n", "x,#\r\n"),
        ("regex", r"\d+", "tel 138.", "tel #."),
    ] {
        assert_eq!(masked(&[(key, location), ("method", "hash")], line), expected.replace('#', HASH_OF_138));
    }
    assert_eq!(masked(&[("column", "0"), ("method", "HASH"), ("hashLength", "17")], "138"), HASH_OF_138[..17]);
}

#[test]
fn a_key_file_means_the_same_however_it_was_saved() {
    let host = TestHost::new();
    host.grant("key", format!("\u{feff}{KEY} \r\n\r\n"));
    let mut guest = host.configure::<Mask>(&[("column", "0"), ("method", "hash")]).unwrap();
    assert_eq!(guest.intercept_one("138").body(), HASH_OF_138);
}

#[test]
fn nothing_is_allocated_per_event() {
    let line = r#"{"a":[{"b":"\n"}],"m":"{\"b\":1}"}"#;
    for location in [("field", "a.b, m.b"), ("column", "1"), ("regex", "(?<x>b)")] {
        assert!(start(&[location, ("method", "hash")]).allocations([line; 1000]) < 100, "{location:?}");
    }
}

#[test]
fn a_row_whose_columns_depend_on_the_dialect_is_rejected() {
    for row in [r#"1, "Smith, J", 138, x"#, r#"1,"S \"J\", J",138,x"#, r"1,Smith\, J,138,x"] {
        assert!(fate(&[("column", "2")], row).reason().contains("where a column ends"), "{row}");
    }
    assert_eq!(masked(&[("column", "2")], r#"1,{"a":1},138,5" disk,x"#), r#"1,{"a":1},***,5" disk,x"#);
}

#[test]
fn every_item_of_an_array_must_have_the_field_and_no_loose_record_may_come_before() {
    for line in [r#"{"o":[{"c":1},{"C":2}]}"#, r#"{"o":[null,{"cc":2}]}"#, r#"{'o':{'c':1}} {"o":{"c":2}}"#] {
        assert!(matches!(fate(&[("field", "o.c")], line), Fate::Rejected(_)), "{line}");
    }
    assert_eq!(masked(&[("field", "o.c")], r#"{"o":[null,{"c":1}]}"#), r#"{"o":[null,{"c":"***"}]}"#);
}

#[test]
fn paths_and_delimiters_in_another_tools_spelling_are_refused_or_understood() {
    for path in ["phone email", "orders.*.card"] {
        assert!(TestHost::new().configure::<Mask>(&[("field", path)]).is_err(), "{path}");
    }
    for delimiter in [r"\|", "001", "comma"] {
        assert!(
            TestHost::new().configure::<Mask>(&[("column", "1"), ("delimiter", delimiter)]).is_err(),
            "{delimiter}"
        );
    }
    for delimiter in [r"\001", r"\x01", r"\u0001"] {
        assert_eq!(masked(&[("column", "1"), ("delimiter", delimiter)], "a\x01b"), "a\x01***");
    }
}

//! Tests the guests that only edit headers.

use std::collections::BTreeSet;

use super::*;

#[test]
fn with_no_keys_each_stamp_has_flumes_header_and_its_view_of_an_existing_one() {
    let old = [("host", ""), ("id", ""), ("key", "old"), ("timestamp", "")];
    for (kind, expected) in [
        ("timestamp", "host= id= key=old timestamp=1735689600000"),
        ("host", "host=192.0.2.1 id= key=old timestamp="),
        ("static", "host= id= key=old timestamp="),
        ("uuid", "host= id= key=old timestamp="),
    ] {
        assert_eq!(headers(&fate(kind, &[], with_headers(&old))), expected);
    }
    assert_eq!(headers(&fate("static", &[], "")), "key=value");
}

#[test]
fn anything_but_true_is_false() {
    assert_eq!(headers(&fate("host", &[("useIP", "yes"), ("hostHeader", "h")], "")), "h=weir.example");
    assert_eq!(headers(&fate("host", &[("preserveExisting", "TRUE")], with_headers(&[("host", "a")]))), "host=a");
}

#[test]
fn no_id_repeats_within_an_instance_or_across_them() {
    let host = TestHost::new();
    let mut ids = BTreeSet::new();
    for _ in 0..4 {
        for fate in start(&host, "uuid", &[("prefix", "web-")]).unwrap().intercept([""; 1000]) {
            let id = uuid::Uuid::try_parse(fate.header("id").unwrap().strip_prefix("web-").unwrap()).unwrap();
            assert_eq!((id.get_version_num(), id.get_variant()), (4, uuid::Variant::RFC4122));
            assert!(ids.insert(id));
        }
    }
}

#[test]
fn remove_header_removes_what_any_key_selects() {
    let left = |settings| headers(&fate("remove_header", settings, with_headers(&[("a", ""), ("ab", ""), ("b", "")])));
    assert_eq!(left(&[]), "a= ab= b=");
    assert_eq!(left(&[("matching", "a")]), "ab= b=");
    assert_eq!(left(&[("matching", "a|ab")]), "b=");
    assert_eq!(left(&[("fromList", "a , b")]), "ab=");
    assert_eq!(left(&[("fromList", "x;b"), ("fromListSeparator", ";"), ("withName", "ab")]), "a=");
}

fn extractor(regex: &str) -> [(&str, &str); 6] {
    [
        ("regex", regex),
        ("serializers", "s1 s2  s3"),
        ("serializers.s1.name", "Num1"),
        ("serializers.s2.name", "Num2"),
        ("serializers.s2.type", "default"),
        ("serializers.s3.name", "Num3"),
    ]
}

#[test]
fn each_group_goes_to_its_serializer_and_what_is_surplus_is_ignored() {
    let extracted = |regex| headers(&fate("regex_extractor", &extractor(regex), "1:2:3.4foobar5"));
    assert_eq!(extracted(r"(\d):(\d):(\d)"), "Num1=1 Num2=2 Num3=3");
    assert_eq!(extracted(r"(\d):(\d):(\d)\.(\d)"), "Num1=1 Num2=2 Num3=3");
    assert_eq!(extracted(r"(?<=bar)(\d)"), "Num1=5");
    assert_eq!(extracted("(x)"), "");
}

#[test]
fn a_group_that_took_no_part_leaves_no_header() {
    let event = with_headers(&[("Num1", "old"), ("Num3", "old")]);
    assert_eq!(headers(&fate("regex_extractor", &extractor("(x)?(b)"), event)), "Num2=b Num3=old");
}

//! Tests the millis serializer of `regex_extractor`.

use super::*;

fn settings<'a>(regex: &'a str, pattern: &'a str) -> [(&'a str, &'a str); 5] {
    [
        ("regex", regex),
        ("serializers", "s1"),
        ("serializers.s1.name", "timestamp"),
        ("serializers.s1.type", MILLIS),
        ("serializers.s1.pattern", pattern),
    ]
}

fn read_in(zone: &str, pattern: &str, text: &str) -> Fate {
    let host = TestHost::new();
    host.set_time_zone(zone);
    start(&host, "regex_extractor", &settings("(.*)", pattern)).unwrap().intercept_one(text)
}

#[test]
fn times_are_read_as_joda_reads_them() {
    for (pattern, text, expected) in [
        ("dd/MMM/yyyy:HH:mm:ss Z", "10/Oct/2000:13:55:36 -0700", "971211336000"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2012-10-17T14:34:44.3+02:00", "1350477284300"),
        ("YYYY-MM-dd", "2014-12-29", "1419811200000"),
        ("MMM d HH:mm:ss", "Feb 5 17:32:18", "949771938000"),
        ("yyyy-MM-dd HH:mm:ss", "2012-1-7 4:3:4", "1325908984000"),
        ("hh:mm a", "12:01 AM", "60000"),
        ("yyMMdd", "440101", "2335219200000"),
        ("yyMMdd", "450101", "-788918400000"),
    ] {
        assert_eq!(read_in("UTC", pattern, text).header("timestamp"), Some(expected), "{text}");
    }
    let minutes = settings(r"^(\d{4}-\d\d-\d\d\s\d\d:\d\d)", "yyyy-MM-dd HH:mm");
    assert_eq!(headers(&fate("regex_extractor", &minutes, "2012-10-17 14:34:44,338")), "timestamp=1350484440000");
}

#[test]
fn a_time_that_occurs_twice_is_the_first_and_one_that_is_skipped_is_rejected() {
    let in_berlin = |text| read_in("Europe/Berlin", "yyyy-MM-dd HH:mm", text);
    assert_eq!(in_berlin("2024-10-27 02:30").header("timestamp"), Some("1729989000000"));
    assert_rejected(in_berlin("2024-03-31 02:30"), "was skipped when the clocks changed");
}

#[test]
fn a_bad_time_costs_only_its_own_event() {
    let mut guest = start(&TestHost::new(), "regex_extractor", &settings("(.+)?", "yyyy-MM-dd HH:mm:ss")).unwrap();
    let fates = guest.intercept(["2012-13-17 14:34:44", "1970-01-01 00:00:01", "soon", ""]);
    assert_rejected(fates[0].clone(), "\"2012-13-17 14:34:44\" is not on the calendar");
    assert_eq!(fates[1].header("timestamp"), Some("1000"));
    assert_rejected(fates[2].clone(), "does not follow serializers.s1.pattern = yyyy-MM-dd HH:mm:ss");
    assert_rejected(fates[3].clone(), "took no part");
}

#[test]
fn a_letter_that_joda_lacks_is_refused_with_the_one_to_use() {
    let said = refusal("regex_extractor", &settings("(.*)", "HH:mmXXX"));
    assert!(said.starts_with("serializers.s1.pattern: XXX is not") && said.contains("help: write Z"), "{said}");
}

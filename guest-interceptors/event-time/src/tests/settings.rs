//! Tests the guest's settings, in the forms in which people write them.

use super::*;

#[test]
fn values_are_read_in_any_letter_case() {
    let settings =
        [("format", "Epoch-MS"), ("onError", "DROP"), ("maxPast", "OFF"), ("maxFuture", "2H"), ("dropEmpty", "True")];
    assert_eq!(day(&settings, PAYLOAD), DAY);
    assert_eq!(fate(&settings, line_at(TestHost::START + 3 * 3_600_000)), Fate::Dropped);
    assert_eq!(day(&[("format", "ISO8601")], line_at("\"20200721\"")), DAY);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    for (key, value, fix) in [
        ("timezone", "UTC", "did you mean timeZone?"),
        ("feild", "ts", "did you mean field?"),
        ("timeZone", "Europe/Berlim", "such as Asia/Shanghai"),
        ("field", "a[b", "such as a.b"),
        ("regex", "(?<=x)y", "look-around"),
        ("regex", "", "give it a value"),
        ("delimiter", ",", "set column"),
        ("maxDepth", "0", "1 or more"),
        ("format", "epoch", "epoch-ms"),
        ("format", "ms", "epoch-ms"),
        ("format", "", "epoch-ms"),
        ("format", "yyyy-mm-dd", "MM for the month"),
        ("headerFormat", "YYYY-MM-DD", "dd for the day"),
        ("headerFormat", "%Y-%m-%d", "Java pattern"),
        ("headerFormat", "dt=yyyy", "single quotes"),
        ("headerFormat", "'dt=yyyy", "for a quote"),
        ("headerFormat", "", "Java pattern"),
        ("header", "timestamp", "name the header"),
        ("maxPast", "30", "30d"),
        ("maxFuture", "-1d", "30d"),
        ("onError", "ignore", "fallback, drop, reject, now"),
        ("dropEmpty", "1", "true, false"),
    ] {
        let error = TestHost::new().configure::<EventTime>(&[(key, value)]).unwrap_err().to_string();
        let (problem, help) = error.split_once("\nhelp: ").unwrap();
        assert!(problem.starts_with(&format!("{key}: ")) && help.contains(fix), "{error}");
    }
}

#[test]
fn two_places_for_the_time_are_refused() {
    let error = TestHost::new().configure::<EventTime>(&[("column", "1"), ("field", "ts")]).unwrap_err();
    assert!(error.to_string().starts_with("column: field is set too\n"), "{error}");
}

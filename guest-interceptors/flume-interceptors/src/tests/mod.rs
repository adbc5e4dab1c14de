//! Tests the guests on the test host, and compares them with Flume's own classes.

mod beside_flume;
mod bodies;
mod generate;
mod headers;
mod times;

use std::collections::BTreeMap;

use weir_sdk::testing::{Fate, TestEvent, TestGuest, TestHost};

use crate::Flume;

const MILLIS: &str = "org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer";

type Settings<'a> = &'a [(&'a str, &'a str)];

fn start(host: &TestHost, kind: &str, settings: Settings) -> Result<TestGuest, String> {
    host.configure::<Flume>(&[&[("type", kind)], settings].concat()).map_err(|error| error.to_string())
}

fn fate(kind: &str, settings: Settings, event: impl Into<TestEvent>) -> Fate {
    start(&TestHost::new(), kind, settings).unwrap().intercept_one(event)
}

fn refusal(kind: &str, settings: Settings) -> String {
    start(&TestHost::new(), kind, settings).unwrap_err()
}

fn with_headers(headers: Settings) -> TestEvent {
    headers.iter().fold(TestEvent::new("body"), |event, (name, value)| event.with_header(name, value))
}

/// Returns the event's headers in the form `a=1 b=2`.
fn headers(fate: &Fate) -> String {
    let headers: &BTreeMap<_, _> = &fate.event().headers;
    headers.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_rejected(fate: Fate, expected: &str) {
    assert!(matches!(&fate, Fate::Rejected(reason) if reason.contains(expected)), "{fate:?}");
}

#[test]
fn a_missing_or_wrong_setting_is_reported_under_its_key() {
    let extractor =
        [("regex", "(a)"), ("serializers", "s1"), ("serializers.s1.name", "n"), ("serializers.s1.type", MILLIS)];
    for (kind, settings, expected) in [
        ("", &[][..], "type: this module holds all"),
        ("search_replace", &[], "searchPattern: this setting is required"),
        ("search_replace", &[("searchPattern", "a"), ("charset", "UTF-16")], "charset: bodies cannot be edited"),
        (
            "search_replace",
            &[("searchPattern", "a"), ("replaceString", "中"), ("charset", "latin1")],
            "replaceString: ",
        ),
        ("regex_filter", &[("maxBacktracks", "many")], "maxBacktracks: \"many\""),
        ("remove_header", &[("matching", "*")], "matching: a * has nothing to repeat, at character 1 of *"),
        ("regex_extractor", &extractor[..1], "serializers: this setting is required"),
        ("regex_extractor", &extractor[..2], "serializers.s1.name: this setting is required"),
        ("regex_extractor", &extractor, "serializers.s1.pattern: this setting is required"),
        ("regex_extractor", &[&extractor[..3], &[("serializers.s1.type", "a.B")]].concat(), "serializers.s1.type: "),
    ] {
        let said = refusal(kind, settings);
        assert!(said.starts_with(expected) && said.contains("\nhelp: "), "{said}");
    }
}

//! Runs the real built-in guests, and checks that what the host knows of them has not drifted from what they do.

use std::collections::{BTreeMap, BTreeSet};

use super::event_time::built_in;
use super::*;
use crate::sandbox::{BuiltIn, EVENT_TIME, EventTime};

/// 2020-07-20 at 20:00 in UTC, which is already 2020-07-21 in the zone of the tests' sandbox.
const DATED: &str = r#"{"app_active":{"time":1595275200000},"items":[1]}"#;

/// For each guest, the least keys with which it passes `DATED` on, and then the keys that name its headers.
const KEYS: [(&str, &str, &str); 16] = [
    ("event-time", "", "header = named"),
    ("filter", "contains = time", ""),
    ("set-header", "header = first\nfield = app_active.time", ""),
    ("reshape", "template = %{body}!", ""),
    ("mask", "field = app_active.time", ""),
    ("dedupe", "", ""),
    ("split", "field = items", "indexHeader = named"),
    ("parse", "format = regex\nregex = (?<name>time)", ""),
    ("timestamp", "", "headerName = named"),
    ("host", "", "hostHeader = named"),
    ("static", "", "key = named"),
    ("uuid", "", "headerName = named"),
    ("remove_header", "withName = absent", ""),
    ("search_replace", "searchPattern = time", ""),
    ("regex_filter", "", ""),
    ("regex_extractor", "regex = (time)\nserializers = s\nserializers.s.name = first", ""),
];

#[test]
fn each_built_in_guest_sets_the_headers_that_the_host_expects() {
    let (sandbox, mut compiled) = (sandbox(), Vec::new());
    sandbox.make_deterministic(chrono::Utc::now());
    for BuiltIn { name, .. } in BuiltIn::ALL {
        let (_, least, naming) = KEYS.iter().find(|(guest, ..)| guest == name).expect(name);
        for keys in [format!("type = {name}\n{least}"), format!("type = {name}\n{least}\n{naming}")] {
            let chain = built_in(&sandbox, keys.replace("\n\n", "\n").trim());
            let set = BTreeSet::from_iter(pass(&chain, batch(&[DATED])).batches[0].event(0).headers.into_keys());
            let expected = chain.headers().expect(name).into_iter().filter(|header| !header.is_empty());
            assert_eq!(set, expected.collect(), "{keys}");
            compiled.push(chain);
        }
    }
}

#[test]
fn event_time_has_the_defaults_and_the_counters_that_the_host_expects() {
    let sandbox = sandbox();
    let plain = built_in(&sandbox, "type = event-time");
    let EventTime { header, pattern, zone, on_error, fallback, .. } = plain.event_time().unwrap();
    let keys = format!("header = {header}\nheaderFormat = {pattern}\ntimeZone = {zone}\nonError = {on_error}");
    let spelled_out = built_in(&sandbox, &format!("type = event-time\n{keys}\nfallback = {fallback}"));
    let outputs = |chain| events(&pass(chain, batch(&[DATED, "dirty"])));
    assert_eq!(outputs(&plain).len(), 2);
    assert_eq!(outputs(&plain), outputs(&spelled_out));

    let strict = built_in(&sandbox, "type = event-time\nmaxDepth = 3\nmaxPast = 1d");
    let next_week = (chrono::Utc::now() + chrono::TimeDelta::weeks(1)).timestamp_millis().to_string();
    let times = ["null", "\"soon\"", "7", "1595275200000", &next_week, "[[[[1]]]]", "1,"];
    let mut lines = Vec::from(times.map(|time| format!(r#"{{"app_active":{{"time":{time}}}}}"#)));
    lines[6].pop();
    lines.push("dirty".to_owned());
    pass(&strict, batch(&lines));
    let expected = EventTime::BAD_TIME_COUNTERS.map(|name| (format!("r1.i1.{name}"), 1));
    assert_eq!(BTreeMap::from_iter(strict.counters()), BTreeMap::from(expected));
    assert_eq!(strict.fallbacks(), 8);
}

#[test]
fn event_time_is_known_by_its_module_and_stays_known_when_another_build_is_swapped_in() {
    let (sandbox, folder) = (sandbox(), tempfile::tempdir().unwrap());
    let (copy, other) = (folder.path().join("copy.wasm"), folder.path().join("event-time.wasm"));
    std::fs::write(&copy, BuiltIn::named(EVENT_TIME).unwrap().module).unwrap();
    std::fs::write(&other, TestGuest::packed("").component()).unwrap();
    let [named, copied, unrelated] = [EVENT_TIME, copy.to_str().unwrap(), other.to_str().unwrap()]
        .map(|module| built_in(&sandbox, &format!("type = {module}\nheader = day")));
    assert_eq!(named.event_time().unwrap().header, "day");
    assert_eq!((copied.event_time(), copied.headers()), (named.event_time(), named.headers()));
    assert_eq!((unrelated.event_time(), unrelated.headers()), (None, None));
    pass(&copied, batch(&["dirty"]));
    assert_eq!(copied.fallbacks(), 1);

    let before = named.event_time();
    for chain in [named, copied] {
        assert!(chain.swap("r1.i1", other.to_str().unwrap(), None).unwrap().live);
        assert_eq!((chain.event_time(), chain.headers()), (before.clone(), None));
    }
}

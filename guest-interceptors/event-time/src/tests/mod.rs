//! Tests the guest on the test host, whose clock stands at 2025-01-01T00:00:00Z.

mod failures;
mod locations;
mod settings;
mod times;

use weir_sdk::testing::{Fate, TestEvent, TestGuest, TestHost};

use crate::EventTime;

const PREFIX: &str = "2020-08-20 11:56:02.557 [main] INFO com.AppStart - ";
const PAYLOAD: &str = concat!(
    r#"{"app_active":{"name":"app_active","json":{"entry":"1","action":"1","error_code":"0"},"time":1595312507640},"#,
    r#""attr":{"area":"石嘴山","uid":"2F10092A99995","app_v":"1.1.4","brand":"Huawei-0"}}"#
);
/// The day of [`PAYLOAD`].
const DAY: &str = "2020-07-21";

fn start(settings: &[(&str, &str)]) -> (TestHost, TestGuest) {
    let host = TestHost::new();
    let guest = host.configure::<EventTime>(settings).unwrap();
    (host, guest)
}

fn fate(settings: &[(&str, &str)], event: impl Into<TestEvent>) -> Fate {
    start(settings).1.intercept_one(event)
}

fn day(settings: &[(&str, &str)], event: impl Into<TestEvent>) -> String {
    fate(settings, event).header("eventDate").unwrap().to_owned()
}

/// Returns a line that has the JSON value `time` at the default path.
fn line_at(time: impl std::fmt::Display) -> String {
    format!(r#"{PREFIX}{{"app_active":{{"time":{time}}}}}"#)
}

#[test]
fn with_no_keys_it_does_the_reference_job() {
    let line = format!("{PREFIX}{PAYLOAD}");
    let (_, mut guest) = start(&[]);
    let input = TestEvent::new(&line).with_header("file", "start.log");
    let expected = input.clone().with_header("eventDate", DAY).with_header("timestamp", "1595312507640");
    assert_eq!(guest.intercept_one(input), Fate::Kept(vec![expected]));
    assert!(guest.is_stateless());
}

#[test]
fn calls_to_the_host_do_not_grow_with_the_events() {
    let (host, mut guest) = start(&[("timeZone", "Europe/Berlin")]);
    let month = || (0..3000).map(|event| line_at(1_710_000_000 + event % 30 * 86_400 + event));
    guest.intercept(month());
    assert!(host.calls() < 60, "{}", host.calls());

    let before = host.calls();
    guest.intercept(month());
    assert_eq!(host.calls() - before, 1);
}

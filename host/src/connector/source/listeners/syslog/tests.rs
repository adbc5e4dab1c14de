use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, SecondsFormat, Utc};
use proptest::collection::vec;
use proptest::prelude::*;
use weir_core::config::{Section, Value, Zone};

use super::custom::Custom;
use super::date_format::DateFormat;
use super::frames::Frame;
use super::parser::{Dialect, Keep, Parser};
use super::time::Clock;
use crate::connector::source::charset::Charset;

const NOW: &str = "2021-01-10T12:00:00Z";
const CUSTOM: &str = "format.regex = <([0-9]+)>()\\\\[(.*?)\\\\] ([^ ]+) (.*)\n\
    format.search = (..)h\nformat.replace = $1:\nformat.dateFormat = dd/MM/yyyy HH:mm";

type Event = (Vec<u8>, BTreeMap<String, String>);

fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

fn millis(text: &str) -> String {
    time(text).timestamp_millis().to_string()
}

/// A single-port parser in Berlin's zone, and a multiport parser.
fn parsers(keep: &str) -> [Parser; 2] {
    let custom = Some(Box::new(Custom::read(&mut Section::of_text("r1", CUSTOM)).unwrap()));
    let single = Dialect::SinglePort { zone: Zone::named("Europe/Berlin").unwrap(), custom };
    [single, Dialect::Multiport { charset: Charset::UTF_8 }]
        .map(|dialect| Parser { dialect, keep: Keep::parse(keep).unwrap() })
}

fn parse(parser: &Parser, line: impl AsRef<[u8]>) -> Option<Event> {
    let mut event = None;
    parser.parse((line.as_ref(), Frame::Whole), time(NOW), &[], &mut Vec::new(), |body, headers| {
        event = Some((body.to_vec(), headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()));
    });
    event
}

fn timestamps(stamp: &str) -> [Option<String>; 2] {
    parsers("none").map(|parser| parse(&parser, format!("<13>{stamp} host text")).unwrap().1.remove("timestamp"))
}

#[test]
fn a_time_without_a_year_is_at_most_a_month_ahead() {
    for (stamp, in_berlin, in_utc) in [
        ("Jan  9 10:00:00", "2021-01-09T09:00:00Z", "2021-01-09T10:00:00Z"),
        ("Feb 9 10:00:00", "2021-02-09T09:00:00Z", "2021-02-09T10:00:00Z"),
        ("Feb 11 10:00:00", "2020-02-11T09:00:00Z", "2020-02-11T10:00:00Z"),
        ("Feb 29 10:00:00", "2020-02-29T09:00:00Z", "2020-02-29T10:00:00Z"),
        ("Mar 29 02:30:00", "2020-03-29T01:30:00Z", "2020-03-29T02:30:00Z"),
        ("Dec 31 23:59:60", "2020-12-31T22:59:59Z", "2020-12-31T23:59:59Z"),
    ] {
        assert_eq!(timestamps(stamp), [Some(millis(in_berlin)), Some(millis(in_utc))], "{stamp}");
    }
    assert_eq!(timestamps("Apr 31 10:00:00"), [None, None]);
}

#[test]
fn a_fraction_is_of_a_second_and_keeps_its_offset() {
    let expected = Some(millis("2003-08-24T12:14:15.500Z"));
    assert_eq!(timestamps("1 2003-08-24T05:14:15.5-07:00"), [expected.clone(), expected]);
}

#[test]
fn line_ends_and_marks_from_windows_change_nothing() {
    for parser in parsers("none") {
        let line = "<13>Jan  9 10:00:00 host text";
        assert_eq!(parse(&parser, format!("\u{feff}{line}\r")), parse(&parser, line));
        assert_eq!(parse(&parser, "\r"), None);
    }
}

#[test]
fn a_kept_field_that_is_nil_stays_a_dash() {
    for parser in parsers("Hostname, timestamp") {
        assert_eq!(parse(&parser, "<13>1 - - text").unwrap().0, b"- - text");
    }
}

#[test]
fn a_custom_layout_comes_first() {
    let (body, headers) = parse(&parsers("none")[0], "<13>[05/07/2020 14h30] web1 text").unwrap();
    assert_eq!((&*body, &*headers["host"]), (&b"text"[..], "web1"));
    assert_eq!(headers["timestamp"], millis("2020-07-05T12:30:00Z"));
}

#[test]
fn javas_date_patterns_are_read() {
    for (pattern, text, expected) in [
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2020-07-05T14:30:01.25+02:00", "2020-07-05T12:30:01.250Z"),
        ("dd/MMM/yyyy:HH:mm:ss Z", "05/Jul/2020:14:30:01 -0100", "2020-07-05T15:30:01Z"),
        ("EEE MMM d h:mm a z", "Sun Jul  5 2:30 PM UTC", "2020-07-05T14:30:00Z"),
        ("yyMMddHHmmss,SSS", "200705143001,007 and more", "2020-07-05T14:30:01.007Z"),
    ] {
        let read = DateFormat::parse(pattern).unwrap().read(text, Clock { zone: Zone::UTC, now: time(NOW) });
        assert_eq!(read, Some(time(expected).timestamp_millis()), "{pattern}");
    }
    assert!(["yyyy-ww", "yyyy'T"].iter().all(|pattern| DateFormat::parse(pattern).is_err()));
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn a_well_formed_message_gives_back_its_fields(
        priority in 0u32..192,
        instant in 0i64..4_000_000_000_000,
        quarters in -48i32..57,
        host in "[a-z0-9][a-z0-9.-]{0,20}",
        body in "[^\n\r]{0,40}[^\n\r\\x00]",
    ) {
        let offset = FixedOffset::east_opt(quarters * 900).unwrap();
        let stamp = DateTime::from_timestamp_millis(instant).unwrap().with_timezone(&offset);
        let line = format!("<{priority}>1 {} {host} {body}", stamp.to_rfc3339_opts(SecondsFormat::AutoSi, true));
        for parser in parsers("none") {
            let [facility, severity] = [priority / 8, priority % 8].map(|number| number.to_string());
            let values = [facility, severity, priority.to_string(), "1".into(), instant.to_string(), host.clone()];
            let headers = parser.header_names().map(str::to_owned).into_iter().zip(values).collect();
            prop_assert_eq!(parse(&parser, &line), Some((body.clone().into_bytes(), headers)));
        }
    }

    #[test]
    fn a_damaged_message_makes_an_event_that_ends_as_it_does(
        sample in prop::sample::select(&[
            "<34>Oct 11 22:14:15 host su: text",
            "<165>1 2003-08-24T05:14:15.000003-07:00 192.0.2.1 text",
            "<0>1 - - text",
            "<13>[05/07/2020 14h30] web1 text",
        ][..]),
        edits in vec((any::<prop::sample::Index>(), prop_oneof![b'0'..=b'9', Just(b' '), 14u8..]), 0..4),
        end in any::<prop::sample::Index>(),
    ) {
        let mut line = sample.as_bytes().to_vec();
        for (place, byte) in edits {
            *place.get_mut(&mut line) = byte;
        }
        for parser in parsers("none") {
            for line in [&line[..], &line[..=end.index(line.len())]] {
                let (body, _) = parse(&parser, line).unwrap();
                prop_assert!(!body.is_empty() && line.ends_with(&body));
            }
        }
    }
}

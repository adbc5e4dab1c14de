//! Expected texts are what Flume 1.11 gives, except where a comment says otherwise.

use weir_core::config::Zone;

use super::*;
use crate::table::layout::clock::{Clock, Rounding};

/// 2012-06-23 13:46:33.234 UTC
const AFTERNOON: i64 = 1_340_459_193_234;
/// 2014-05-03 00:05:09.007 UTC
const NIGHT: i64 = 1_399_075_509_007;

fn at(millis: i64, zone: &str, rounding: Option<Rounding>, text: &str) -> String {
    let clock = Clock { zone: Zone::named(zone).unwrap(), rounding };
    Template::parse(text).unwrap().expand(&[], clock.moment(millis))
}

fn with_header(text: &str, value: &str) -> String {
    Template::parse(text).unwrap().expand(&[value.as_bytes(); 2], None)
}

#[test]
fn time_escapes_expand() {
    for (millis, zone, text, expected) in [
        (AFTERNOON, "UTC", "%Y-%m-%d/%H%M%S", "2012-06-23/134633"),
        (AFTERNOON, "UTC", "%a %A %b %B %D %j %y", "Sat Saturday Jun June 06/23/12 175 12"),
        (AFTERNOON, "UTC", "%I %l %p %z %s %t", "01 1 PM +0000 1340459193 1340459193234"),
        (NIGHT, "UTC", "%n-%e %k %l %I %p", "5-3 0 12 12 AM"),
        (NIGHT, "UTC", "%c", "Sat May 3 00:05:09 2014"),
        (1_340_459_193, "UTC", "%Y-%m-%d", "1970-01-16"),
        (-1, "UTC", "%Y-%m-%d %s", "1969-12-31 0"),
        (NIGHT, "America/Los_Angeles", "%Y%m%d %H %z", "20140502 17 -0700"),
        (AFTERNOON, "GMT+8", "%H %z", "21 +0800"),
        (AFTERNOON, "PST", "%H %z", "06 -0700"),
    ] {
        assert_eq!(at(millis, zone, None, text), expected);
    }
}

#[test]
fn rounding_is_on_the_wall_clock() {
    let seconds = |count| Rounding { step: count, cycle: 60 };
    let minutes = |count: i64| Rounding { step: count * 60, cycle: 3600 };
    let hours = |count: i64| Rounding { step: count * 3600, cycle: 86_400 };
    let quarter_past_three = (15 * 3600 + 12 * 60 + 54) * 1000;
    for (millis, zone, rounding, text, expected) in [
        (AFTERNOON, "UTC", seconds(5), "%H%M%S %s", "134630 1340459190"),
        (AFTERNOON, "UTC", minutes(5), "%H%M%S %s %t", "134500 1340459100 1340459193234"),
        (AFTERNOON, "UTC", hours(12), "%c", "Sat Jun 23 12:00:00 2012"),
        (AFTERNOON, "UTC", minutes(7), "%H%M", "1342"),
        (AFTERNOON, "UTC", hours(5), "%H", "10"),
        (AFTERNOON, "Asia/Kolkata", hours(1), "%H%M %s", "1900 1340458200"),
        (quarter_past_three, "UTC", seconds(60), "%H:%M:%S", "15:12:00"),
        (quarter_past_three, "UTC", minutes(5), "%H:%M:%S", "15:10:00"),
        (quarter_past_three, "UTC", hours(2), "%H:%M:%S", "14:00:00"),
        (3 * 3_600_000 - 1000, "UTC", minutes(10), "%H:%M", "02:50"),
        // In the repeated hour Flume picks the later offset, an hour after the event.
        (1_636_263_300_000, "America/New_York", minutes(10), "%H%M %z %s", "0130 -0400 1636263000"),
        (1_636_272_000_000, "America/New_York", hours(12), "%d %H%M %z", "07 0000 -0400"),
        (1_615_707_000_000, "America/New_York", hours(2), "%H%M %z", "0300 -0400"),
    ] {
        assert_eq!(at(millis, zone, Some(rounding), text), expected);
    }
}

#[test]
fn what_is_no_escape_stays_or_vanishes_with_a_warning() {
    for (text, expected, warnings) in
        [("a%qb%Fc%5d", "abcd", 3), ("%%Y", "%Y", 0), ("50%-x%", "50%-x%", 0), ("%{a b}%{}", "%{a b}%{}", 0)]
    {
        let template = Template::parse(text).unwrap();
        assert_eq!((template.expand(&[], None).as_str(), template.warnings().len()), (expected, warnings));
        assert_eq!(template.time_step(), None);
    }
    assert!(Template::parse("%[abcdefg]").is_err());
    assert_eq!(with_header("%[LocalHost]", ""), machine::hostname());
}

/// Flume puts values in as they are.
#[test]
fn a_header_is_escaped_as_hive_would() {
    for (text, value, expected) in [
        ("x/%{host}/y", "", "x/y"),
        ("%{a.b-c_d}", "$1\\%Y", "$1%5C%25Y"),
        ("dt=%{day}/f", "../a:b 中_", "dt=..%2Fa%3Ab 中_/f"),
        ("app=%{app}/f=%{app}", "", "app=__HIVE_DEFAULT_PARTITION__/f="),
        ("app=%{app}/f", "a=", "app=a%3D/f"),
        ("%{day}/f", "..", "%2E./f"),
        ("%{day}/f", "_weir", "%5Fweir/f"),
        (".%{day}/f", ".", "%2E./f"),
        ("%{day}_log/_f", "", "%5Flog/_f"),
    ] {
        assert_eq!(with_header(text, value), expected);
    }
}

#[test]
fn no_value_adds_a_folder_or_hides_one() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let pieces = [".", "/", "_", "\0", "%", "a", "é"];
        let value: String = (0..random.usize(1..5)).filter_map(|_| random.choice(pieces)).collect();
        let path = with_header("%{a}/%{b}.x/f", &value);
        assert_eq!(path.split('/').filter(|name| !name.starts_with(['.', '_'])).count(), 3, "{path}");
        assert_eq!((path.matches('/').count(), path.contains('\0')), (2, false), "{path}");
    }
}

#[test]
fn the_fixed_part_ends_before_the_first_escape() {
    assert_eq!(split_fixed("/t/50%-x/dt=%{day}/f"), ("/t/50%-x/", "dt=%{day}/f"));
    assert_eq!(split_fixed("/t/f"), ("/t/", "f"));
    assert_eq!(split_fixed("%Y/f"), ("", "%Y/f"));
}

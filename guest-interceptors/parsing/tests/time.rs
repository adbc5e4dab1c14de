//! Tests the reading and writing of times, against values that were worked out independently of the code.

use weir_parse::time::{Pattern, Unit, Writer, read_epoch, read_iso};
use weir_sdk::Zone;

/// 2020-07-21T06:21:47.640Z, a Tuesday.
const INSTANT: i64 = 1_595_312_507_640;
const SECOND: i64 = INSTANT - 640;
const MINUTE: i64 = SECOND - 47_000;
const MIDNIGHT_IN_SHANGHAI: i64 = 1_595_260_800_000;

fn zone(name: &str) -> Zone {
    Zone::named(name).expect("a known zone")
}

fn pattern(text: &str) -> Pattern {
    Pattern::new(text).expect("a valid pattern")
}

#[test]
fn epoch_numbers_are_read_by_size_in_any_notation() {
    for text in [
        "1595312507.64",
        "1595312507640",
        "+1595312507640",
        "0001595312507640",
        "1595312507640999",
        "1595312507640999999",
        "1595312507.640999999999999999999",
        "1.59531250764E12",
        "0.00159531250764e12",
        "15953125076400e-1",
    ] {
        assert_eq!(read_epoch(text.as_bytes(), None), Some(INSTANT), "{text}");
    }
    for text in ["", "-", "1.", ".5", "1e", "1 2", "0x10", "15953125O7640", "159531250764:", "1595/12507640", "NaN"] {
        assert_eq!(read_epoch(text.as_bytes(), None), None, "{text}");
    }
}

#[test]
fn integers_of_every_length_scale_as_arithmetic_says() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let number = i128::from(random.i64(..) >> random.u32(..64));
        let units = [(Unit::Seconds, 1), (Unit::Millis, 1000), (Unit::Micros, 1_000_000), (Unit::Nanos, 1_000_000_000)];
        for (unit, per_second) in units {
            // Digits after the eighteenth matter only to times far outside any calendar.
            let expected = number * 1000 / per_second;
            let found = read_epoch(number.to_string().as_bytes(), Some(unit)).unwrap();
            if expected.abs() < 10_i128.pow(18) {
                assert_eq!(i128::from(found), expected, "{number} {unit:?}");
            } else {
                assert!(found.abs() >= 10_i64.pow(18), "{number} {unit:?}");
            }
        }
    }
}

#[test]
fn year_first_dates_are_read_in_their_common_spellings() {
    let mut shanghai = zone("Asia/Shanghai");
    for (text, expected) in [
        ("2020-07-21T06:21:47.640Z", INSTANT),
        ("2020-07-21t06:21:47.640999999z", INSTANT),
        ("2020-07-21 14:21:47,64", INSTANT),
        ("2020-07-21T14:21:47.640+08:00[Asia/Shanghai]", INSTANT),
        ("2020-07-20T23:21:47-0700", SECOND),
        ("2020-07-21 11:51:47 +05:30", SECOND),
        ("2020-07-21 08:21:47+02", SECOND),
        ("2020-07-21 06:21:47 UTC", SECOND),
        ("2020-07-21 07:21:47 GMT+1", SECOND),
        ("2020-07-21 14:21:47 CST", SECOND),
        ("2020-07-21 01:21:47.64 -0500 CDT m=+0.001", INSTANT),
        ("2020年7月21日 14:21:47", SECOND),
        ("2020年07月21日14时21分47秒", SECOND),
        ("2020/7/21 下午2:21:47", SECOND),
        ("2020-07-21 02:21:47 PM", SECOND),
        ("2020-07-21 6:21:47\u{202f}AM UTC", SECOND),
        ("2020-07-21 04:21:47 PMDT", SECOND),
        ("2020-07-21_14:21:47", SECOND),
        ("20200721T062147Z", SECOND),
        ("2020/7/21 14:21:47", SECOND),
        ("2020.07.21 14:21", MINUTE),
        ("2020-07-21T06:21:60Z", MINUTE + 59_000),
        ("2020-07-21", MIDNIGHT_IN_SHANGHAI),
        ("2020-07-20T24:00:00", MIDNIGHT_IN_SHANGHAI),
    ] {
        assert_eq!(read_iso(text.as_bytes()).and_then(|time| time.instant(&mut shanghai)), Some(expected), "{text}");
    }
    for text in [
        "07/08/2020",
        "20-07-21",
        "2020-07",
        "2020-07/21",
        "2021-02-29",
        "2020-13-01",
        "2020-07-21T",
        "2020-07-21T24:00:01",
        "2020-07-21T10:60",
        "2020-07-21T10:00:00.",
        "2020-07-21T10:00+25:00",
        "2020-07-21 02:00:00 PM PM",
    ] {
        assert_eq!(read_iso(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn patterns_read_what_java_writes() {
    let mut shanghai = zone("Asia/Shanghai");
    let mut read = |format, text: &str| pattern(format).read_instant(text.as_bytes(), &mut shanghai, INSTANT);
    for (format, text, expected) in [
        ("yyyyMMddHHmmssSSS", "20200721142147640", INSTANT),
        ("YYYY-MM-dd HH:mm:ss.SSS", "2020-7-21 14:21:47.64", INSTANT),
        ("dd/MMM/yyyy:HH:mm:ss Z", "21/JUL/2020:06:21:47 +0000", SECOND),
        ("EEE, d MMMM yy HH:mm:ss z", "Tue, 21 July 20 06:21:47 GMT", SECOND),
        ("yyyy-MM-dd'T'HH:mm:ssXXX", "2020-07-21T06:21:47Z", SECOND),
        ("M/d/yyyy h:mm a", "7/21/2020 2:21 pm", MINUTE),
        ("M/d/yyyy h:mm a", "7/21/2020 12:00 AM", MIDNIGHT_IN_SHANGHAI),
        ("yyyy年MM月dd日 H 'o''clock' m", "2020年07月21日 14 o'clock 21", MINUTE),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Tue Jul 21 14:21:47 CST 2020", SECOND),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Mon Jul 20 23:21:47 PDT 2020", SECOND),
        ("MMM d, yyyy, h:mm a", "Jul. 21, 2020, 2:21\u{202f}p.m.", MINUTE),
        ("MMM d, yyyy, h:mm\u{202f}a", "Jul 21, 2020, 2:21 PM", MINUTE),
        ("d MMM yyyy", "21 Sept 2020", MIDNIGHT_IN_SHANGHAI + 62 * 86_400_000),
        ("yyyy/M/d ah:mm", "2020/7/21 下午2:21", MINUTE),
        ("EEE MMM d yyyy ah", "周二 7月 21 2020 上午12", MIDNIGHT_IN_SHANGHAI),
        ("yyyy.DDD", "2020.203", MIDNIGHT_IN_SHANGHAI),
        ("MMM d", "Jul 21", MIDNIGHT_IN_SHANGHAI),
    ] {
        assert_eq!(read(format, text), Some(expected), "{format}");
    }
    for (format, text) in [
        ("yyyy-MM-dd", "2020-07-21 extra"),
        ("yyyy-MM-dd", "2020-02-30"),
        ("yyyy-MM-dd", "20-07-21"),
        ("yyyyMMdd", "202007"),
        ("yyyy-MM-dd HH z", "2020-07-21 14 IST"),
        ("yyyy-MM-dd HH z", "2020-07-21 14 XYZ"),
        ("yyyy-MM-dd hh", "2020-07-21 14"),
        ("yyyy-MM-dd HH", "2020-07-21 24"),
    ] {
        assert_eq!(read(format, text), None, "{format}");
    }
}

#[test]
fn a_time_with_no_year_is_the_latest_that_has_come() {
    let read = |text: &str| pattern("MMM d HH:mm:ss").read_instant(text.as_bytes(), &mut zone("UTC"), INSTANT);
    assert_eq!(read("Jul 21 06:21:47"), Some(SECOND));
    assert_eq!(read("Jul  1 00:00:00"), Some(1_593_561_600_000));
    assert_eq!(read("Dec 31 23:59:59"), Some(1_577_836_799_000));
}

#[test]
fn patterns_write_what_java_writes() {
    for (format, name, expected) in [
        ("yyyy-MM-dd HH:mm:ss.SSS", "Asia/Shanghai", "2020-07-21 14:21:47.640"),
        ("yy/M/d D S SSSSSS", "UTC", "20/7/21 203 6 640000"),
        ("EEE EEEE MMM MMMM", "UTC", "Tue Tuesday Jul July"),
        ("H k K h a", "GMT-6", "0 24 0 12 AM"),
        ("H k K h a", "GMT+6", "12 12 0 12 PM"),
        ("Z ZZ X XX XXX z", "America/Los_Angeles", "-0700 -07:00 -07 -0700 -07:00 GMT-07:00"),
        ("X xxx", "Asia/Kolkata", "+0530 +05:30"),
        ("Z X z", "UTC", "+0000 Z UTC"),
        ("'dt='yyyy''MM", "UTC", "dt=2020'07"),
    ] {
        assert_eq!(Writer::new(pattern(format)).write(INSTANT, &mut zone(name)), expected);
    }
}

#[test]
fn a_writer_never_gives_a_stale_text() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut berlin = zone("Europe/Berlin");
    for (format, step) in [("yyyy-MM-dd'T'HH:mm:ss.SSSZ", 1), ("yyyy-MM-dd'T'HHZ", 3_600_000)] {
        let mut writer = Writer::new(pattern(format));
        for _ in 0..20_000 {
            // The instants lie at many distances from the hour that was repeated on 2024-10-27.
            let instant = 1_729_990_800_000 + (random.i64(..) >> random.u32(25..50));
            let read_back =
                read_iso(writer.write(instant, &mut berlin).as_bytes()).unwrap().instant(&mut berlin).unwrap();
            assert_eq!(read_back, instant - instant % step);
        }
    }
}

//! Tests formats, time zones, and the limits `maxPast` and `maxFuture`.

use super::*;

#[test]
fn events_on_either_side_of_midnight_get_their_own_days_whatever_the_source_said() {
    let (_, mut guest) = start(&[("timeZone", "Asia/Shanghai")]);
    let sides = [("1709999999900", "2024-03-09"), ("1710000000000", "2024-03-10")].repeat(100);
    let events = sides.iter().map(|(time, _)| TestEvent::new(line_at(time)).with_header("timestamp", "1710086400000"));
    for (fate, (time, day)) in guest.intercept(events).iter().zip(&sides) {
        assert_eq!((fate.header("eventDate"), fate.header("timestamp")), (Some(*day), Some(*time)));
    }
}

#[test]
fn local_times_follow_summer_time_and_none_is_lost_when_the_clocks_change() {
    for format in ["auto", "iso8601", "yyyy-MM-dd HH:mm"] {
        let settings = [("timeZone", "Europe/Berlin"), ("format", format), ("headerFormat", "HH:mm Z")];
        for (local, seconds, shown) in [
            ("2024-01-15 12:00", 1_705_316_400_i64, "12:00 +0100"),
            ("2024-07-15 12:00", 1_721_037_600, "12:00 +0200"),
            ("2024-03-31 01:59", 1_711_846_740, "01:59 +0100"),
            ("2024-03-31 02:30", 1_711_848_600, "03:30 +0200"),
            ("2024-03-31 03:00", 1_711_846_800, "03:00 +0200"),
            ("2024-10-27 02:30", 1_729_989_000, "02:30 +0200"),
            ("2024-10-27 03:00", 1_729_994_400, "03:00 +0100"),
        ] {
            let fate = fate(&settings, line_at(format!("\"{local}\"")));
            assert_eq!(fate.header("timestamp").unwrap(), (seconds * 1000).to_string(), "{local}");
            assert_eq!(fate.header("eventDate"), Some(shown));
        }
    }
}

#[test]
fn the_zone_is_the_agents_unless_one_is_set() {
    let host = TestHost::new();
    host.set_time_zone("America/Los_Angeles");
    for (settings, expected) in [(&[][..], "2020-07-20"), (&[("timeZone", "GMT+8")], DAY)] {
        let fate = host.configure::<EventTime>(settings).unwrap().intercept_one(PAYLOAD);
        assert_eq!(fate.header("eventDate"), Some(expected));
    }
}

#[test]
fn auto_tells_seconds_from_milliseconds() {
    for time in ["1710000000", "1710000000000", "\"1710000000\"", "1710000000.5", "1710000000000000", "1.71e18"] {
        assert_eq!(day(&[], line_at(time)), "2024-03-09", "{time}");
    }
    assert_eq!(fate(&[], line_at("1710000000.5")).header("timestamp"), Some("1710000000500"));
}

#[test]
fn a_number_in_the_wrong_unit_never_opens_a_partition() {
    let units = ["epoch-s", "epoch-ms", "epoch-us", "epoch-ns"];
    for (unit, format) in units.into_iter().enumerate() {
        let settings = [("format", format), ("maxFuture", "off")];
        for written in 0..units.len() {
            let expected = if written == unit { "2024-03-09" } else { "unknown" };
            assert_eq!(day(&settings, line_at(format!("1710000000{}", "000".repeat(written)))), expected);
        }
        for unset in ["0", "-1", "null", "1e999"] {
            assert_eq!(day(&settings, line_at(unset)), "unknown", "{format} {unset}");
        }
    }
}

#[test]
fn auto_never_guesses_between_day_and_month() {
    let line = line_at("\"07/08/2020 10:00:00\"");
    assert_eq!(day(&[], &line), "unknown");
    assert_eq!(day(&[("format", "dd/MM/yyyy HH:mm:ss")], &line), "2020-08-07");
}

#[test]
fn auto_makes_no_date_of_a_number_in_another_unit_or_from_another_epoch() {
    let unix = 1_709_996_645_i64;
    let (apple, dot_net, windows) = (unix - 978_307_200, unix + 62_135_596_800, unix + 11_644_473_600);
    let of_other_epochs = [apple, apple * 1000, unix - 946_684_800, unix + 2_208_988_800, windows * 1_000_000];
    let in_other_units =
        [dot_net * 10_000_000, windows * 10_000_000, unix * 10, unix * 100, unix * 10_000_000, unix / 60];
    let spelt = [2_024_030_915, 2_403_091_504, 240_309_150_405, 202_403_091_504, 45_360];
    for number in of_other_epochs.into_iter().chain(in_other_units).chain(spelt) {
        assert_eq!(day(&[("maxFuture", "off")], line_at(number)), "unknown", "{number}");
    }
}

#[test]
fn auto_reads_the_spellings_that_are_not_ambiguous() {
    let settings = [("timeZone", "Asia/Shanghai"), ("headerFormat", "yyyy-MM-dd HH:mm:ss")];
    for text in [
        "09/Mar/2024:15:04:05 +0000",
        "[09/Mar/2024:10:04:05 -0500]",
        "2024-03-09 23:04:05.999999999 +0800 CST m=+0.000012",
        "2024-03-09 12:04:05 -0300 -03",
        "Sat, 09 Mar 2024 15:04:05 GMT",
        "Sat Mar  9 23:04:05 2024",
        "Sat Mar 09 23:04:05 CST 2024",
        "Sat Mar 09 15:04:05 +0000 2024",
        "Sat Mar 09 2024 23:04:05 GMT+0800 (China Standard Time)",
        "Mar 9, 2024, 11:04:05\u{202f}PM",
        "March 9, 2024 at 7:04:05 AM PST",
        "09-Mar-2024 23:04:05.123",
        "20240309230405",
        "20240309230405123",
        "20240309150405.123Z",
        "[2024-03-09 23:04:05]",
        "/Date(1709996645000+0100)/",
    ] {
        assert_eq!(
            day(&settings, line_at(format!("{text:?}").replace("\\u{202f}", "\u{202f}"))),
            "2024-03-09 23:04:05",
            "{text}"
        );
    }
    for text in [
        "Mar 9 23:04:05",
        "09 Mar 24",
        "9 10 Mar 2024",
        "Mar 2024",
        "Mar 2024 3 PM",
        "Sat Mar 09 23:04:05 IST 2024",
        "9 Mar 2024 23:04:05 (PST)",
        "Marx 9 2024",
        "[1709996645]",
    ] {
        assert_eq!(day(&settings, line_at(format!("{text:?}"))), "unknown", "{text}");
    }
}

#[test]
fn a_pattern_that_cannot_mean_what_it_says_is_refused() {
    let host = TestHost::new();
    let refuses = |key, pattern| host.configure::<EventTime>(&[(key, pattern)]).is_err();
    for pattern in [
        "yyyy-MM-dd HH:MM:ss",
        "yyyy-mm-dd HH:MM",
        "yyyyMMddHHMM",
        "yyyy-MM-dd hh:mm",
        "yyyy-MM-dd HH:mm:SS",
        "yyyy-mm",
        "yyyy/MM/dd/HH/MM",
        "yyyy-MM-dd HH:ss",
        "ddd MMM yyyy",
    ] {
        assert!(refuses("format", pattern) && refuses("headerFormat", pattern), "{pattern}");
    }
    for pattern in ["yyyy-MM-dd HH:mm:ss.sss", "yyyy/yyyy-MM-dd", "yyyy dd", "yyyy-MM HH:mm"] {
        assert!(refuses("format", pattern) && !refuses("headerFormat", pattern), "{pattern}");
    }
    for pattern in ["HH:mm MM/dd/yyyy", "yyyy/M/d ah:mm:ss", "yyyy-MM-dd'T'HH:mm:ss'Z'"] {
        assert!(!refuses("format", pattern), "{pattern}");
    }
    host.set_time_zone("Asia/Shanghai");
    for (zone, is_refused) in [("'Z'", true), (" 'GMT'", true), ("+00:00", true), ("+08:00", false), (" 'GMT'Z", false)]
    {
        let pattern = format!("yyyy-MM-dd HH:mm:ss{zone}");
        assert_eq!(host.configure::<EventTime>(&[("format", &pattern)]).is_err(), is_refused, "{pattern}");
    }
}

#[test]
fn early_times_are_bad_only_under_auto() {
    assert_eq!(day(&[], line_at(1_000_000_000)), "2001-09-09");
    assert_eq!(day(&[], line_at(999_999_999)), "unknown");
    assert_eq!(day(&[], line_at("\"1990-01-01\"")), "1990-01-01");
    assert_eq!(day(&[], line_at("\"1989-12-31\"")), "unknown");
    assert_eq!(day(&[], line_at(20_200_721)), "unknown");
    assert_eq!(day(&[("format", "epoch-s")], line_at(631_151_999)), "1989-12-31");
    assert_eq!(day(&[("format", "iso8601")], line_at("\"1969-07-20T20:17:40Z\"")), "1969-07-20");
    assert_eq!(day(&[("format", "yyyyMMdd")], line_at(20_200_721)), DAY);
}

#[test]
fn the_window_includes_its_edges_and_moves_with_the_clock() {
    let (host, mut guest) = start(&[("maxPast", "30d")]);
    let day = 86_400_000;
    let edges = [-30 * day - 1, -30 * day, day, day + 1].map(|offset| line_at(TestHost::START + offset));
    let mut days =
        || guest.intercept(&edges).iter().map(|it| it.header("eventDate").unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(days(), ["unknown", "2024-12-02", "2025-01-02", "unknown"]);
    host.set_now(TestHost::START + 1);
    assert_eq!(days(), ["unknown", "unknown", "2025-01-02", "2025-01-02"]);
}

#[test]
fn without_a_window_a_century_of_days_lands_correctly() {
    let (_, mut guest) = start(&[("maxFuture", "off"), ("timeZone", "America/Sao_Paulo")]);
    let days: Vec<_> = (0..5000).map(|n| format!("{}-{:02}-{:02}", 1999 + n % 101, 1 + n % 12, 1 + n % 25)).collect();
    let fates = guest.intercept(days.iter().map(|day| line_at(format!("\"{day}\""))));
    assert_eq!(fates.iter().map(|fate| fate.header("eventDate").unwrap()).collect::<Vec<_>>(), days);
}

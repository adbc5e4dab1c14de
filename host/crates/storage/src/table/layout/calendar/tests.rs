use chrono::DateTime;
use weir_core::config::Zone;

use crate::table::layout::calendar::Calendar;
use crate::table::layout::clock::{Clock, Rounding};
use crate::table::layout::template::{Template, escape_within_name};
use crate::table::layout::{DatedHeader, PathPlan};

fn calendar(path: &str, zone: &str, rounding: Option<(i64, i64)>, pattern: &str) -> Result<Calendar, String> {
    let (pieces, zone) = (Template::parse(path).unwrap().pieces(), Zone::named(zone).unwrap());
    let plan = PathPlan { pieces, zone, rounding, uses_arrival: false, escape: escape_within_name };
    let dated = DatedHeader { name: "day".into(), pattern: pattern.into(), zone };
    Calendar::new(&plan, Some(&dated)).map_err(|what| what.cause)
}

fn end(calendar: &Calendar, partition: &str) -> Option<String> {
    Some(DateTime::from_timestamp_millis(calendar.period(partition)?.end)?.format("%F %T").to_string())
}

#[test]
fn time_escapes_end_with_their_finest_whole_unit() {
    for (path, zone, rounding, partition, expected) in [
        ("dt=%Y-%m-%d/f%H", "Asia/Shanghai", None, "dt=2020-07-21", "2020-07-21 16:00:00"),
        ("%y%m/%{host}/f", "UTC", None, "9912/web-1", "2100-01-01 00:00:00"),
        ("%{host}//%Y/%H/f", "UTC", None, "2020/07", "2021-01-01 00:00:00"),
        ("%Y/%B/%e/%l%p/f", "UTC", None, "2020/February/29/12AM", "2020-02-29 01:00:00"),
        ("%Y%j/%H%M/f", "UTC", Some((420, 3600)), "2021001/0056", "2021-01-01 01:00:00"),
        ("%D/%H/f", "UTC", Some((18_000, 86_400)), "07/21/20/05", "2020-07-21 10:00:00"),
        ("t=%s/f", "GMT+8", Some((10, 60)), "t=1595312500", "2020-07-21 06:21:50"),
        // The hour that repeats, the one before it, and the one before the hour that is skipped.
        ("%Y%m%d%H/f", "America/New_York", None, "2021110701", "2021-11-07 07:00:00"),
        ("%Y%m%d%H/f", "America/New_York", None, "2021110700", "2021-11-07 05:00:00"),
        ("%Y%m%d%H/f", "America/New_York", None, "2021031401", "2021-03-14 07:00:00"),
    ] {
        let calendar = calendar(path, zone, rounding, "").unwrap();
        assert_eq!(end(&calendar, partition).as_deref(), Some(expected), "{path}");
    }
}

#[test]
fn a_dated_header_is_read_as_the_path_escapes_it() {
    for (path, pattern, partition, expected) in [
        ("dt=%{day}/f", "yyyy-MM-dd", "dt=2020-07-21", Some("2020-07-21 16:00:00")),
        ("dt=%{day}/f", "yyyy/MM/dd'T'HH:mm", "dt=2020%2F07%2F21T08%3A59", Some("2020-07-21 01:00:00")),
        ("%{day}/hr=%H/f", "yyyy_M_d", "2020_7_1/hr=08", Some("2020-07-01 01:00:00")),
        ("dt=%{day}/f", "yyyy-MM-dd", "dt=unknown", None),
        ("dt=%{day}/f", "yyyy-MM-dd", "dt=2020-02-30", None),
        ("dt=%{day}/f", "yyyy-MM-dd", "dt=2020-07-21/more", None),
    ] {
        let calendar = calendar(path, "Asia/Shanghai", None, pattern).unwrap();
        assert_eq!(end(&calendar, partition).as_deref(), expected, "{partition}");
    }
}

#[test]
fn a_path_that_names_no_one_period_is_refused() {
    for (path, cause) in
        [("%m-%d/f", "when"), ("%{host}/%Y%m%d", "when"), ("%Y%n%e/f", "padding"), ("%{day}/f", "letter")]
    {
        assert!(calendar(path, "UTC", None, "yyyy-qq").err().unwrap().contains(cause), "{path}");
    }
}

#[test]
fn no_event_goes_to_a_partition_that_has_ended() {
    let mut random = fastrand::Rng::with_seed(11);
    let changes = [
        ("America/New_York", 1_636_264_800),
        ("America/New_York", 1_615_705_200),
        ("America/Havana", 1_636_261_200),
        ("Australia/Lord_Howe", 1_617_462_000),
        ("Pacific/Apia", 1_325_239_200),
    ];
    for path in ["%Y-%m-%d/f", "%Y%m%d/%H/f", "%y%j/%k.%M%z/f", "%c/f", "%s/f", "%t/f"] {
        for (zone, change) in changes {
            for rounding in [None, Some((45, 60)), Some((420, 3600)), Some((7200, 86_400)), Some((18_000, 86_400))] {
                let (calendar, template) =
                    (calendar(path, zone, rounding, "").unwrap(), Template::parse(path).unwrap());
                let rounding = rounding.map(|(step, cycle)| Rounding { step, cycle });
                let clock = Clock { zone: Zone::named(zone).unwrap(), rounding };
                for _ in 0..40 {
                    let millis = change * 1000 + random.i64(-15_000_000..15_000_000);
                    let file = template.expand(&[], clock.moment(millis));
                    let period = calendar.period(file.strip_suffix("/f").unwrap()).unwrap();
                    assert!(
                        millis < period.end && period.end < millis + 50 * 3_600_000,
                        "{file} at {millis} in {zone}"
                    );
                }
            }
        }
    }
}

#[test]
fn any_folder_has_a_period_or_none() {
    let (mut random, mut dated) = (fastrand::Rng::with_seed(12), 0);
    let pieces = ["0000", "9999", "99", "12", "00", "31", "999999999999", "/", "-", "é", "%", "\n"];
    for path in ["%Y%m/f", "%s/f", "%{a}%Y%{b}/%{c}/f", "%{day}/f"] {
        let calendar = calendar(path, "America/New_York", Some((18_000, 86_400)), "yyyyDDD").unwrap();
        for _ in 0..1000 {
            let folder: String = (0..random.usize(..4)).map(|_| random.choice(pieces).unwrap()).collect();
            dated += calendar.period(&folder).inspect(|period| assert!(period.start < period.end)).iter().count();
        }
    }
    assert!(dated > 100, "only {dated} had a period");
}

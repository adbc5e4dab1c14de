//! The `event-time` guest: an event's own time decides its partition, in any zone and unit, even when the time is
//! wrong.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use chrono::{DateTime, Utc};

use crate::support::job::Job;
use crate::support::lines::{joined, numbered};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;
use crate::support::{assert_mentions, checkout};

fn job_reading_ts() -> Job {
    let mut job = Job::reference(Store::Local);
    job.config.guest("type", "event-time").guest("field", "ts").sink("fileType", "DataStream");
    job
}

fn events_at(times: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<u8> {
    joined(times.into_iter().map(|time| format!(r#"{{"ts":{time}}}"#)))
}

fn counts(job: &Job) -> BTreeMap<String, usize> {
    job.table.partitions().into_iter().map(|(partition, events)| (partition, events.len())).collect()
}

#[track_caller]
fn assert_counts(job: &Job, expected: &[(&str, usize)]) {
    assert_eq!(counts(job), expected.iter().map(|&(partition, count)| (partition.to_owned(), count)).collect());
}

#[test]
fn events_either_side_of_midnight_keep_their_days_whenever_they_arrive() {
    let mut job = job_reading_ts();
    job.partition_by("%Y-%m-%d");
    job.config.guest("timeZone", "Asia/Shanghai").sink("timeZone", "Asia/Shanghai");
    job.config.source("headers.f1.timestamp", 1_710_086_400_000_u64);
    job.log("a.log").append(events_at(["1709999999900", "1710000000000"]).repeat(100));
    assert_eq!(job.drain()["files"], 2);
    assert_counts(&job, &[("2024-03-09", 100), ("2024-03-10", 100)]);
}

#[test]
fn local_times_follow_summer_time_and_none_is_lost_when_clocks_change() {
    let mut job = job_reading_ts();
    job.partition_by("%Y-%m-%d_%H%M");
    job.config.guest("timeZone", "Europe/Berlin").guest("format", "yyyy-MM-dd HH:mm").sink("timeZone", "UTC");
    let times = ["2024-01-15 12:00", "2024-03-31 02:30", "2024-07-15 12:00", "2024-10-27 02:30"];
    job.log("a.log").append(events_at(times.map(|time| format!("{time:?}"))));
    job.drain();
    // As in Java, a skipped time moves forward by the gap, and a repeated time means its first occurrence.
    let in_utc = ["2024-01-15_1100", "2024-03-31_0130", "2024-07-15_1000", "2024-10-27_0030"];
    assert_counts(&job, &in_utc.map(|partition| (partition, 1)));
}

#[test]
fn seconds_and_milliseconds_are_told_apart() {
    let job = job_reading_ts();
    job.log("a.log").append(events_at(["1710000000", "1710000000000", "\"1710000000\"", "1710000000.5", "null"]));
    job.log("a.log").append("{}\n");
    job.drain();
    assert_counts(&job, &[("dt=2024-03-09", 4), ("dt=unknown", 2)]);
}

#[test]
fn a_time_that_is_implausible_in_a_fixed_unit_is_bad() {
    for unit in ["epoch-s", "epoch-ms"] {
        let mut job = job_reading_ts();
        job.config.guest("format", unit).guest("maxPast", "15000d");
        job.log("a.log").append(events_at(["1710000000", "1710000000000"]));
        job.drain();
        assert_counts(&job, &[("dt=2024-03-09", 1), ("dt=unknown", 1)]);
    }
}

/// Writes 1,000 events with the current time among 5,000 that are a week apart from 1999 on. Returns their times.
fn write_broken_clocks(job: &Job) -> Vec<i64> {
    let now = Utc::now().timestamp_millis();
    let strays = (0..5000).map(|week| 915_192_000_000 + week * 7 * 86_400_000);
    let times: Vec<_> =
        strays.enumerate().flat_map(|(n, time)| [Some(time), (n % 5 == 0).then_some(now)]).flatten().collect();
    job.log("a.log").append(events_at(&times));
    times
}

fn partition(time: i64) -> String {
    DateTime::from_timestamp_millis(time).unwrap().format("dt=%Y-%m-%d").to_string()
}

#[test]
fn a_backfill_over_thousands_of_days_lands_correctly_with_few_open_files() {
    let mut job = job_reading_ts();
    job.config.guest("format", "epoch-ms").guest("maxFuture", "off").sink("maxOpenFiles", 50);
    let times = write_broken_clocks(&job);

    let mut agent = Process::spawn(&mut job.command(&["run", "--drain"]));
    let (mut most_open, mut most_memory) = (0, 0);
    wait_until("the backfill", || {
        most_open = most_open.max(agent.open_files().len());
        most_memory = most_memory.max(agent.peak_memory().unwrap_or(0));
        agent.has_exited()
    });
    agent.wait().expect_code(0);

    let mut expected = BTreeMap::new();
    for time in times {
        *expected.entry(partition(time)).or_default() += 1;
    }
    assert!(counts(&job) == expected);
    assert!(most_open < 100, "{most_open} descriptors were open");
    assert!(most_memory < 256 << 20, "{most_memory} bytes were resident");
}

#[test]
fn a_backfill_that_interleaves_more_days_than_open_files_makes_a_file_for_each_at_a_checkpoint_in_order() {
    let mut job = job_reading_ts();
    job.config.sink("maxOpenFiles", 5);
    let times: Vec<i64> = (0..80_000).map(|n| 1_600_000_000_000 - n % 60 * 86_400_000 + n).collect();
    job.log("a.log").append(events_at(&times));

    let agent = Process::spawn(job.command(&["run", "--drain"]).env("WEIR_LOG", "debug")).quietly();
    let checkpoints =
        agent.wait().expect_code(0).logged_at("DEBUG").iter().filter(|it| it.contains("checkpoint:")).count();

    let mut expected = BTreeMap::<_, Vec<_>>::new();
    times.iter().for_each(|&time| expected.entry(partition(time)).or_default().push(format!(r#"{{"ts":{time}}}"#)));
    assert!(job.table.partitions() == expected);
    let files = job.table.published().len();
    assert!(files <= expected.len() * checkpoints, "{files} files after {checkpoints} checkpoints");
    job.verify();
}

#[test]
fn a_trickle_into_more_partitions_than_open_files_puts_no_checkpoint_off() {
    let mut job = job_reading_ts();
    job.config.sink("maxOpenFiles", 1);
    let (mut agent, mut lines) = (job.start(), 0);
    // If each of these checkpoints were postponed by a minute, the test's deadline would pass.
    for _ in 0..5 {
        let wanted = lines + 3;
        agent.wait_until("a checkpoint", || {
            job.log("a.log").append(events_at([1_600_000_000_000_usize + lines % 3 * 86_400_000]));
            lines += 1;
            job.table.committed().len() >= wanted
        });
    }
    agent.stop();
}

#[test]
fn events_that_wait_for_a_file_outlast_a_crash() {
    let mut job = Job::reference(Store::Local);
    job.config.sink("maxOpenFiles", 1);
    job.log("a.log").append(numbered(0..5000));
    for step in ["checkpoint-after-sync", "before-publish"] {
        assert!(job.spawn_failing(&format!("{step}=return")).wait().was_aborted());
    }
    job.drain();
    job.table.assert_exactly_once(0..5000);
}

#[test]
fn a_time_window_keeps_broken_clocks_from_opening_partitions() {
    let mut job = job_reading_ts();
    job.config.guest("maxPast", "2d").guest("maxFuture", "1h").guest("onError", "reject").sink("maxOpenFiles", 50);
    write_broken_clocks(&job);
    job.drain();

    // One of the weekly events may fall inside the window.
    let (written, rejected) = (job.table.events().len(), job.dead_letters().len());
    assert!((1000..=1001).contains(&written) && written + rejected == 6000, "{written} written, {rejected} rejected");
    assert!(counts(&job).len() <= 2);
}

#[test]
fn dropped_events_are_counted_and_not_read_again() {
    let mut job = job_reading_ts();
    job.config.guest("onError", "drop");
    job.log("a.log").append(events_at(["null", "1710000000", "null"]));
    let counts = job.drain();
    assert_eq!(["read", "written", "dropped"].map(|count| &counts[count]), [3, 1, 2]);
    assert_eq!(job.drain()["read"], 0);
}

#[test]
fn a_mistyped_field_is_reported_with_its_cause() {
    let mut job = job_reading_ts();
    job.config.guest("field", "tz_typo");
    job.log("a.log").append(events_at([1_710_000_000; 5000]));
    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert!(exit.logged_at("WARN").iter().any(|line| line.contains("field")), "{}", exit.log);
    assert_counts(&job, &[("dt=unknown", 5000)]);
}

/// Runs a Java program in `tests/flume`, and returns its output. There is no deadline, because the first call downloads
/// Flume.
fn printed_by_java(program: &str, args: &[&str]) -> String {
    let mut java = Command::new(checkout("scripts/cluster"));
    let output = java.arg("flume-java").arg(checkout(&format!("tests/flume/{program}"))).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The `timestamp` header that each line gets, or a dash.
fn timestamps(job: &Job, lines: &[String]) -> Vec<String> {
    let fates = job.try_lines(joined(lines));
    assert_eq!(fates.len(), lines.len());
    fates.iter().map(|fate| fate["events"][0]["headers"]["timestamp"].as_str().unwrap_or("-").to_owned()).collect()
}

#[test]
#[ignore = "needs Java"]
fn json_that_fastjson_reads_gets_the_same_time_and_a_line_that_is_cut_short_gets_none() {
    const TIME: &str = "1595312507640";
    let values = r#"NaN undefined NULL 'a' 'a\'b"' "\'" "\x22}\xE4\xB8\xAD" "\0\7\v\F" 01 -01 1. 1.e3 +1 1L 1.5F 1D 1S
        [1,,2] [,1] [1,] [NaN,'a'] {,} {"a":1,} {a:1,,$b:2} {中:1} {1:2} {-1.5:2} {null:1} {{"a":1}:2} {[1]:2}
        /*}*/1 1/*c*/ Set[1] TreeSet[1] {time:1495312507640} {"app_active":{"time":1495312507640}}
        Infinity None abc .5 0x1F "\d" "\xZZ" {a-b:1} {"a"=1}"#;
    let values = values.split_whitespace().chain(["\"a\tb\u{1}\"", "\u{c}1", "[1 2]", "new Date(5)", ""]);
    let beside = |value| {
        let time = format!(r#""app_active":{{"time":{TIME}}}"#);
        [format!(r#"{{"v":{value},{time}}}"#), format!(r#"{{{time},"w":NaN,"v":{value}}}"#)]
    };
    let mut lines = Vec::from_iter(values.flat_map(beside));
    for shape in ["{app_active:{time:@L}}", "{'app_active':{'time':'@'},}", "{app_active:{time:+@}}//c"] {
        lines.push(shape.replace('@', TIME));
    }
    for held in [r#""{\"time\":@}""#, r#"'{time:"@",}'"#, r#"" {\"time\":@} ""#, r#""{\"time\":@""#, r#""@""#] {
        lines.push(format!(r#"{{"app_active":{held}}}"#).replace('@', TIME));
    }
    let cuts = |line: &String| {
        let ends = line.char_indices().map(|(at, _)| at).filter(|&at| at > 0 && line[at..].contains('}'));
        Vec::from_iter(ends.map(|at| line[..at].to_owned()))
    };
    let cut = Vec::from_iter(lines.iter().flat_map(cuts));
    let job = Job::unchanged(Store::Local);
    fs::write(job.path("lines"), joined(&lines)).unwrap();
    let in_java = printed_by_java("Fastjson.java", &[job.path("lines").to_str().unwrap()]);

    let logged = Vec::from_iter(lines.iter().chain(&cut).map(|line| format!("11:56:02 [main] INFO App - {line}")));
    let in_weir = timestamps(&job, &logged);

    assert!(in_java.matches(TIME).count() > 75 && in_java.contains('-'), "{in_java}");
    for ((line, in_java), in_weir) in lines.iter().zip(in_java.lines()).zip(&in_weir) {
        assert!(in_weir == in_java || (in_java, in_weir.as_str()) == ("-", TIME), "{line}: {in_weir}, not {in_java}");
    }
    for (line, in_weir) in cut.iter().zip(&in_weir[lines.len()..]) {
        assert_eq!(in_weir, "-", "{line}");
    }
}

#[test]
#[ignore = "needs Java"]
fn times_that_java_prints_are_read_back() {
    // Most of these zones share an abbreviation with another zone.
    let zones = "Asia/Shanghai America/Chicago America/Havana Asia/Kolkata Europe/Dublin Asia/Jerusalem Europe/London \
        Asia/Dhaka Asia/Manila America/Los_Angeles Asia/Riyadh America/Halifax Europe/Berlin Australia/Lord_Howe \
        America/Sao_Paulo Asia/Kathmandu Etc/GMT+5 UTC";
    let printed = printed_by_java("Times.java", &Vec::from_iter(zones.split_whitespace()));
    let rows = Vec::from_iter(printed.lines().map(|row| Vec::from_iter(row.split('\t'))));
    assert_mentions(&printed, &["CEST", "\u{202f}PM", "Sept", "下午"]);

    // Each pair of a zone and a pattern gets its own interceptor and its own field.
    let (mut job, mut names, mut lines) = (Job::plain(Store::Local), Vec::new(), Vec::new());
    for (number, alike) in rows.chunk_by(|one, other| one[..2] == other[..2]).enumerate() {
        let name = format!("i{number}");
        let keys = [("type", "event-time"), ("field", &name), ("timeZone", alike[0][0]), ("format", alike[0][1])];
        keys.iter().for_each(|(key, value)| _ = job.config.source(&format!("interceptors.{name}.{key}"), value));
        lines.extend(alike.iter().map(|row| format!(r#"{{"{name}":"{}"}}"#, row[2])));
        names.push(name);
    }
    job.config.source("interceptors", names.join(" "));

    let misread = Vec::from_iter(rows.iter().zip(timestamps(&job, &lines)).filter(|(row, read)| row[3] != read));
    assert!(misread.is_empty(), "{misread:?}");
}

#[test]
fn auto_gives_a_day_to_common_spellings_and_none_to_numbers_from_other_epochs() {
    let job = job_reading_ts();
    let spelt =
        ["09/Mar/2024:15:04:05 +0000", "2024-03-09 23:04:05.5 +0800 CST m=+0.1", "Sat, 09 Mar 2024 15:04:05 GMT"];
    // The same moment in the epochs of Apple, NTP, .NET and Excel, and as yyyyMMddHH.
    let numbers = [731_689_445_i64, 3_918_985_445, 638_455_934_450_000_000, 45_360, 2_024_030_915];
    job.log("a.log").append(events_at(spelt.map(|time| format!("{time:?}"))));
    job.log("a.log").append(events_at(numbers));
    job.drain();
    assert_counts(&job, &[("dt=2024-03-09", 3), ("dt=unknown", 5)]);
}

#[test]
fn a_pattern_that_would_file_events_wrongly_keeps_the_agent_from_starting() {
    let mut job = job_reading_ts();
    for (pattern, fix) in [("yyyy-MM-dd HH:MM:ss", "write mm"), ("yyyy-MM-dd hh:mm:ss", "write HH")] {
        job.config.guest("format", pattern);
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).output(), &["i1.format: ", fix]);
    }
}

//! What `weir repartition` moves, and when it stops.

use super::{REPARTITION, assert_sound, deliver, job, misfile, put, report, run};
use crate::support::lines::{UNKNOWN, joined, line, with_time};
use crate::support::store::Store;

/// 2020-07-21 06:21 UTC.
const TIME: &str = "1595312507640";

#[test]
fn a_mended_guest_empties_the_fallback_partition_and_touches_no_other_file() {
    let mut job = job(Store::Local);
    deliver(&job, 0..300);
    let sound = job.table.published();
    misfile(&mut job, 300..600);
    let files = job.table.published();
    let misfiled = (300..600).filter(|&number| line(number).partition != UNKNOWN).count();

    let shown = run(&job, &["repartition", "--through", "r1.i1"]).expect_code(0).stdout;
    assert!(shown.contains(&format!("{misfiled} of 600 events would move")) && shown.contains("--apply"), "{shown}");
    assert_eq!(job.table.published(), files);
    assert_eq!(job.table.store.list(&job.table.path("_weir/rewrites")), []);

    let moved = report(&job, REPARTITION);
    assert_eq!((&moved["moved"], &moved["newFiles"]), (&misfiled.into(), &5.into()));
    assert!(sound.iter().all(|file| job.table.published().contains(file)));
    assert_sound(&job, 0..600);
    assert_eq!(report(&job, REPARTITION)["moved"], 0);
}

#[test]
fn a_guest_that_changes_drops_splits_or_rejects_an_event_stops_it_with_nothing_changed() {
    let mut job = job(Store::Local);
    job.config.sink("fileType", "DataStream");
    let harmless = format!(r#"{{"rows":[1],"app_active":{{"time":{TIME}}}}}"#);
    put(&job, "dt=unknow/a.1000000000001", joined([&harmless, r#"{"rows":[1,2],"phone":"5"}"#]));
    let files = job.table.published();
    for (keys, deed) in [
        (&[("type", "search_replace"), ("searchPattern", "phone"), ("replaceString", "*")][..], "changed"),
        (&[("type", "regex_filter"), ("regex", "phone"), ("excludeEvents", "true")], "dropped"),
        (&[("type", "split"), ("field", "rows")], "split"),
        (&[("type", "event-time"), ("onError", "reject")], "rejected"),
    ] {
        job.config.remove("sources.r1.interceptors.i2").source("interceptors", "i1 i2");
        keys.iter().for_each(|(key, value)| _ = job.config.source(&format!("interceptors.i2.{key}"), value));
        let log = run(&job, &["repartition", "--through", "i1,i2", "--apply"]).expect_code(1).log;
        assert!(log.contains(&format!("event 2 of dt=unknow/a.1000000000001 was {deed}")), "{log}");
        assert_eq!(job.table.published(), files);
        job.table.assert_nothing_is_left_over();
    }
    assert!(run(&job, &["repartition", "--through", "i3"]).expect_code(1).log.contains("r1.i1, r1.i2"));
    assert_eq!(report(&job, REPARTITION)["moved"], 1, "an interceptor that is not named does not run");
}

#[test]
fn what_the_guests_do_not_set_comes_from_the_path() {
    let mut job = job(Store::Local);
    job.partition_by("area=%{area}/host=%[localhost]/%Y-%m-%d/%H");
    job.config.sink("fileType", "DataStream").sink("useLocalTimeStamp", true);
    let lines = [with_time(0, TIME), b"no time".to_vec()];
    put(&job, "area=九江%2Fa%3Ab/host=another/2020-08-20/11/a.1000000000001", joined(&lines));

    run(&job, REPARTITION).expect_code(0);
    let text = |line: usize| vec![String::from_utf8(lines[line].clone()).unwrap()];
    let folder = |time| format!("area=九江%2Fa%3Ab/host=another/{time}");
    assert_eq!(job.table.partitions(), [(folder("2020-07-21/06"), text(0)), (folder("2020-08-20/11"), text(1))].into());
}

#[test]
fn guests_see_the_headers_that_a_serializer_has_stored() {
    for serializer in ["header_and_text", "avro_event"] {
        let mut job = job(Store::Local);
        job.config
            .sink("fileType", "DataStream")
            .set("sinks.k1.serializer", serializer)
            .source("headers.f1.sent", TIME);
        job.log("a.log").append("no time here\n");
        job.drain();

        job.config.guest("fromHeader", "sent");
        assert_eq!(report(&job, REPARTITION)["moves"][0]["to"], "dt=2020-07-21", "{serializer}");
        run(&job, &["verify"]).expect_code(0);
    }
}

#[test]
fn a_text_file_with_events_of_several_lines_is_left_alone() {
    let mut job = job(Store::Local);
    job.config
        .sink("fileType", "DataStream")
        .source("headers.f1.note", "two\\nlines")
        .set("sinks.k1.serializer", "header_and_text");
    misfile(&mut job, 0..5);
    let files = job.table.published();
    assert!(run(&job, REPARTITION).expect_code(1).stdout.contains("not one to a line"));
    assert_eq!(job.table.published(), files);
}

#[test]
fn markers_are_revised_and_the_command_hears_of_new_partitions() {
    let mut job = job(Store::Local);
    job.config.sink("fileType", "DataStream").sink("complete.after", "1h").sink("complete.maxBadShare", "100%");
    job.log("a.log").append(joined([with_time(0, TIME)]));
    job.drain();
    put(&job, "dt=unknow/a.1000000000001", joined([with_time(1, TIME), with_time(2, "1595212507640")]));
    std::fs::write(job.path("tell"), "echo $WEIR_OCCASION $WEIR_PARTITION $WEIR_EVENTS >> $0.log").unwrap();
    job.config.sink("notify.command", format!("/bin/sh {}", job.path("tell").display()));

    run(&job, REPARTITION).expect_code(0);
    let marker: serde_json::Value = serde_json::from_slice(&job.table.bytes("dt=2020-07-21/_SUCCESS")).unwrap();
    assert_eq!([&marker["revision"], &marker["events"]], [2, 2]);
    let told = std::fs::read_to_string(job.path("tell.log")).unwrap();
    assert_eq!(told, "appeared dt=2020-07-20\nrevised dt=2020-07-21 2\n");
}

#[test]
fn each_of_more_partitions_than_can_be_open_gets_one_file() {
    let mut job = job(Store::Local);
    job.config.sink("fileType", "DataStream");
    // Each file has several batches. The first file starts within 256 days, so its events are deferred only from its
    // middle on.
    let day = |number: u64| if number < 6000 { number % 200 } else { number % 300 };
    let event = |number| with_time(number, &(1_500_000_000_000 + day(number) * 86_400_000).to_string());
    put(&job, "dt=unknow/a.1000000000001", joined((0..9000).map(event)));
    put(&job, "dt=unknow/a.1000000000002", joined((9000..15_000).map(event)));

    let moved = report(&job, REPARTITION);
    assert_eq!([&moved["moved"], &moved["newFiles"]], [15_000, 300]);
    let mut days = vec![Vec::new(); 300];
    (0..15_000).for_each(|number| days[day(number) as usize].push(event(number)));
    assert!(job.table.published().iter().map(|file| job.table.bodies(file)).eq(days));
    assert_eq!(job.verify()["events"], 15_000);
}

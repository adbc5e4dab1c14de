//! `weir rewrite`, with and without `--purge`.

use std::fs;

use serde_json::{Value, json};

use super::{report, run};
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{assert_mentions, files_below, parquet};

const PERSON: &str = "ana.secret";
const NAMESAKE: &str = "ana.secretary";
const ERASE: &[&str] = &["rewrite", "--through", "erase", "--apply"];

fn job() -> Job {
    let mut job = Job::reference(Store::Local);
    job.config
        .guest("type", "event-time")
        .guest("field", "ts")
        .guest("onError", "reject")
        .sink("fileType", "DataStream");
    job
}

fn define(job: &mut Job, name: &str, keys: &[(&str, &str)]) {
    keys.iter().for_each(|(key, value)| _ = job.config.source(&format!("interceptors.{name}.{key}"), value));
}

fn define_erase(job: &mut Job) {
    define(job, "erase", &[("type", "filter"), ("field", "user"), ("equals", PERSON), ("excludeEvents", "true")]);
}

/// A mask that changes an event each time that it is applied.
fn define_hide(job: &mut Job) {
    define(job, "hide", &[("type", "mask"), ("regex", "\"p(?<secret>[0-9])"), ("replacement", "00")]);
}

fn event(id: u64, user: &str, phone: &str) -> String {
    format!(r#"{{"ts":"2020-07-2{}T10:00:00Z","id":{id},"user":"{user}","phone":"{phone}"}}"#, id % 2)
}

fn deliver(job: &Job, lines: impl IntoIterator<Item = String>) {
    fs::remove_dir_all(job.path("state/chains")).ok();
    job.log("a.log").append(joined(lines));
    job.drain();
}

#[track_caller]
fn assert_events(job: &Job, expected: impl IntoIterator<Item = String>) {
    let [mut found, mut expected] = [job.table.events(), Vec::from_iter(expected)];
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
    run(job, &["verify"]).expect_code(0);
}

/// The files that Weir has written, and that hold the text.
fn traces_of(job: &Job, text: &str) -> Vec<String> {
    let files = ["start-log", "conf", "state"].into_iter().flat_map(|folder| files_below(&job.path(folder)));
    let files = files.filter(|file| !file.starts_with(job.path("state/compiled")));
    let holds = |file: &std::path::PathBuf| {
        String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).replace(NAMESAKE, "").contains(text)
    };
    files
        .filter(|file| holds(file) || file.to_string_lossy().contains(text))
        .map(|it| it.display().to_string())
        .collect()
}

#[test]
fn after_a_purge_beside_an_agent_no_stored_byte_has_the_value_and_no_redo_brings_it_back() {
    let mut job = job();
    let user = |id| if id % 5 == 0 { PERSON } else { NAMESAKE };
    for part in [0..20, 20..40] {
        deliver(&job, part.map(|id| event(id, user(id), "p1")));
    }
    run(&job, &["compact"]).expect_code(0);
    let mut agent = Process::spawn(&mut job.command(&["run", "--no-reload-conf"]));
    let cut_short = [PERSON, "bo"].map(|user| format!(r#"{{"user":"{user}","ts":"#));
    job.log("a.log").append(joined((40..60).map(|id| event(id, user(id), "p1")).chain(cut_short)));
    job.wait_for_events(&mut agent, 60);
    // The filter has been live, so the agent has saved its settings for a rollback.
    define_erase(&mut job);
    for value in [PERSON, "nobody"] {
        job.config.source("interceptors", "erase i1").source("interceptors.erase.equals", value);
        run(&job, &["reload", "--force"]).expect_code(0);
    }
    job.config.source("interceptors", "i1").source("interceptors.erase.equals", PERSON);
    for place in ["/dt=", "/done/", &job.table.open()[0], ".weir/", "/state/"] {
        assert!(traces_of(&job, PERSON).iter().any(|file| file.contains(place)), "{place}");
    }

    let purged = run(&job, &[ERASE, &["--purge"]].concat()).expect_code(0);
    assert_mentions(&purged.stdout, &["12 dropped", "1 dead letter", "cannot reach", "middlelog"]);
    assert_eq!((traces_of(&job, PERSON), purged.output().contains(PERSON)), (vec![], false));
    assert_mentions(&run(&job, &["dead-letters", "list"]).stdout, &["\"bo\"", "1 dead letter"]);

    run(&job, &["redo", "1", "--apply"]).expect_code(0);
    agent.stop();
    assert_eq!(traces_of(&job, PERSON), [""; 0]);
    assert_events(&job, (0..60).filter(|id| id % 5 > 0).map(|id| event(id, user(id), "p1")));

    job.config.source("interceptors.erase.equals", "someone else");
    assert_mentions(&run(&job, &["redo", "1", "--apply"]).expect_code(1).log, &["r1.erase", "no longer defines it"]);
}

#[test]
fn an_erased_person_stays_out_of_a_redo_whose_chain_hides_the_field_or_accepts_the_dead_letters() {
    let mut job = job();
    deliver(&job, [event(0, PERSON, "p1"), event(1, "bo", "p1"), format!(r#"{{"user":"{PERSON}","ts":"#)]);
    define_erase(&mut job);
    run(&job, &[ERASE, &["--purge"]].concat()).expect_code(0);
    define(&mut job, "hide", &[("type", "mask"), ("regex", "ana|bo")]);
    job.config.source("interceptors", "hide i1").guest("onError", "fallback").source("deadLetters.dir", "letters");
    job.drain();
    run(&job, &["redo", "1", "--apply"]).expect_code(0);
    assert_events(&job, [event(1, "***", "p1")]);

    job.config.source("interceptors", "i1");
    assert_mentions(&run(&job, &["redo", "2", "--apply"]).expect_code(1).log, &["protective r1.hide", "--unmask"]);
    run(&job, &["redo", "2", "--apply", "--unmask"]).expect_code(0);
    assert_events(&job, [event(1, "bo", "p1")]);
}

#[test]
fn a_redo_shows_a_filter_the_parquet_row_that_the_rewrite_showed_it() {
    let mut job = job();
    job.declare_columns("ts TIMESTAMP, user STRING");
    deliver(&job, [PERSON, "bo"].map(|user| format!(r#"{{"ts":"2020-07-20","User":"{user}"}}"#)));
    define_erase(&mut job);
    assert_eq!(report(&job, ERASE)["dropped"], 1);
    assert_eq!([&report(&job, &["redo", "1", "--apply"])["written"], &job.verify()["events"]], [1, 1]);
}

#[test]
fn a_mask_is_applied_once_to_each_event_however_the_files_are_mixed() {
    let mut job = job();
    deliver(&job, (0..10).map(|id| event(id, "bo", "p7")).chain([r#"{"phone":"p7"}"#.to_owned()]));
    define_hide(&mut job);
    job.config.source("interceptors", "hide i1");
    deliver(&job, (10..20).map(|id| event(id, "bo", "p7")));
    run(&job, &["compact"]).expect_code(0);
    for changed in [10, 0] {
        assert_eq!(report(&job, &["rewrite", "--through", "hide", "--apply", "--purge"])["changed"], changed);
        assert_events(&job, (0..20).map(|id| event(id, "bo", "p00")));
    }
    assert_mentions(&run(&job, &["dead-letters", "list"]).stdout, &[r#"{"phone":"p00"}"#]);
    job.config.guest("onError", "fallback");
    run(&job, &["dead-letters", "replay", "--at", "hide"]).expect_code(0);
    run(&job, &["rewrite", "--through", "hide", "--apply"]).expect_code(0);
    assert_eq!(job.table.partitions()["dt=unknown"], [r#"{"phone":"p00"}"#]);

    job.config.source("interceptors.hide.replacement", "11");
    assert_mentions(&run(&job, &["rewrite", "--through", "hide"]).expect_code(1).stdout, &["with other settings"]);
}

#[test]
fn a_preview_changes_nothing_and_a_rejected_event_stays() {
    let mut job = job();
    let lines = [r#"{"ts":"2020-07-20","items":[1,2]}"#, r#"{"ts":"2020-07-20"}"#].map(str::to_owned);
    deliver(&job, lines.clone());
    define(&mut job, "rows", &[("type", "split"), ("field", "items")]);
    assert_mentions(&run(&job, &["rewrite", "--through", "rows"]).expect_code(1).stdout, &["becomes  1", "1 added"]);
    assert_events(&job, lines.clone());
    assert_mentions(
        &run(&job, &["rewrite", "--through", "rows", "--apply"]).expect_code(1).log,
        &["1 event", "rejected"],
    );
    assert_events(&job, ["1", "2", &lines[1]].map(str::to_owned));
}

#[test]
fn a_guest_with_state_sees_the_files_in_order() {
    let mut job = job();
    (0..3).for_each(|part| deliver(&job, (part * 5..part * 5 + 10).map(|id| event(id, "bo", "p1"))));
    define(&mut job, "once", &[("type", "dedupe"), ("field", "id")]);
    assert_eq!(report(&job, &["rewrite", "--through", "once", "--apply"])["dropped"], 10);
    assert_events(&job, (0..20).map(|id| event(id, "bo", "p1")));
}

#[test]
fn a_rewrite_of_one_partition_is_repeated_only_there() {
    let mut job = job();
    deliver(&job, (0..10).map(|id| event(id, "bo", "p7")));
    define_hide(&mut job);
    run(&job, &["rewrite", "--through", "hide", "dt=2020-07-21", "--apply"]).expect_code(0);
    run(&job, &["redo", "1", "--apply"]).expect_code(0);
    assert_events(&job, (0..10).map(|id| event(id, "bo", ["p7", "p00"][id as usize % 2])));
}

#[test]
fn parquet_rows_are_masked_and_erased() {
    let mut job = job();
    job.declare_columns("ts TIMESTAMP, id BIGINT, user STRING, phone STRING");
    deliver(&job, (0..4).map(|id| event(id, if id == 1 { PERSON } else { "bo" }, "p7")));
    define_erase(&mut job);
    define(&mut job, "hide", &[("type", "mask"), ("field", "phone")]);
    run(&job, &["rewrite", "--through", "erase,hide", "--apply", "--purge"]).expect_code(0);
    let rows = job.table.published().into_iter().flat_map(|file| parquet::rows(&job.table.bytes(&file)));
    let row = |id: u64| json!({"ts": format!("2020-07-2{}T10:00:00Z", id % 2), "id": id, "user": "bo", "phone": "***", "extra": Value::Null});
    assert_eq!(Vec::from_iter(rows), [0, 2, 3].map(row));
    assert_eq!((traces_of(&job, PERSON), &job.verify()["events"]), (vec![], &3.into()));
}

#[test]
fn a_sink_settles_which_interceptor_a_short_name_means() {
    let mut job = job();
    define_erase(&mut job);
    job.config.copy("sources.r1", "sources.r2").copy("sinks.k1", "sinks.k2").copy("channels.c1", "channels.c2");
    let (positions, other) = (job.path("conf/second.json"), job.path("other/dt=%{eventDate}"));
    job.config.set("sources", "r1 r2").set("sinks", "k1 k2").set("channels", "c1 c2");
    job.config.set("sources.r2.channels", "c2").set("sources.r2.positionFile", positions.display());
    job.config.set("sinks.k2.channel", "c2").set("sinks.k2.hdfs.path", other.display());
    job.config.set("sources.r2.interceptors.erase.equals", "bo");
    deliver(&job, [event(0, PERSON, "p1"), event(1, "bo", "p1")]);
    run(&job, &[ERASE, &["--sink", "k1"]].concat()).expect_code(0);
    assert_eq!(job.table.events(), [event(1, "bo", "p1")]);
}

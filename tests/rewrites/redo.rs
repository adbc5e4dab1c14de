//! `weir versions` and `weir redo`. The oracle is the numbered lines, each of which says where it belongs.

use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::Value;

use super::{assert_sound, command, report, run};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::{UNKNOWN, line, numbered, with_time};
use crate::support::log::Rotation;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::{wait_for, wait_until};

on_each_store!(a_kill_at_each_step_of_a_redo_loses_and_repeats_nothing);

/// Has the chain misfile events, reject those with bad times, drop those of one area, and alter the others.
fn make_bad(job: &mut Job) {
    job.config.source("interceptors", "i1 i2 i3").guest("timeZone", "Asia/Tokyo").guest("onError", "reject");
    let keys = [
        ("i2.type", "filter"),
        ("i2.contains", "Lhasa"),
        ("i2.excludeEvents", "true"),
        ("i3.type", "search_replace"),
        ("i3.searchPattern", "Huawei"),
        ("i3.replaceString", "Wrong"),
    ];
    keys.iter().for_each(|(key, value)| _ = job.config.source(&format!("interceptors.{key}"), value));
}

fn make_good(job: &mut Job) {
    job.config.source("interceptors", "i1");
    for key in ["i1.timeZone", "i1.onError", "i2.", "i3."] {
        job.config.remove(&format!("sources.r1.interceptors.{key}"));
    }
}

/// Delivers lines with the configured chain, which a start would otherwise compare with the last one.
fn deliver(job: &Job, numbers: Range<u64>) {
    fs::remove_dir_all(job.path("state/chains")).ok();
    job.log("a.log").append(numbered(numbers));
    job.drain();
}

/// Version 1 delivers the first and the last hundred of 300 lines, and version 2 the others.
fn damaged(mut job: Job) -> Job {
    deliver(&job, 0..100);
    make_bad(&mut job);
    deliver(&job, 100..200);
    make_good(&mut job);
    deliver(&job, 200..300);
    job
}

fn feed(job: &Job, agent: &mut Process, numbers: Range<u64>) {
    let log = job.log("a.log");
    log.append(numbered(numbers));
    agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));
}

fn versions(job: &Job) -> Vec<Value> {
    report(job, &["versions"])["versions"].as_array().unwrap().clone()
}

fn counts(version: &Value) -> [u64; 4] {
    ["read", "written", "dropped", "rejected"].map(|count| version[count].as_u64().unwrap())
}

/// What the bad chain makes of these lines.
fn bad_counts(numbers: Range<u64>) -> [u64; 4] {
    let rejected = numbers.clone().filter(|&number| line(number).partition == UNKNOWN).count() as u64;
    let dropped = numbers.clone().filter(|&number| line(number).partition != UNKNOWN && number % 3 == 2).count() as u64;
    [numbers.end - numbers.start, numbers.end - numbers.start - dropped - rejected, dropped, rejected]
}

fn mend_a_rotated_log_beside_its_agent(mut job: Job) {
    let mut agent = job.start();
    feed(&job, &mut agent, 0..1500);
    make_bad(&mut job);
    run(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 1500..3000);
    job.log("a.log").append(numbered(3000..4000));
    agent.kill();
    job.log("a.log").rotate(Rotation::Rename);
    let mut agent = job.start();
    feed(&job, &mut agent, 4000..5000);
    make_good(&mut job);
    run(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 5000..6000);
    agent.stop();
    assert!(Command::new("gzip").arg(job.log("a.log").generation(1)).status().unwrap().success());
    run(&job, &["compact", "--delete-originals"]).expect_code(0);

    let mut agent = job.start();
    let [good, bad] = versions(&job).try_into().unwrap();
    assert_eq!([counts(&good), counts(&bad)], [[2500, 2500, 0, 0], bad_counts(1500..5000)]);
    assert_eq!((&good["isCurrent"], &bad["gone"]), (&true.into(), &0.into()));
    let digest = bad["guests"][1]["digest"].as_str().unwrap();
    assert_eq!(report(&job, &["partitions", "--guest", digest])["droppedEvents"], counts(&bad)[2]);

    let (before, preview) = (job.table.published(), report(&job, &["redo", "2"]));
    assert_eq!((job.table.published(), job.dead_letters().len() as u64), (before, counts(&bad)[3]));
    assert_eq!([&preview["difference"]["added"], &preview["difference"]["removed"]], [3500, counts(&bad)[1]]);
    feed(&job, &mut agent, 6000..6500);
    assert_eq!(counts(&report(&job, &["redo", "2", "--apply"])), [3500, 3500, 0, 0]);
    assert_mentions(&run(&job, &["redo", "2", "--apply"]).expect_code(0).stdout, &["nothing left"]);
    agent.stop();
    assert_sound(&job, 0..6500);
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
fn a_redo_mends_the_table_of_a_log_that_has_been_rotated_and_compressed() {
    mend_a_rotated_log_beside_its_agent(Job::unchanged(Store::Local));
}

#[test]
fn a_redo_mends_a_parquet_table() {
    let mut job = Job::unchanged(Store::Local);
    job.write_parquet();
    mend_a_rotated_log_beside_its_agent(job);
}

#[test]
fn a_redo_mends_a_table_behind_a_file_channel() {
    let mut job = Job::reference(Store::Local);
    let folder = job.path("channel");
    job.config.set("channels.c1.type", "file").set("channels.c1.dataDirs", folder.display());
    let job = damaged(job);
    assert_eq!(counts(&versions(&job)[1]), bad_counts(100..200));
    run(&job, &["redo", "2", "--apply"]).expect_code(0);
    assert_sound(&job, 0..300);
    assert_mentions(&run(&job, &["dead-letters", "list"]).stdout, &["0 dead letters"]);

    let (mut agent, mut lines) = (job.start(), 300);
    let mut redo = Process::spawn(&mut command(&job, &["redo", "1", "--apply"]));
    agent.wait_until("the redo of the busy version to end", || {
        job.log("a.log").append(numbered(lines..lines + 1));
        lines += 1;
        redo.has_exited()
    });
    redo.wait().expect_code(0);
    agent.stop();
    job.drain();
    assert_sound(&job, 0..lines);
    assert_eq!(counts(&versions(&job)[0]), [lines, lines, 0, 0]);
}

#[test]
fn a_redo_writes_each_format_as_the_sink_does() {
    let formats: [&[(&str, &str)]; 4] = [
        &[("hdfs.fileType", "CompressedStream"), ("hdfs.codeC", "gzip")],
        &[("hdfs.fileType", "DataStream"), ("serializer", "avro_event")],
        &[("hdfs.fileType", "DataStream"), ("serializer", "header_and_text")],
        &[("hdfs.writeFormat", "Text"), ("hdfs.codeC", "snappy")],
    ];
    for keys in formats {
        let mut job = Job::reference(Store::Local);
        keys.iter().for_each(|(key, value)| _ = job.config.set(&format!("sinks.k1.{key}"), value));
        deliver(&job, 0..300);
        let difference = &report(&job, &["redo", "1"])["difference"];
        assert_eq!([&difference["same"], &difference["added"]], [300, 0], "{keys:?}");
        run(&job, &["redo", "1", "--apply"]).expect_code(0);
        assert_eq!(report(&job, &["redo", "1"])["difference"]["same"], 300, "{keys:?}");
        assert_eq!(job.verify()["events"], 300);
    }
}

fn mend_a_topic_of_two_agents(is_parquet: bool) {
    let topic = Kafka::shared().topic_with(&format!("redo-{is_parquet}"), 6, &[("retention.ms", "86400000")]);
    let mut job = Job::reading(&topic, Store::hdfs());
    if is_parquet {
        job.write_parquet();
    }
    let start = |job: &Job, state: &str| {
        fs::create_dir_all(job.path(state)).unwrap();
        std::os::unix::fs::symlink(
            fs::read_link(job.path("state/compiled")).unwrap(),
            job.path(state).join("compiled"),
        )
        .ok();
        let mut agent =
            Process::spawn(job.weir().args(["run", "--no-reload-conf", "--state-dir", state, "-f"]).arg(job.save()));
        agent.wait_for_log("assigned ");
        agent
    };
    let force = |job: &Job, state: &str| {
        job.save();
        Process::spawn(job.weir().args(["reload", "--force", "--state-dir", state])).wait().expect_code(0);
    };
    let (mut first, second) = (start(&job, "one"), start(&job, "two"));
    let flood = topic.keep_adding();
    topic.wait_until_read(&mut first);
    make_bad(&mut job);
    for state in ["one", "two"] {
        force(&job, state);
        topic.wait_until_read(&mut first);
    }
    second.kill();
    topic.wait_until_read(&mut first);
    let second = start(&job, "two");
    topic.wait_until_read(&mut first);
    make_good(&mut job);
    for state in ["two", "one"] {
        force(&job, state);
        topic.wait_until_read(&mut first);
    }
    second.stop();
    topic.wait_until_read(&mut first);
    first.stop();
    run(&job, &["compact"]).expect_code(0);

    let mut agent = start(&job, "one");
    let [_, bad] = versions(&job).try_into().unwrap();
    assert!(counts(&bad).iter().all(|&count| count > 0) && bad["heldUntil"].is_i64(), "{bad}");
    assert_eq!(report(&job, &["redo", "2", "--apply"])["written"], bad["read"]);
    let written = flood.stop();
    topic.wait_until_read(&mut agent);
    agent.stop();
    assert_sound(&job, written);
    assert_mentions(&run(&job, &["dead-letters", "list"]).stdout, &["0 dead letters"]);
}

#[test]
#[ignore = "needs Java"]
fn a_redo_mends_what_two_agents_made_of_a_topic_through_a_kill_and_a_compaction() {
    mend_a_topic_of_two_agents(false);
}

#[test]
#[ignore = "needs Java"]
fn a_redo_mends_the_parquet_that_two_agents_made_of_a_topic() {
    mend_a_topic_of_two_agents(true);
}

#[test]
#[ignore = "needs Java"]
fn a_redo_names_the_offsets_that_kafka_has_deleted_and_does_the_rest_only_when_told() {
    let topic = Kafka::shared().topic(1);
    let mut job = Job::reading(&topic, Store::Local);
    job.config.guest("timeZone", "Asia/Tokyo");
    for _ in 0..2 {
        topic.add(100);
        job.drain();
    }
    job.config.remove("sources.r1.interceptors.i1.timeZone");
    topic.delete_before(0, 40);
    let (before, refused) = (job.table.published(), run(&job, &["redo", "1", "--apply"]).expect_code(1));
    assert_mentions(&refused.output(), &["offsets 0 to 39 of", "100 events cannot be redone", "--partial"]);
    assert_eq!((job.table.published(), &versions(&job)[0]["gone"]), (before, &100.into()));

    assert_eq!(report(&job, &["redo", "1", "--apply", "--partial"])["read"], 100);
    let partitions = job.table.partitions();
    let is_home =
        |number| partitions[line(number).partition].contains(&String::from_utf8_lossy(&line(number).body).into());
    assert!((100..200).all(is_home) && !(0..100).all(is_home) && job.table.events().len() == 200);

    let topic = topic.made_again();
    topic.add(300);
    assert_mentions(&run(&job, &["redo", "2"]).expect_code(1).stdout, &["offsets 100 to 199", "created again"]);
}

#[test]
fn a_redo_changes_nothing_if_its_log_is_gone_or_has_been_edited() {
    let job = damaged(Job::reference(Store::Local));
    let (before, log) = (job.table.published(), job.log("a.log"));
    let edited = [numbered(0..190), numbered(1190..1200), numbered(200..300)].concat();
    for (text, cause) in [(edited, "has been changed"), (numbered(1000..1300), "no file in the log's folder")] {
        log.rewrite(text);
        let refused = run(&job, &["redo", "2", "--apply"]).expect_code(1).output();
        assert_mentions(&refused, &[&format!("bytes {} to ", numbered(0..100).len()), cause]);
        assert_eq!(job.table.published(), before);
    }
}

#[test]
fn a_redo_refuses_what_depends_on_the_clock() {
    let mut job = damaged(Job::reference(Store::Local));
    let (good, by_time) = (job.config.clone(), job.table.path("dt=%Y-%m-%d"));
    let stamp = [("sources.r1.interceptors.i1.type", "timestamp"), ("sinks.k1.hdfs.path", &*by_time)];
    let cases: [(&[(&str, &str)], &str); 4] = [
        (&[("sources.r1.interceptors.i1.maxPast", "30d")], "maxPast = 30d"),
        (&[("sources.r1.interceptors.i1.onError", "now")], "onError = now"),
        (&[("sinks.k1.hdfs.useLocalTimeStamp", "true"), stamp[1]], "useLocalTimeStamp"),
        (&stamp, "type = timestamp"),
    ];
    for (keys, cause) in cases {
        job.config = good.clone();
        keys.iter().for_each(|(key, value)| _ = job.config.set(key, value));
        assert_mentions(&run(&job, &["redo", "2", "--apply"]).expect_code(1).log, &[cause, "today"]);
    }
}

#[test]
fn a_time_that_was_too_far_ahead_stays_bad_in_each_redo() {
    let (mut job, now) = (Job::reference(Store::Local), || chrono::Utc::now().timestamp_millis());
    job.config.guest("maxFuture", "1s");
    // On a slow machine the time may have come before the drain has read the line.
    let time = wait_for("a line from the future", || {
        let time = now() + 4000;
        job.log("a.log").append([with_time(0, &time.to_string()), b"\n".to_vec()].concat());
        job.drain();
        job.table.partitions().contains_key(UNKNOWN).then_some(time)
    });
    wait_until("its time to come", || now() > time);
    let before = job.table.partitions();
    for _ in 0..2 {
        run(&job, &["redo", "1", "--apply"]).expect_code(0);
        assert_eq!(job.table.partitions(), before);
    }
}

#[test]
fn a_redo_replaces_the_rows_of_replayed_letters_and_sends_nothing_to_other_sinks() {
    let mut job = damaged(Job::reference(Store::Local));
    run(&job, &["dead-letters", "replay"]).expect_code(0);
    job.config
        .set("channels", "c1 c2")
        .set("sinks", "k1 k2")
        .source("channels", "c1 c2")
        .set("channels.c2.type", "memory");
    job.config.set("sinks.k2.type", "logger").set("sinks.k2.channel", "c2");
    assert_eq!(run(&job, &["redo", "2", "--apply"]).expect_code(0).log, "");
    assert_sound(&job, 0..300);
}

#[test]
fn a_redo_supersedes_the_letters_that_an_agent_has_not_published_yet() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("field", "app_active.tiem").guest("onError", "reject");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.config.remove("sources.r1.interceptors.i1.field");
    make_good(&mut job);
    run(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 100..200);
    assert_eq!(report(&job, &["redo", "1", "--apply"])["oldLetters"], 100);
    agent.stop();
    assert_sound(&job, 0..200);
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
fn a_redo_with_a_bad_chain_can_be_redone() {
    let mut job = Job::reference(Store::Local);
    deliver(&job, 0..300);
    make_bad(&mut job);
    assert_eq!(counts(&report(&job, &["redo", "1", "--apply"])), bad_counts(0..300));
    assert_eq!(job.dead_letters().len() as u64, bad_counts(0..300)[3]);
    make_good(&mut job);
    run(&job, &["redo", "2", "--apply"]).expect_code(0);
    assert_sound(&job, 0..300);
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
fn a_rollback_prints_the_redo_that_finishes_its_job() {
    let mut job = Job::unchanged(Store::Local);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.config.guest("timeZone", "Asia/Tokyo");
    run(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 100..200);
    assert_mentions(&job.status(), &["only its settings"]);
    let printed = report(&job, &["rollback", "i1"])["redo"][0].as_str().unwrap().to_owned();
    assert!(printed.starts_with("weir redo 2 -f "), "{printed}");
    Process::spawn(job.weir().args(printed.split(' ').skip(1)).arg("--apply")).wait().expect_code(0);
    agent.stop();
    assert_sound(&job, 0..200);
}

#[test]
fn a_redo_waits_for_no_agent_that_is_down_and_works_once_its_files_are_published() {
    let job = Job::reference(Store::Local);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    agent.kill();
    assert_mentions(&run(&job, &["redo", "1", "--apply", "--wait", "2s"]).expect_code(1).log, &["weir recover"]);
    job.drain();
    assert_eq!(report(&job, &["redo", "1", "--apply"])["oldRows"], 100);
    assert_sound(&job, 0..100);
}

fn a_kill_at_each_step_of_a_redo_loses_and_repeats_nothing(store: Store) {
    let mut job = damaged(Job::reference(store));
    run(&job, &["compact"]).expect_code(0);
    let steps = [
        "rewrite-before-close",
        "rewrite-before-head",
        "rewrite-after-head",
        "rewrite-after-leaving",
        "rewrite-before-in",
        "rewrite-before-done",
        "redo-before-letters",
        "redo-between-letters",
    ];
    // The redos take turns with the two chains, so each has rows and letters to replace.
    for (round, step) in steps.into_iter().enumerate() {
        let (is_good, version) = (round % 2 == 0, if round % 2 == 0 { "2" } else { "1" });
        if is_good {
            make_good(&mut job)
        } else {
            make_bad(&mut job)
        }
        let args = ["redo", version, "--apply"];
        assert!(
            Process::spawn(command(&job, &args).env("FAILPOINTS", format!("{step}=return"))).wait().was_aborted(),
            "{step}"
        );
        run(&job, &args).expect_code(0);
        let [_, written, _, rejected] = if is_good { [0, 300, 0, 0] } else { bad_counts(0..300) };
        assert_eq!(
            [job.table.events().len(), job.dead_letters().len()],
            [written as usize, rejected as usize],
            "{step}"
        );
        run(&job, &["verify"]).expect_code(0);
    }
    make_good(&mut job);
    run(&job, &["redo", "2", "--apply"]).expect_code(0);
    assert_sound(&job, 0..300);
}

#[test]
fn an_agent_finishes_the_exchange_and_the_letters_of_a_dead_redo_while_no_marker_shows() {
    let mut job = Job::reference(Store::Local);
    job.config.sink("complete.after", "1h").sink("complete.maxBadShare", "100%");
    let job = damaged(job);
    let marker = || job.table.store.read(&job.table.path("dt=2020-07-21/_SUCCESS"));
    assert!(marker().is_some());
    let mut killed = command(&job, &["redo", "2", "--apply"]);
    assert!(Process::spawn(killed.env("FAILPOINTS", "rewrite-before-in=return")).wait().was_aborted());
    assert_eq!(marker(), None);

    let mut agent = job.start();
    agent.wait_until("the letters to go", || job.dead_letters().is_empty() && job.table.staged().is_empty());
    agent.stop();
    assert_sound(&job, 0..300);
    let marker: Value = serde_json::from_slice(&marker().unwrap()).unwrap();
    assert_eq!(marker["events"], job.table.partitions()["dt=2020-07-21"].len());
}

#[test]
fn the_demo_mends_a_bad_swap() {
    let job = Job::reference(Store::Local);
    let shown =
        Process::spawn(job.weir().args(["demo", "--redo", "demo", "--events", "2000"])).wait().expect_code(0).stdout;
    assert_mentions(
        &shown,
        &["weir redo 2 -f", "moved: in dt=", "Sound by", "The log has 2000 lines, and the table has 2000."],
    );
}

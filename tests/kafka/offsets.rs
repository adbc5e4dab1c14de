//! Where reading starts, the `weir offsets` commands, and records that are deleted before they are read.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{assert_gaps, plain_job, topic_and_job};
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::network::ClosedPort;
use crate::support::store::Store;
use crate::support::{assert_mentions, files_below};

/// One field of the output of `weir offsets show`, for each partition.
#[track_caller]
fn shown(job: &Job, field: &str) -> Value {
    let report = job.run(&["offsets", "show", "--json"]).expect_code(0).json();
    report["partitions"].as_array().unwrap().iter().map(|partition| partition[field].clone()).collect()
}

#[test]
#[ignore = "needs Java"]
fn a_new_group_starts_at_the_end_and_a_crash_does_not_move_that() {
    let (topic, mut job) = topic_and_job(2, Store::Local);
    job.config.remove("sources.r1.kafka.consumer.auto.offset.reset");
    let skipped = topic.add(100);
    job.join().kill();
    let all = topic.add(100);
    job.drain();
    job.table.assert_exactly_once(skipped.end..all.end);
}

#[test]
#[ignore = "needs Java"]
fn lag_monitors_and_show_agree_on_where_the_group_is() {
    let (topic, job) = topic_and_job(2, Store::hdfs());
    assert_eq!(shown(&job, "position"), json!([null, null]));
    topic.add(200);
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);
    assert!(shown(&job, "owner").as_array().unwrap().iter().all(Value::is_string));
    agent.stop();

    topic.add(60);
    topic.delete_before(1, 10);
    for commit in topic.observer().commits() {
        assert!(commit.is_some_and(|(offset, metadata)| offset == 100 && metadata.starts_with("weir:")));
    }
    let report = job.run(&["offsets", "show", "--json"]).expect_code(0).json();
    let expected = json!({
        "source": "r1", "topic": topic.name, "partition": 1, "position": 100, "committed": 100,
        "earliest": 10, "latest": 130, "lag": 30, "owner": null,
    });
    assert_eq!(report["partitions"][1], expected);
    assert_mentions(&job.run(&["offsets", "show"]).expect_code(0).stdout, &[&format!("{}-1", topic.name), "130"]);
}

#[test]
#[ignore = "needs Java"]
fn a_reset_moves_the_group_to_either_end_a_time_or_a_number() {
    let topic = Kafka::shared().topic(2);
    let job = plain_job(&topic);
    for minute in 0..10 {
        let record =
            |partition| topic.record(partition).payload(b"tick").timestamp(1_595_289_600_000 + minute * 60_000);
        (0..2).for_each(|partition| topic.enqueue(record(partition)));
    }
    topic.flush();
    job.drain();

    let cases: [(&[&str], _); 6] = [
        (&["earliest", "--dry-run"], [10, 10]),
        (&["earliest"], [0, 0]),
        // Repeating a reset must take effect again.
        (&["earliest"], [0, 0]),
        (&["2020-07-21T08:06:30+08:00"], [7, 7]),
        (&["4", "--topic", &topic.name, "--partition", "1"], [10, 4]),
        (&["2030-01-01T00:00:00Z", "--source", "r1"], [10, 10]),
    ];
    for (arguments, positions) in cases {
        job.run(&[&["offsets", "reset", "--to"], arguments].concat()).expect_code(0);
        assert_eq!(shown(&job, "position"), json!(positions), "{arguments:?}");
        assert_eq!(job.drain()["written"], 20 - positions.iter().sum::<i32>(), "{arguments:?}");
    }
    job.run(&["verify", "--acknowledge"]).expect_code(0);

    // The records that a reset skips or rereads are recorded as gaps and repeats, even though the reset was deliberate.
    let streams = [0, 1].map(|partition| format!("{}-{partition}", topic.name));
    topic.add(10);
    job.run(&["offsets", "reset", "--to", "latest"]).expect_code(0);
    job.run(&["offsets", "reset", "--to", "8", "--partition", "1"]).expect_code(0);
    assert_eq!(job.run(&["run", "--drain", "--json"]).expect_code(1).json()["written"], 7);
    assert_gaps(&job, &[("gap", &streams[0], 10, Some(15)), ("repeat", &streams[1], 8, Some(10))]);
    assert_mentions(&job.run(&["offsets", "reset", "--to", "99"]).expect_code(1).log, &["0 to 15"]);
    job.run(&["offsets", "reset", "--to", "yesterday"]).expect_code(2);
}

#[test]
#[ignore = "needs Java"]
fn a_reset_is_refused_while_an_agent_runs() {
    let (topic, mut job) = topic_and_job(2, Store::Local);
    job.consumer("session.timeout.ms", "120000");
    let written = topic.add(200);
    let mut agent = job.join();
    topic.wait_until_read(&mut agent);
    assert_mentions(&job.run(&["offsets", "reset", "--to", "earliest"]).expect_code(1).log, &["stop"]);
    agent.stop();
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn offsets_that_another_tool_set_are_adopted_once_even_across_a_crash() {
    let (topic, job) = topic_and_job(2, Store::Local);
    topic.observer().commit(&[50, 50]);
    let written = topic.add(1000);
    // The crash comes after the ledger's commit, while Kafka still has the other tool's offsets.
    assert!(job.spawn_failing("before-kafka-commit=return").wait().was_aborted());
    job.drain();
    job.table.assert_exactly_once(100..written.end);
}

#[test]
#[ignore = "needs Java"]
fn records_that_retention_removed_are_reported_and_counted() {
    let (topic, mut job) = topic_and_job(1, Store::Local);
    // The remaining records are read, whatever `auto.offset.reset` says.
    job.consumer("auto.offset.reset", "latest");
    job.drain();
    let written = topic.add(1000);
    topic.delete_before(0, 300);

    let exit = job.run(&["run", "--drain", "--json"]).expect_code(1);
    assert_mentions(&exit.logged_at("ERROR").concat(), &["retention", "300", &format!("{}-0", topic.name)]);
    assert_eq!(exit.json()["counters"]["r1.lost-offsets"], 300);
    job.table.assert_exactly_once(300..written.end);
    assert_gaps(&job, &[("gap", &format!("{}-0", topic.name), 0, Some(300))]);
    assert_eq!(job.run(&["run", "--drain"]).expect_code(0).logged_at("ERROR"), [""; 0]);
}

#[test]
#[ignore = "needs Java"]
fn a_backlog_close_to_retention_is_warned_of_while_the_sink_is_down() {
    let topic = Kafka::shared().topic_with("short-lived", 1, &[("retention.ms", "36000000")]);
    let mut job = plain_job(&topic);
    job.partition_by("%{topic}");
    job.drain();
    Store::Local.forbid(&job.table.path(&topic.name));
    let nine_hours_ago = chrono::Utc::now().timestamp_millis() - 9 * 3_600_000;
    topic.enqueue(topic.record(0).payload(b"old").timestamp(nine_hours_ago));
    topic.flush();

    job.spawn().wait_for_log("retention is close");
}

#[test]
#[ignore = "needs Java"]
fn a_position_past_the_topics_end_stops_the_agent_until_a_reset() {
    let (topic, job) = topic_and_job(1, Store::Local);
    let written = topic.add(100);
    topic.observer().commit(&[5000]);
    assert_mentions(&job.spawn().wait().expect_code(1).log, &["5000", "weir offsets reset"]);
    job.run(&["offsets", "reset", "--to", "earliest"]).expect_code(0);
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn a_drain_does_not_take_a_position_past_the_end_for_finished() {
    let (topic, job) = topic_and_job(1, Store::Local);
    topic.observer().commit(&[5000]);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["5000", "weir offsets reset"]);
}

#[test]
#[ignore = "needs Java"]
fn a_reset_to_committed_does_not_go_back_behind_the_ledger() {
    let (topic, job) = topic_and_job(1, Store::Local);
    let mut agent = job.spawn_failing("before-kafka-commit=1*off->return");
    agent.wait_until("the first commit", || topic.observer().commits()[0].is_some());
    let written = topic.add(100);
    assert!(agent.wait().was_aborted());
    assert_ne!(shown(&job, "position"), shown(&job, "committed"));
    let reset = || job.run(&["offsets", "reset", "--to", "committed"]).output().contains("Reset 1 partition");
    crate::support::wait::wait_until("Kafka to miss the agent", reset);
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn a_ledger_that_is_put_back_with_its_backups_is_refused_until_a_reset_says_what_the_table_holds() {
    for (put_back, target) in [("_weir", "committed"), ("", "ledger")] {
        let topic = Kafka::shared().topic(2);
        let job = Job::on_defaults(&topic, Store::Local);
        let (folder, copy) = (job.table.path(put_back), job.path("copy"));
        job.drain();
        topic.add(200);
        job.drain();
        assert!(Command::new("cp").arg("-a").arg(&folder).arg(&copy).status().unwrap().success());
        topic.add(200);
        job.drain();
        fs::remove_dir_all(&folder).unwrap();
        fs::rename(&copy, &folder).unwrap();
        let written = topic.add(200);

        let state = || (files_below(job.table.root.as_ref()), topic.observer().commits());
        let before = state();
        assert_mentions(&job.spawn().wait().expect_code(1).log, &["an older copy", &format!("--to {target}")]);
        assert_eq!(state(), before);
        job.run(&["offsets", "reset", "--to", target]).expect_code(0);
        // The restored manifest has no record of what was delivered after the copy was made.
        job.run(&["run", "--drain"]).expect_code((target == "committed").into());
        job.table.assert_exactly_once(written);
    }
}

#[test]
#[ignore = "needs Java"]
fn retention_is_watched_and_lag_is_shown_while_the_ledger_is_unreachable() {
    let (topic, dead) = (Kafka::shared().topic_with("fleeting", 1, &[("retention.ms", "36000000")]), ClosedPort::new());
    let mut job = plain_job(&topic);
    job.config.sink("path", format!("hdfs://{}/logs", dead.address()));
    topic.observer().commit(&[0]);
    let nine_hours_ago = chrono::Utc::now().timestamp_millis() - 9 * 3_600_000;
    topic.enqueue(topic.record(0).payload(b"old").timestamp(nine_hours_ago));
    topic.flush();

    job.spawn().wait_for_log("retention is close");
    assert_eq!(shown(&job, "lag"), json!([1]));
}

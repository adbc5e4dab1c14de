//! `weir run --drain --from … --until …`.

use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::line;
use crate::support::process::Process;
use crate::support::store::Store;

#[track_caller]
fn backfill(job: &Job, bounds: &[&str]) -> Value {
    job.run(&[&["run", "--drain", "--json"], bounds].concat()).expect_code(0).json()
}

#[test]
#[ignore = "needs Java"]
fn a_backfill_runs_beside_the_agent_and_reads_each_offset_once_however_it_is_repeated() {
    let topic = Kafka::shared().topic(3);
    let mut job = Job::on_defaults(&topic, Store::hdfs());
    job.config.sink("complete.after", "1h").sink("complete.maxBadShare", "100%").sink("complete.reviseAfter", "1s");
    topic.add(3000);
    let mut agent = job.start();
    agent.wait_for_log("assigned ");
    topic.wait_until_read(&mut agent);
    let written = topic.add(300);
    topic.wait_until_read(&mut agent);
    let (assignments, offsets) = (agent.assignments(), topic.observer().offsets());

    let mut killed = job.command(&["run", "--drain", "--from", "100", "--until", "400"]);
    assert!(Process::spawn(killed.env("FAILPOINTS", "before-publish=return")).wait().was_aborted());
    backfill(&job, &["--from", "100", "--until", "400"]);
    assert_eq!(backfill(&job, &["--from", "100", "--until", "400"])["read"], 0);
    job.verify();
    assert_eq!(backfill(&job, &["--from", "earliest"])["read"], 3000 - 900);
    assert_eq!((agent.assignments(), topic.observer().offsets()), (assignments, offsets));

    let counted = |day: &str| {
        serde_json::from_slice::<Value>(&job.table.store.read(&job.table.path(&format!("{day}/_SUCCESS")))?).ok()
    };
    let expected = (0..written.end).filter(|&number| line(number).partition == "dt=2020-07-19").count();
    agent.wait_until("the marker", || counted("dt=2020-07-19").is_some_and(|it| it["events"] == expected));
    agent.wait_until("the requests to be taken", || job.table.store.list(&job.table.path("_weir/requests")).is_empty());
    agent.stop();
    job.table.assert_exactly_once(0..written.end);
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn a_backfill_between_two_times_marks_no_partition_and_leaves_its_letters_to_the_agent() {
    let topic = Kafka::shared().topic(1);
    let mut job = Job::on_defaults(&topic, Store::Local);
    job.config.sink("complete.after", "1h").guest("onError", "reject");
    let start = chrono::Utc::now() - chrono::TimeDelta::hours(1);
    for number in 0..300 {
        topic.enqueue(
            topic.record(0).payload(&line(number).body).timestamp(start.timestamp_millis() + number as i64 * 1000),
        );
    }
    topic.flush();
    let time = |seconds| (start + chrono::TimeDelta::seconds(seconds)).to_rfc3339();
    let counts = backfill(&job, &["--from", &time(50), "--until", &time(250)]);
    let rejected = (50..250).filter(|&number| line(number).partition == "dt=unknow").count();
    assert_eq!([&counts["read"], &counts["rejected"]], [200, rejected]);
    assert_eq!(job.table.store.read(&job.table.path("dt=2020-07-21/_SUCCESS")), None);
    assert_mentions(&job.run(&["dead-letters", "list"]).stdout, &[&format!("{rejected} dead letters")]);

    job.config.remove("sources.r1.interceptors.i1.onError");
    job.run(&["redo", "1", "--apply"]).expect_code(0);
    assert_eq!((job.table.events().len(), job.run(&["dead-letters", "list", "--json"]).stdout), (200, String::new()));
    assert_mentions(&job.run(&["run", "--drain", "--from", "9", "--until", "3"]).expect_code(1).log, &["not before"]);
}

//! A file channel that holds Kafka's events on disk, because `spool = always`.

use super::topic_and_job;
use crate::file_channel::{assert_empty, segments, with_channel, without};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::store::Store;

#[test]
#[ignore = "needs Java"]
fn records_pass_the_disk_exactly_once_and_are_never_left_on_it() {
    let (topic, job) = topic_and_job(2, Store::Local);
    let mut job = with_channel(job);
    job.config.set("channels.c1.spool", "always");
    topic.add(1000);
    assert!(job.spawn_failing("files-after-commit=return").wait().was_aborted());
    let written = topic.add(1000);
    without(&mut job, "sinks", Job::drain);
    assert_eq!(topic.observer().offsets(), topic.ends());
    assert!(!segments(&job).is_empty());

    job.config.set("channels.c1.spool", "auto");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["events wait", "spool"]);

    job.config.set("channels.c1.spool", "always");
    job.drain();
    job.table.assert_exactly_once(written);
    assert_empty(&job);
    job.config.set("channels.c1.spool", "auto");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["offsets reset --to committed"]);
    job.run(&["offsets", "reset", "--to", "committed"]).expect_code(0);
    let written = topic.add(100);
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
#[ignore = "needs Java"]
fn hosts_with_a_disk_each_share_a_group_only_when_they_share_no_ledger() {
    let (topic, job) = topic_and_job(2, Store::Local);
    let mut job = with_channel(job);
    job.config.set("channels.c1.spool", "always");
    let on_host = |job: &mut Job, disk: &str| {
        let disk = job.path(disk);
        job.config.set("channels.c1.dataDirs", disk.display());
        job.run(&["run", "--drain"])
    };
    topic.add(500);
    on_host(&mut job, "one").expect_code(0);
    assert_mentions(&on_host(&mut job, "other").expect_code(1).log, &["ledger.shared = false"]);

    job.config.source("ledger.shared", false);
    assert_mentions(&job.run(&["check"]).expect_code(0).stdout, &["at least once"]);
    for disk in ["other", "one", "other"] {
        let written = topic.add(500);
        on_host(&mut job, disk).expect_code(0);
        job.table.assert_exactly_once(written);
    }
}

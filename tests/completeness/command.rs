//! The notification command is called at least once for each partition, and its failures never block the flow.

use std::fs;

use super::{DAY, at_noon, wait_for_marker, with_markers};
use crate::support::job::Job;
use crate::support::store::Store;

/// The notification command. It hangs while a file named `hang` exists, and fails while a file named `fail` exists.
const SCRIPT: &str = r#"
test -e hang && sleep 600
test -e fail && { echo "the metastore is down" >&2; exit 3; }
test "$WEIR_LOCATION" = "$WEIR_TABLE/$WEIR_PARTITION" && test "$*" = "--to a,b --to c" || exit 4
printf '%s\n' "$WEIR_OCCASION|$WEIR_PARTITION|$WEIR_REVISION|$WEIR_EVENTS" >> heard
"#;

fn with_notifier(mut job: Job) -> Job {
    fs::write(job.path("tell.sh"), SCRIPT).unwrap();
    job.config.sink("notify.command", "/bin/sh tell.sh --to a,b --to c");
    job
}

fn heard(job: &Job) -> Vec<String> {
    fs::read_to_string(job.path("heard")).unwrap_or_default().lines().map(str::to_owned).collect()
}

#[test]
fn a_command_that_hangs_or_fails_is_run_again_and_holds_nothing_up() {
    let mut job = with_notifier(with_markers(Job::reference(Store::Local)));
    job.config.sink("notify.timeout", "1s");
    ["hang", "fail"].iter().for_each(|name| fs::write(job.path(name), "").unwrap());
    job.log("a.log").append(at_noon(0..10));
    let mut agent = job.start();
    wait_for_marker(&job, &mut agent, DAY, 1);
    agent.wait_for_log("does not end within 1s");
    fs::remove_file(job.path("hang")).unwrap();
    agent.wait_for_log("the metastore is down");
    job.log("a.log").append(at_noon(10..11));
    wait_for_marker(&job, &mut agent, DAY, 2);
    agent.kill();

    fs::remove_file(job.path("fail")).unwrap();
    let mut agent = job.start();
    agent.wait_until("three calls", || heard(&job).len() >= 3);
    assert_eq!(
        heard(&job),
        [format!("appeared|{DAY}||"), format!("complete|{DAY}|1|10"), format!("revised|{DAY}|2|11")]
    );
    agent.stop();
}

#[test]
fn a_crash_before_the_command_or_after_it_loses_no_call() {
    for step in ["marker-before-agenda", "after-notify"] {
        let job = with_notifier(with_markers(Job::reference(Store::Local)));
        job.log("a.log").append(at_noon(0..10));
        assert!(job.spawn_failing(&format!("{step}=return")).wait().was_aborted());
        job.drain();
        let mut calls = heard(&job);
        calls.dedup();
        assert_eq!(calls, [format!("appeared|{DAY}||"), format!("complete|{DAY}|1|10")], "after {step}");
    }
}

#[test]
fn a_partition_with_no_period_appears_and_its_name_stays_text() {
    let mut job = with_notifier(Job::reference(Store::Local));
    job.config.guest("fallback", "$(touch run); `touch run` 九江");
    job.log("a.log").append("no time\n");
    job.drain();
    assert_eq!(heard(&job), ["appeared|dt=$(touch run); `touch run` 九江||"]);
    assert!(!job.path("run").exists());
}

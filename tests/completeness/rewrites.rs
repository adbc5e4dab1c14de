//! No marker is written during a rewrite of its partition, and a partition that a rewrite creates gets a marker.

use std::fs;

use super::{DAY, assert_counts_are_exact, at_noon, marker, wait_for_marker, with_markers};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;

const REPARTITION: &[&str] = &["repartition", "--through", "i1", "--apply"];

on_each_store!(a_partition_that_a_repair_makes_is_marked);

fn run(job: &Job, args: &[&str], failpoints: Option<&str>) -> Exit {
    let mut command = job.command(args);
    command.arg("--state-dir").arg(job.path("state")).envs(failpoints.map(|it| ("FAILPOINTS", it)));
    Process::spawn(&mut command).wait()
}

fn misfile(job: &mut Job) {
    job.config.guest("field", "app_active.tiem");
    job.log("a.log").append(at_noon(0..20));
    job.drain();
    job.config.remove("sources.r1.interceptors.i1.field");
}

#[test]
fn a_partition_has_no_marker_while_a_rewrite_holds_its_files() {
    let mut job = Job::reference(Store::Local);
    job.config.sink("rollCount", 5);
    job.log("a.log").append(at_noon(0..20));
    job.drain();
    let job = with_markers(job);
    for (revision, events) in [(1, 21), (3, 22)] {
        assert!(run(&job, &["compact"], Some("rewrite-after-leaving=return")).was_aborted());
        job.log("a.log").append(at_noon(events - 1..events));
        assert_mentions(&job.run(&["run", "--drain"]).output(), &["`weir compact` has not finished"]);
        assert_eq!(marker(&job.table, DAY), None);

        // This command finishes the interrupted rewrite, and finds nothing else to do.
        run(&job, REPARTITION, None).expect_code(0);
        job.drain();
        let found = marker(&job.table, DAY).unwrap();
        assert!(found["events"] == events && found["revision"].as_u64() <= Some(revision), "{found}");
        assert_counts_are_exact(&job.table, DAY);
    }
}

fn a_partition_that_a_repair_makes_is_marked(store: Store) {
    let mut job = with_markers(Job::reference(store));
    misfile(&mut job);
    assert!(run(&job, REPARTITION, Some("rewrite-before-markers=return")).was_aborted());
    run(&job, REPARTITION, None).expect_code(0);
    job.drain();
    assert_eq!(marker(&job.table, DAY).unwrap()["events"], 20);
    assert_eq!(store.list(&job.table.path("_weir/requests")).len(), 0);
}

#[test]
fn a_running_agent_marks_it_once_the_repair_is_finished_and_tells_the_command() {
    let mut job = with_markers(Job::reference(Store::Local));
    misfile(&mut job);
    fs::write(job.path("tell"), "echo $WEIR_OCCASION $WEIR_PARTITION $WEIR_EVENTS >> $0.log").unwrap();
    let tell = format!("/bin/sh {}", job.path("tell").display());
    job.config.sink("notify.command", tell);
    let mut agent = job.start();
    assert!(run(&job, REPARTITION, Some("rewrite-before-done=return")).was_aborted());
    agent.wait_until("the status to say why", || job.status().contains("has not finished"));
    assert_eq!(marker(&job.table, DAY), None);

    run(&job, REPARTITION, None).expect_code(0);
    assert_eq!(wait_for_marker(&job, &mut agent, DAY, 1)["events"], 20);
    let told = || fs::read_to_string(job.path("tell.log")).unwrap();
    agent.wait_until("the command to hear", || told().ends_with(&format!("complete {DAY} 20\n")));
    agent.stop();
}

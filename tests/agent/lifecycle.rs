//! Starting, idling and stopping an agent, and the locks that keep two agents off the same state.

use std::thread;
use std::time::Duration;

use crate::support::assert_mentions;
use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Rotation;
use crate::support::process::{Process, Signal};
use crate::support::store::Store;

on_each_store!(a_quiet_agent_commits_each_new_line_to_its_open_file, sigterm_and_ctrl_c_publish_everything_and_exit_0);

fn a_quiet_agent_commits_each_new_line_to_its_open_file(store: Store) {
    let job = Job::plain(store);
    let mut agent = job.start();
    for (count, line) in (1..).zip(["one\n", "two\n", "three\n"]) {
        job.log("a.log").append(line);
        job.wait_for_events(&mut agent, count);
    }
    assert_eq!(job.table.committed(), ["one", "two", "three"]);
    assert_eq!((job.table.open().len(), job.table.published().len()), (1, 0));
}

#[test]
fn a_quiet_agent_uses_next_to_no_cpu() {
    let job = Job::unchanged(Store::Local);
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);

    // This sleep is the measurement window. A busy machine can only lower the agent's CPU time, so it cannot fail the
    // test.
    let (before, window) = (agent.cpu_time(), Duration::from_secs(5));
    thread::sleep(window);
    let used = agent.cpu_time() - before;
    assert!(used <= window / 50, "used {used:?} in {window:?}");
}

fn sigterm_and_ctrl_c_publish_everything_and_exit_0(store: Store) {
    for signal in [Signal::TERM, Signal::INT] {
        let job = Job::reference(store);
        job.log("a.log").append(numbered(0..1000));
        let mut agent = job.start();
        job.wait_for_events(&mut agent, 1000);
        let exit = agent.end_with(signal).expect_code(0);
        assert_eq!(exit.logged_at("ERROR"), [""; 0]);
        job.table.assert_exactly_once(0..1000);
    }
}

#[test]
fn stops_in_the_middle_of_a_stream_leave_no_gap_and_no_open_file() {
    let job = Job::reference(Store::Local);
    let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
    job.drain();
    for _ in 0..5 {
        let agent = job.start();
        feeder.feed_a_while(Duration::from_millis(500));
        agent.stop();
        job.table.assert_nothing_is_left_over();
    }
    let written = feeder.pause();
    job.drain();
    job.table.assert_exactly_once(written);
}

#[test]
fn a_second_signal_ends_an_agent_that_cannot_finish() {
    let job = Job::reference(Store::Local);
    job.log("a.log").append(numbered(0..1000));
    let mut agent = job.spawn_failing("before-publish=pause");
    job.wait_for_events(&mut agent, 1000);

    agent.signal(Signal::TERM);
    agent.wait_for_log("stopping");
    let exit = agent.end_with(Signal::TERM);

    assert!(!exit.status.success());
    assert_eq!(job.table.published(), [""; 0]);
    job.drain();
    job.table.assert_exactly_once(0..1000);
}

#[test]
fn a_second_agent_on_the_same_state_is_refused_and_does_no_harm() {
    let job = Job::reference(Store::Local);
    job.log("a.log").append(numbered(0..100));
    let mut first = job.start();

    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["state folder", "help: "]);
    job.run(&["run", "--drain"]).expect_code(1);

    job.log("a.log").append(numbered(100..200));
    job.wait_for_events(&mut first, 200);
    first.stop();
    job.table.assert_exactly_once(0..200);
}

#[test]
fn agents_of_one_name_have_state_folders_of_their_own_by_default() {
    let (one, other) = (Job::plain(Store::Local), Job::plain(Store::Local));
    let start = |job: &Job| {
        Process::spawn(job.weir().args(["run", "-f"]).arg(job.save()).env("XDG_STATE_HOME", one.path("shared")))
    };
    let mut agents = [start(&one), start(&other)];
    agents.iter_mut().for_each(|agent| agent.wait_for_log(": running"));
    assert_mentions(&start(&one).wait().expect_code(1).log, &["shared/weir/a1-"]);
}

#[test]
fn two_agents_cannot_share_a_position_file() {
    let (job, mut other) = (Job::reference(Store::Local), Job::reference(Store::Local));
    other.config.source("positionFile", job.position_file().display());
    let _first = job.start();
    assert_mentions(&other.run(&["run"]).expect_code(1).log, &["startlog_position.json"]);
}

#[test]
fn losing_the_state_folder_loses_no_event() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..500));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 500);
    agent.kill();

    std::fs::remove_dir_all(job.path("state")).unwrap();
    log.append(numbered(500..1000));
    job.drain();
    job.table.assert_exactly_once(0..1000);
}

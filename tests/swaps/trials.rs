//! Which changes pass a trial on default settings: at a reload, with no recent events, and at a start.

use super::guests::{DROP, digest, on};
use super::*;
use crate::support::assert_mentions;
use crate::support::lines::{numbered, with_time};

fn filtering(regex: &str) -> Job {
    let mut job = job_on_defaults();
    job.config.source("interceptors", "i1").guest("type", "regex_filter").guest("regex", regex);
    job
}

fn without_marked(numbers: Range<u64>) -> Vec<String> {
    lines(numbers).into_iter().filter(|line| !line.starts_with('!')).collect()
}

#[test]
fn a_change_that_drops_over_a_twentieth_is_refused_even_by_a_restart_until_it_is_forced() {
    let mut job = job_on_defaults();
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.config.source("interceptors", "i1").guest("type", "regex_filter").guest("regex", "^n");
    let refusal = job.run(&["reload"]).expect_code(1).log;
    assert_mentions(&refusal, &["drops 10 of 100", "maxDropped is 5%", "cause, for 10: dropped by r1.i1", "--force"]);
    feed(&job, &mut agent, 100..200);
    agent.stop();

    let mut agent = job.start();
    feed(&job, &mut agent, 200..300);
    assert_mentions(status(&job)["refusedReload"]["message"].as_str().unwrap(), &["maxDropped"]);
    ask(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 300..400);
    agent.stop();
    append(&job, 400..500);
    job.drain();
    assert_eq!(job.table.events(), [lines(0..300), without_marked(300..500)].concat());
}

#[test]
fn events_may_leave_the_partition_for_bad_times_but_not_be_sent_there() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("field", "app_active.tiem");
    let (mut agent, log) = (job.start(), job.log("a.log"));
    let feed = |job: &Job, agent: &mut Process, numbers: Range<u64>| {
        numbers.for_each(|number| log.append([with_time(number, "1595312507640"), b"\n".into()].concat()));
        agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));
    };
    feed(&job, &mut agent, 0..100);
    job.config.guest("field", "app_active.time");
    job.run(&["reload"]).expect_code(0);
    agent.wait_for_log("100 recovered, 0 moved");

    job.config.guest("field", "app_active.tim");
    let refusal = job.run(&["reload"]).expect_code(1).log;
    assert_mentions(&refusal, &["maxMoved is 5%", "dt=unknow", "r1.i1.time_missing"]);
    feed(&job, &mut agent, 100..200);
    agent.stop();
    let sizes = Vec::from_iter(job.table.partitions().into_iter().map(|(name, events)| (name, events.len())));
    assert_eq!(sizes, [("dt=2020-07-21".to_owned(), 100), ("dt=unknow".to_owned(), 100)]);
}

#[test]
fn a_change_of_the_path_with_its_interceptor_has_no_trial() {
    let mut job = Job::unchanged(Store::Local);
    job.log("a.log").append(numbered(0..200));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..1);
    job.config.guest("header", "day");
    job.partition_by("dt=%{day}");
    job.run(&["reload"]).expect_code(0);
    agent.wait_for_log("swapped to the interceptors of the configuration, with no trial");
}

#[test]
fn with_too_few_recent_events_the_old_chain_stays_until_the_new_one_is_judged_on_live_ones() {
    let mut job = filtering("n");
    let mut agent = job.start();
    job.config.guest("regex", "^typo");
    job.run(&["reload"]).expect_code(0);
    feed(&job, &mut agent, 0..99);
    agent.wait_until("the trial to go on", || status(&job)["flows"][0]["onTrial"].to_string().contains("99 of 100"));
    feed(&job, &mut agent, 99..200);
    agent.wait_for_log("wasm.trial.maxDropped is 5%");
    agent.stop();

    job.config.guest("regex", "n");
    let mut agent = job.start();
    job.config.guest("regex", "n0");
    assert_eq!(job.run(&["reload", "--json"]).expect_code(0).json()["onTrial"][0], "r1");
    feed(&job, &mut agent, 200..300);
    agent.wait_for_log("swapped to the interceptors of the configuration: of 100 events");
    feed(&job, &mut agent, 1000..1010);
    agent.stop();
    assert_eq!(job.table.events(), lines(0..300));
}

#[test]
fn a_module_waits_for_events_too_and_putting_the_live_one_back_calls_its_trial_off() {
    let (mut job, keeper, dropper) = (job_on_defaults(), TestGuest::plain(""), TestGuest::plain(on('!', DROP)));
    job.config.source("interceptors", "i1").guest("type", "guest.wasm");
    put(&job, "guest.wasm", &keeper);
    let mut agent = job.start();
    let on_trial = || status(&job)["flows"][0]["onTrial"].as_array().unwrap().len();
    for (guest, waiting) in [(&dropper, 1), (&keeper, 0), (&dropper, 1)] {
        put(&job, "guest.wasm", guest);
        agent.wait_until("the file to be noticed", || on_trial() == waiting);
    }
    feed(&job, &mut agent, 0..100);
    agent.wait_for_log("r1.i1: refused");
    agent.stop();

    let (mut agent, sound) = (job.start(), TestGuest::plain("nop"));
    let outcome = swap(&job, &sound, &["--json"]).expect_code(0).json();
    assert_eq!([&outcome["live"], &outcome["onTrial"]], [false, true]);
    assert_eq!(guest_status(&job)["digest"], digest(&keeper));
    feed(&job, &mut agent, 100..200);
    wait_until_live(&job, &mut agent, &sound);
    agent.stop();
    assert_eq!(job.table.events(), lines(0..200));
}

#[test]
fn a_typo_made_while_the_agent_was_down_commits_nothing_until_it_is_corrected() {
    let mut job = filtering("n");
    job.drain();
    job.config.guest("regex", "^typo");
    append(&job, 0..2000);
    let mut agent = job.spawn();
    agent.wait_for_log("1,000 of the first 1,000 events");
    assert_mentions(&agent.log(), &["weir reload --force", "dropped by r1.i1"]);
    agent.kill();

    let mut agent = job.spawn();
    agent.wait_for_log("1,000 of the first 1,000 events");
    job.config.guest("regex", "n.");
    job.save();
    feed(&job, &mut agent, 2000..2001);
    agent.stop();
    assert_eq!(job.table.events(), lines(0..2001));
}

#[test]
fn a_change_made_while_the_agent_was_down_applies_if_it_keeps_half_or_is_forced() {
    let mut job = job_on_defaults();
    job.drain();
    job.config.source("interceptors", "i1").guest("type", "regex_filter").guest("regex", "^n");
    append(&job, 0..1000);
    job.drain();

    job.config.guest("regex", "^!");
    append(&job, 1000..1200);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["180 of the first 200", "weir reload --force"]);
    job.run(&["reload", "--force", "--state-dir", "state"]).expect_code(0);
    job.drain();

    job.config.guest("regex", "^n");
    job.log("a.log").append("!\n".repeat(10));
    let mut agent = job.spawn();
    agent.wait_for_log("10 of the first 10 events");
    ask(&job, &["reload", "--force"]).expect_code(0);
    feed(&job, &mut agent, 1200..1201);
    agent.stop();

    let marked = lines(1000..1200).into_iter().filter(|line| line.starts_with('!')).collect();
    let (mut events, mut expected) =
        (job.table.events(), [without_marked(0..1000), marked, lines(1200..1201)].concat());
    events.sort();
    expected.sort();
    assert_eq!(events, expected);
}

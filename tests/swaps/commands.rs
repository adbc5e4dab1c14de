//! `weir swap`, its trial, `weir rollback` and automatic reverts.

use super::guests::{DROP, LOOP, REJECT, TRAP, digest, on, set, version, version_that};
use super::*;
use crate::support::assert_mentions;

#[test]
fn a_swap_by_command_outlasts_restarts_until_the_file_or_the_keys_change() {
    let mut job = job_with(&version("v1"));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    assert_mentions(&swap(&job, &version("v2"), &[]).expect_code(0).stdout, &["100 events", "r1.i1 now runs"]);
    fs::remove_file(job.path("candidate.wasm")).unwrap();
    agent.kill();

    job.config.sink("rollCount", 1000);
    let mut agent = job.start();
    feed(&job, &mut agent, 100..200);
    let shown = ask(&job, &["status"]).stdout;
    assert_mentions(&shown, &["candidate.wasm", &digest(&version("v2"))[..12], "by a command", "in place of"]);
    put(&job, "guest.wasm", &version("v3"));
    wait_until_live(&job, &mut agent, &version("v3"));
    feed(&job, &mut agent, 200..300);
    swap(&job, &version("v4"), &[]).expect_code(0);
    agent.stop();

    job.config.guest("wasm.timeout", "1m");
    append(&job, 300..400);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["guest.wasm comes back in place of"]);
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200), ("v3", 200..400)]);
    assert_eq!(fs::read_dir(job.path("state/modules")).unwrap().count(), 2);
}

#[test]
fn repartition_asks_the_guest_that_was_swapped_in() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    swap(&job, &version("v2"), &[]).expect_code(0);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100)]);
    job.run(&["repartition", "--through", "i1", "--apply", "--state-dir", "state"]).expect_code(0);
    assert_versions(&job, &[("v2", 0..100)]);
}

#[test]
fn a_rollback_brings_the_earlier_guest_back_even_after_a_restart_and_outlasts_the_next() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    assert_mentions(&ask(&job, &["rollback", "i1"]).expect_code(1).log, &["no earlier guest"]);
    feed(&job, &mut agent, 0..100);
    put(&job, "guest.wasm", &version("v2"));
    wait_until_live(&job, &mut agent, &version("v2"));
    agent.kill();

    let mut agent = job.start();
    assert_eq!(ask(&job, &["rollback", "r1.i1", "--json"]).expect_code(0).json()["digest"], digest(&version("v1")));
    feed(&job, &mut agent, 100..110);
    agent.kill();
    let mut agent = job.start();
    feed(&job, &mut agent, 110..120);
    ask(&job, &["rollback", "i1"]).expect_code(0);
    feed(&job, &mut agent, 120..130);
    agent.stop();
    assert_versions(&job, &[("v1", 0..120), ("v2", 120..130)]);
}

#[test]
fn each_limit_of_the_trial_is_kept_at_its_value_and_broken_beyond_it() {
    let actions = [("Failed", TRAP), ("Rejected", REJECT), ("Dropped", DROP), ("Moved", &set("version", "elsewhere"))];
    for (limit, action) in actions {
        let (mut job, key) = (job_with(&version("v1")), format!("wasm.trial.max{limit}"));
        job.config.guest(&key, "10%");
        let mut agent = job.start();
        feed(&job, &mut agent, 0..100);

        let beyond = version_that("v1", &(on('!', action) + &on('n', action)));
        let refused = swap(&job, &beyond, &["--json"]).expect_code(1);
        assert_mentions(refused.json()["refusal"].as_str().unwrap(), &[&format!("{key} is 10%"), "--force"]);
        feed(&job, &mut agent, 100..200);

        let trial = &swap(&job, &version_that("v1", &on('!', action)), &["--json"]).expect_code(0).json()["trial"];
        assert_eq!([&trial["events"], &trial[limit.to_lowercase()]], [200, 20]);
        agent.stop();
        assert_versions(&job, &[("v1", 0..200)]);
    }
}

#[test]
fn a_candidate_that_loops_is_refused_while_the_flow_goes_on() {
    let mut job = job_with(&version("v1"));
    job.config.guest("wasm.timeout", "1s");
    let mut agent = job.start();
    feed(&job, &mut agent, 0..10);
    put(&job, "candidate.wasm", &version_that("v2", LOOP));
    let swapping = Process::spawn(job.weir().args(["swap", "i1", "candidate.wasm"]));
    feed(&job, &mut agent, 10..20);
    assert_mentions(&swapping.wait().expect_code(1).log, &["ran out of time"]);
    agent.stop();
    assert_versions(&job, &[("v1", 0..20)]);
}

#[test]
fn a_forced_guest_that_fails_on_everything_is_reverted_and_its_batches_go_through_the_old_one() {
    for (policy, is_stateful) in [("reject", false), ("reject", true), ("pass", false), ("stop", false)] {
        let mut job = job_with(&version("v1"));
        job.config.guest("wasm.onFailure", policy);
        let mut agent = job.start();
        feed(&job, &mut agent, 0..10);
        let bad = TestGuest { is_stateful, ..version_that("bad", TRAP) };
        swap(&job, &bad, &["--force"]).expect_code(0);
        feed(&job, &mut agent, 10..9999);

        let guest = guest_status(&job);
        assert_eq!([&guest["digest"], &guest["refused"]["digest"]], [&digest(&version("v1")), &digest(&bad)]);
        job.wait_for_events(&mut agent, 9999);
        assert_eq!(job.table.open().len(), 1);
        let exit = agent.stop();
        let [error] =
            exit.logged_at("ERROR").into_iter().filter(|line| line.contains("revert")).collect::<Vec<_>>()[..]
        else {
            panic!("{}", exit.log)
        };
        assert_mentions(error, &["reverted to", "no such field"]);
        assert!(!exit.log.contains("tried again"), "the flow was rewound:\n{}", exit.log);
        assert_versions(&job, &[("v1", 0..9999)]);
    }
}

#[test]
fn events_that_break_both_guests_revert_neither() {
    let job = job_with(&version_that("v1", &on('!', TRAP)));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    let fragile = version_that("v2", &on('!', TRAP));
    swap(&job, &fragile, &[]).expect_code(0);
    job.log("a.log").append("!\n".repeat(30));
    feed(&job, &mut agent, 100..101);
    assert_eq!(guest_status(&job)["digest"], digest(&fragile));
    agent.stop();
    assert_eq!(job.dead_letters().len(), 40);
}

#[test]
fn after_its_probation_a_failing_guest_pauses_the_flow_until_a_rollback() {
    let mut job = job_with(&version("v1"));
    job.config.guest("wasm.probation", "1ms").guest("wasm.maxFailures", 20);
    let mut agent = job.start();
    swap(&job, &version_that("v2", &on('!', TRAP)), &["--force"]).expect_code(0);
    assert_eq!(guest_status(&job)["onProbation"], true);
    feed(&job, &mut agent, 0..5);
    job.log("a.log").append("!\n".repeat(50));
    agent.wait_for_log("paused at offset");

    ask(&job, &["rollback", "i1"]).expect_code(0);
    job.wait_for_events(&mut agent, 55);
    agent.stop();
    assert_eq!((job.table.partitions()["v1"].len(), job.dead_letters().len()), (50, 0));
}

#[test]
fn a_damaged_state_folder_costs_the_swap_and_no_event() {
    for folder in ["state/swaps", "state/modules"] {
        let job = job_with(&version("v1"));
        let agent = job.start();
        swap(&job, &version("v2"), &["--force"]).expect_code(0);
        agent.stop();
        fs::read_dir(job.path(folder)).unwrap().for_each(|file| fs::write(file.unwrap().path(), "damaged\n").unwrap());
        append(&job, 0..10);
        assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).logged_at("WARN").concat(), &["r1.i1"]);
        assert_versions(&job, &[("v1", 0..10)]);
    }
}

#[test]
fn a_wrong_name_or_file_gets_a_way_out() {
    let job = job_with(&version("v1"));
    let _agent = job.start();
    assert_mentions(&ask(&job, &["swap", "r1.i2", "guest.wasm"]).expect_code(1).log, &["did you mean r1.i1?"]);
    assert_mentions(&ask(&job, &["swap", "i1", "absent.wasm"]).expect_code(1).log, &["absent.wasm", "No such file"]);
    assert_mentions(&ask(&job, &["swap", "i1", "agent.conf"]).expect_code(1).log, &["not WebAssembly"]);
    ask(&job, &["swap", "i1", "guest.wasm"]).expect_code(0);
    assert_eq!(guest_status(&job)["swaps"], 0);
}

#[test]
fn a_guest_that_was_rolled_back_gets_its_trial_when_it_comes_by_file() {
    let (job, bad) = (job_with(&version("v1")), version_that("v2", REJECT));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    swap(&job, &bad, &["--force"]).expect_code(0);
    ask(&job, &["rollback", "i1"]).expect_code(0);
    put(&job, "guest.wasm", &bad);
    agent.wait_for_log("r1.i1: refused");
}

#[test]
fn a_command_that_comes_to_nothing_still_prints_json() {
    let job = job_with(&version("v1"));
    let _agent = job.start();
    for (args, cause) in [
        (&["swap", "i1", "missing.wasm"][..], "missing.wasm"),
        (&["shadow", "i1", "missing.wasm"], "missing.wasm"),
        (&["swap", "i7", "guest.wasm"], "no interceptor"),
        (&["rollback", "i1"], "no earlier guest"),
    ] {
        let outcome = ask(&job, &[args, &["--json"]].concat()).expect_code(1).json();
        assert_eq!(outcome["live"], false);
        assert_mentions(outcome["refusal"].as_str().unwrap(), &[cause]);
    }
}

//! Swapping by replacing a module's file.

use super::guests::{TRAP, digest, on, version, version_that};
use super::*;
use crate::support::assert_mentions;

#[test]
fn a_module_replaced_in_place_by_rename_or_by_a_link_takes_over_and_the_open_files_stay() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..100);
    job.wait_for_events(&mut agent, 100);
    let open = job.table.open();

    fs::write(job.path("guest.wasm"), version("v2").component()).unwrap();
    wait_until_live(&job, &mut agent, &version("v2"));
    feed(&job, &mut agent, 100..200);
    put(&job, "guest.wasm", &version("v3"));
    wait_until_live(&job, &mut agent, &version("v3"));
    feed(&job, &mut agent, 200..300);
    put(&job, "release.wasm", &version("v1"));
    std::os::unix::fs::symlink("release.wasm", job.path("link")).unwrap();
    fs::rename(job.path("link"), job.path("guest.wasm")).unwrap();
    wait_until_live(&job, &mut agent, &version("v1"));
    feed(&job, &mut agent, 300..400);

    assert_eq!((&job.table.open()[..1], job.table.published().len()), (&open[..], 0));
    let log = agent.stop().log;
    assert_mentions(
        &log,
        &["r1.i1: swapped to", "by a change of its file: of 100 events tried", "0 dropped", "100 moved"],
    );
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200), ("v3", 200..300), ("v1", 300..400)]);
}

#[test]
fn a_module_that_is_cut_short_lacks_the_entry_point_or_is_gone_leaves_the_old_one_running() {
    let job = job_with(&version("v1"));
    let mut agent = job.start();
    let whole = version("v2").component();
    let faults = [
        (whole[..whole.len() / 2].to_vec(), "is not valid"),
        (wat::parse_str("(component)").unwrap(), "exports neither"),
    ];
    for (round, (module, reason)) in (0..).zip(faults) {
        fs::write(job.path("guest.wasm"), module).unwrap();
        agent.wait_for_log(reason);
        assert_mentions(&ask(&job, &["status"]).stdout, &["refused", reason]);
        feed(&job, &mut agent, round * 10..round * 10 + 10);
    }
    agent.kill();

    let mut agent = job.start();
    assert_mentions(&agent.log(), &["exports neither", "goes on with"]);
    fs::remove_file(job.path("guest.wasm")).unwrap();
    agent.wait_for_log("No such file");
    feed(&job, &mut agent, 20..120);
    fs::write(job.path("guest.wasm"), whole).unwrap();
    wait_until_live(&job, &mut agent, &version("v2"));
    feed(&job, &mut agent, 120..130);
    let guest = guest_status(&job);
    assert_eq!([&guest["refused"], &guest["fault"]], [&Value::Null; 2]);
    agent.stop();
    assert_versions(&job, &[("v1", 0..120), ("v2", 120..130)]);
}

#[test]
fn a_pinned_module_is_replaced_only_together_with_its_pin() {
    let mut job = job_with(&version("v1"));
    job.config.guest("wasm.sha256", digest(&version("v1")));
    let mut agent = job.start();
    assert_mentions(&swap(&job, &version("v2"), &["--force"]).expect_code(1).log, &["another digest", "wasm.sha256"]);
    put(&job, "guest.wasm", &version("v3"));
    agent.wait_for_log(&format!("another digest: {}", digest(&version("v3"))));
    feed(&job, &mut agent, 0..100);

    job.config.guest("wasm.sha256", digest(&version("v3")));
    job.save();
    wait_until_live(&job, &mut agent, &version("v3"));
    ask(&job, &["rollback", "i1"]).expect_code(1);
    feed(&job, &mut agent, 100..200);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100), ("v3", 100..200)]);
}

#[test]
fn a_module_that_fails_its_trial_stays_refused_over_restarts_and_when_it_comes_back() {
    let (job, bad) = (job_with(&version("v1")), version_that("bad", &on('!', TRAP)));
    let mut agent = job.start();
    feed(&job, &mut agent, 0..20);
    put(&job, "guest.wasm", &bad);
    agent.wait_for_log("wasm.trial.maxFailed is 0%; the commonest cause");
    agent.kill();

    let mut agent = job.start();
    feed(&job, &mut agent, 20..120);
    let guest = guest_status(&job);
    assert_eq!((&guest["overridden"], &guest["refused"]["digest"]), (&true.into(), &digest(&bad).into()));
    put(&job, "guest.wasm", &version("v2"));
    wait_until_live(&job, &mut agent, &version("v2"));
    agent.kill();

    put(&job, "guest.wasm", &bad);
    let mut agent = job.start();
    assert_mentions(&agent.log(), &["this module was refused at"]);
    feed(&job, &mut agent, 120..130);
    agent.stop();
    assert_versions(&job, &[("v1", 0..120), ("v2", 120..130)]);
}

#[test]
fn a_broken_module_put_there_while_the_agent_is_down_is_reverted_and_loses_nothing() {
    let job = job_with(&version("v1"));
    job.drain();
    put(&job, "guest.wasm", &version_that("bad", TRAP));
    append(&job, 0..50);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["reverted to"]);
    append(&job, 50..55);
    job.drain();
    assert_versions(&job, &[("v1", 0..55)]);
}

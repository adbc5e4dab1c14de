//! Protective guests fail closed, on default settings.

use super::guests::REJECT;
use super::*;
use crate::support::assert_mentions;
use crate::support::clients::send;
use crate::support::network::free_port;

/// Adds a hundred events, of which a fifth have no phone, and waits until they are committed.
#[track_caller]
fn feed_people(job: &Job, agent: &mut Process, round: u64) {
    append_people(job, round);
    let log = job.log("a.log");
    agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));
}

fn append_people(job: &Job, round: u64) {
    let phone = |number| if number % 5 == 0 { String::new() } else { format!(r#","phone":"138{number:08}""#) };
    let person = |number| format!(r#"{{"round":{round},"mail":"u{number}@example.com"{}}}"#, phone(number)) + "\n";
    job.log("a.log").append(String::from_iter((0..100).map(person)));
}

/// Three counts of one round's events in the table: all of them, those that show a phone number, and those that show a
/// mail address.
fn landed(job: &Job, round: u64) -> [usize; 3] {
    let events = job.table.events();
    let of_round = || events.iter().filter(|event| event.contains(&format!(r#""round":{round},"#)));
    ["", r#""138"#, "@example"].map(|text| of_round().filter(|event| event.contains(text)).count())
}

fn add_mask(job: &mut Job) {
    job.config.source("interceptors", "i1").guest("type", "mask").guest("field", "phone");
}

#[test]
fn a_new_mask_goes_live_whatever_it_rejects_and_whatever_else_is_wrong_with_the_reload() {
    let slips: [fn(&mut Job); 6] = [
        |_| {},
        |job| _ = job.config.sink("rollCount", "many"),
        |job| _ = job.config.sink("filePrefix", r"C:\users"),
        |job| _ = job.hadoop.insert("broken", "<".into()),
        |job| _ = job.config.source("interceptors", "i0 i1").source("interceptors.i0.type", "missing.wasm"),
        |job| {
            job.config.source("interceptors", "i1 i2").source("interceptors.i2.type", "regex_filter");
            job.config.source("interceptors.i2.regex", "^typo");
        },
    ];
    for (index, slip) in slips.into_iter().enumerate() {
        let mut job = job_on_defaults();
        let mut agent = job.start();
        feed_people(&job, &mut agent, 0);
        add_mask(&mut job);
        slip(&mut job);
        job.run(&["reload"]).expect_code((index > 0).into());
        feed_people(&job, &mut agent, 1);
        agent.stop();
        assert_eq!((landed(&job, 1), job.dead_letters().len()), ([80, 0, 80], 20), "slip {index}");
    }
}

#[test]
fn a_mask_that_does_not_load_holds_the_flow_until_it_does() {
    let (mut job, port) = (job_on_defaults(), free_port());
    add_mask(&mut job);
    let mut agent = Process::spawn(&mut job.command(&["run", "--http", &port.to_string()]));
    feed_people(&job, &mut agent, 0);
    let readiness = || send(port, "GET /readyz HTTP/1.0\r\n\r\n");

    job.config.guest("field", "phone, mail").guest("method", "hash").guest("wasm.data.key", "mask.key");
    assert_mentions(&job.run(&["reload"]).expect_code(1).log, &["mask.key"]);
    append_people(&job, 1);
    agent.wait_until("the agent to be unready", || readiness().contains("protective guest r1.i1 does not load"));
    assert_mentions(&readiness(), &[" 503 "]);

    fs::write(job.path("mask.key"), "0123456789abcdef").unwrap();
    feed_people(&job, &mut agent, 2);
    assert_mentions(&readiness(), &[" 200 "]);
    agent.stop();
    assert_eq!([1, 2].map(|round| landed(&job, round)), [[80, 0, 0]; 2]);
}

#[test]
fn a_misspelt_mask_or_one_on_a_renamed_source_holds_the_flow() {
    let mut job = job_on_defaults();
    let mut agent = job.start();
    add_mask(&mut job);
    job.config.guest("type", "maks");
    job.run(&["reload"]).expect_code(1);
    agent.wait_for_log("r1.i1 does not load");

    job.config.remove("sources.r1.interceptors");
    job.run(&["reload"]).expect_code(0);
    feed_people(&job, &mut agent, 0);

    add_mask(&mut job);
    job.config.copy("sources.r1", "sources.r2").remove("sources.r1").set("sources", "r2").sink("rollCount", "many");
    job.run(&["reload"]).expect_code(1);
    agent.wait_for_log("replaces it by r2");
    append_people(&job, 1);
    agent.stop();
    assert_eq!(landed(&job, 1), [0; 3]);
}

#[test]
fn neither_a_rollback_nor_a_swap_nor_a_restart_takes_a_masks_protection_away() {
    let mut job = job_on_defaults();
    job.config.source("interceptors", "i1").guest("type", "timestamp");
    let mut agent = job.start();
    for fields in ["phone", "phone, mail"] {
        job.config.guest("type", "mask").guest("field", fields);
        job.run(&["reload"]).expect_code(0);
        assert_eq!(guest_status(&job)["onProbation"], false);
        assert_mentions(&ask(&job, &["rollback", "i1"]).expect_code(1).log, &["is protective"]);
    }
    assert_mentions(&ask(&job, &["swap", "i1", "timestamp", "--force"]).expect_code(1).log, &["is protective"]);
    feed_people(&job, &mut agent, 0);
    agent.stop();

    job.config.guest("field", "phone, mail, absent");
    append_people(&job, 1);
    job.drain();
    assert_eq!(([0, 1].map(|round| landed(&job, round)), job.dead_letters().len()), ([[80, 0, 0], [0; 3]], 120));
}

#[test]
fn the_earlier_module_of_a_protective_guest_goes_on_when_only_its_new_module_is_refused() {
    let mut job = job_on_defaults();
    add_mask(&mut job);
    job.config.guest("type", "guest.wasm").guest("wasm.protective", true);
    fs::copy(crate::support::checkout("host/guests/mask.wasm"), job.path("guest.wasm")).unwrap();
    let mut agent = job.start();
    feed_people(&job, &mut agent, 0);
    put(&job, "guest.wasm", &TestGuest::plain(REJECT));
    agent.wait_for_log("the commonest cause, for 80: rejected by r1.i1: not wanted");
    job.config.guest("type", "missing.wasm");
    job.run(&["reload"]).expect_code(1);
    feed_people(&job, &mut agent, 1);

    fs::write(job.path("guest.wasm"), "cut short").unwrap();
    job.config.guest("type", "guest.wasm").guest("field", "phone, mail");
    job.run(&["reload"]).expect_code(0);
    feed_people(&job, &mut agent, 2);
    agent.stop();
    assert_eq!([1, 2].map(|round| landed(&job, round)), [[80, 0, 80], [80, 0, 0]]);
}

//! Joining the lines of a record in the TAILDIR source.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::support::job::Job;
use crate::support::log::{Log, Rotation};
use crate::support::store::Store;
use crate::support::{assert_mentions, seeded};

const TRACE: &str = "2020-07-21 ERROR boom\n\tat a.B.c(B.java:1)\n\tat d.E.f(E.java:2)";

/// A job that joins lines into records. The job writes SequenceFiles, in which an event may hold line feeds.
fn joining_job(timeout: &str) -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.sink("fileType", "SequenceFile");
    job.config.source("multiline.start", r"^\\d{4}-").source("multiline.timeout", timeout);
    job
}

fn make_old(log: &Log) {
    log.open().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
}

#[test]
fn the_last_record_leaves_after_the_timeout() {
    let job = joining_job("300ms");
    job.log("a.log").append(format!("no date\n{TRACE}\n{}\r\n", TRACE.replace('\n', "\r\n")));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 3);
    agent.stop();
    assert_eq!(job.table.events(), ["no date", TRACE, TRACE]);
}

#[test]
fn a_position_stays_before_an_unfinished_record_which_a_restart_finishes() {
    let job = joining_job("1h");
    let (log, (early, late)) = (job.log("a.log"), TRACE.rsplit_once('\n').unwrap());
    log.append(format!("2020-07-21 INFO\n{early}\n"));
    let mut agent = job.start();
    agent.wait_until("the position of the record", || job.position(&log) == Some(16));
    agent.stop();
    assert_eq!(job.position(&log), Some(16));

    // However long the agent was down, the writer gets a whole timeout.
    make_old(&log);
    job.log("b.log").append("2020-07-21 b\n2020-07-21 c\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 2);
    agent.kill();

    log.append(format!("{late}\n"));
    make_old(&log);
    make_old(&job.log("b.log"));
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, [TRACE, "2020-07-21 INFO", "2020-07-21 b", "2020-07-21 c"]);
}

#[test]
fn a_drain_waits_for_the_timeout_and_reports_a_record_that_stops_inside_a_line() {
    let job = joining_job("300ms");
    let log = job.log("a.log");
    log.append(format!("{TRACE}\n"));
    assert_eq!(job.drain()["written"], 1);

    log.append(TRACE);
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["a.log", "may go on"]);
    assert_eq!(job.table.events(), [TRACE]);
    make_old(&log);
    job.drain();
    assert_eq!(job.table.events(), [TRACE, TRACE]);
}

#[test]
fn a_rotated_logs_last_record_leaves_before_its_successors_first() {
    for rotation in [Rotation::Rename, Rotation::CopyTruncate] {
        let job = joining_job("1h");
        let log = job.log("a.log");
        log.append(format!("2020-07-21 first\n{TRACE}\n"));
        let mut agent = job.start();
        job.wait_for_events(&mut agent, 1);
        log.rotate(rotation);
        log.append("2020-07-22 next\n2020-07-22 unfinished\n");
        job.wait_for_events(&mut agent, 3);
        agent.stop();
        assert_eq!(job.table.events(), ["2020-07-21 first", TRACE, "2020-07-22 next"]);
    }
}

#[test]
fn kills_while_records_are_written_and_rotated_split_lose_and_repeat_none() {
    let (job, mut random) = (joining_job("1h"), seeded());
    let (log, mut records, mut unwritten) = (job.log("a.log"), Vec::new(), Vec::new());
    log.append("");
    job.drain();
    for _ in 0..6 {
        let agent = job.start();
        for _ in 0..random.usize(1..20) {
            log.append(&unwritten);
            if log.size() > 0 && random.u8(..10) == 0 {
                log.rotate(Rotation::Rename);
            }
            let record = format!("2020-{:06}{}", records.len(), "\n\tat a.B.c".repeat(random.usize(..9)));
            let mut text = format!("{record}\n").into_bytes();
            unwritten = text.split_off(random.usize(1..=text.len()));
            log.append(text);
            records.push(record);
            std::thread::sleep(Duration::from_millis(20));
        }
        agent.kill();
    }
    log.append(&unwritten);
    make_old(&log);
    job.drain();
    let mut events = job.table.events();
    events.sort();
    assert_eq!(events, records);
}

#[test]
fn a_record_past_a_limit_becomes_several_events() {
    let mut job = joining_job("1h");
    job.config.source("multiline.maxLines", 3).source("maxEventSize", 20);
    job.log("a.log").append("2020-a\n1\n2\n3\n4\n2020-b\n12345678901234\n2020-c\n");
    make_old(&job.log("a.log"));
    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_mentions(&exit.output(), &["multiline.maxLines", "r1.split-records"]);
    assert_eq!(job.table.events(), ["2020-a\n1\n2", "3\n4", "2020-b", "12345678901234", "2020-c"]);
}

#[test]
fn try_joins_a_sample_as_the_source_would() {
    let mut job = joining_job("5s");
    job.config.remove("sources.r1.multiline.start").source("multiline.continuation", r"^(\\s|Caused by:)");
    let tried = job.try_lines(format!("{TRACE}\nCaused by: x\nnext"));
    let bodies: Vec<_> = tried.iter().map(|it| it["events"][0]["body"].as_str().unwrap()).collect();
    assert_eq!(bodies, [&format!("{TRACE}\nCaused by: x"), "next"]);
    assert!(!fs::exists(job.position_file()).unwrap());

    job.config.source("multiline.continuation", "(");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["multiline.continuation", "regular expression"]);
}

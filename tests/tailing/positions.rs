//! Flume's position file: taken over, kept current, and never trusted when it is damaged.

use std::fs;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::log::Log;
use crate::support::store::Store;

fn as_flume_writes_it(log: &Log, position: u64) -> String {
    format!(r#"[{{"inode":{},"pos":{position},"file":"{}"}}]"#, log.inode(), log.path.display())
}

#[test]
fn weir_goes_on_from_where_flume_stopped() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..600));
    fs::write(job.position_file(), as_flume_writes_it(&log, log.size())).unwrap();
    log.append(numbered(600..1000));
    job.drain();
    job.table.assert_exactly_once(600..1000);
}

#[test]
fn a_position_of_another_inode_is_not_applied() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("1\n2\n");
    let entry = as_flume_writes_it(&log, 2).replace(r#""inode":"#, r#""inode":9"#);
    fs::write(job.position_file(), entry).unwrap();
    job.drain();
    assert_eq!(job.table.events(), ["1", "2"]);
}

#[test]
fn the_position_file_is_kept_current_in_flumes_own_form() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    let mut agent = job.start();
    for line in ["one\n", "two\n"] {
        log.append(line);
        agent.wait_until("the position to move", || job.position(&log) == Some(log.size()));
    }
    agent.stop();
    assert_eq!(fs::read_to_string(job.position_file()).unwrap(), as_flume_writes_it(&log, 8));
}

#[test]
fn a_position_that_flume_moved_meanwhile_outranks_the_ledger() {
    let job = Job::plain(Store::Local);
    let log = job.log("a.log");
    log.append("weir\n");
    job.drain();
    log.append("flume\n");
    fs::write(job.position_file(), as_flume_writes_it(&log, log.size())).unwrap();
    log.append("weir again\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["6 bytes not read", "Flume"]);
    assert_eq!(job.table.events(), ["weir", "weir again"]);
}

#[test]
fn a_save_that_fails_keeps_the_last_good_file_and_repeats_nothing() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..1000));
    job.drain();
    let saved = log.size();

    let mut agent = job.spawn_failing("save-position-file=return");
    for end in [1100, 1200, 1300] {
        log.append(numbered(end - 100..end));
        job.wait_for_events(&mut agent, end as usize);
    }
    agent.wait_for_log("startlog_position.json");
    agent.kill();
    assert_eq!(job.position(&log), Some(saved));

    job.drain();
    job.table.assert_exactly_once(0..1300);
    assert_eq!(job.position(&log), Some(log.size()));
}

#[test]
fn a_damaged_position_file_is_kept_and_reported_while_the_ledger_rules() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..1000));
    job.drain();
    let half = &as_flume_writes_it(&log, 0)[..20];
    fs::write(job.position_file(), half).unwrap();
    log.append(numbered(1000..1100));

    let exit = job.run(&["run", "--drain"]).expect_code(0);

    assert_mentions(&exit.log, &["startlog_position.json.damaged"]);
    assert_eq!(fs::read_to_string(job.position_file().with_added_extension("damaged")).unwrap(), half);
    job.table.assert_exactly_once(0..1100);
}

#[test]
fn a_wiped_or_deleted_position_file_repeats_nothing() {
    let job = Job::reference(Store::Local);
    let log = job.log("a.log");
    log.append(numbered(0..1000));
    job.drain();

    fs::write(job.position_file(), "").unwrap();
    assert_eq!(job.drain()["read"], 0);
    fs::remove_file(job.position_file()).unwrap();
    assert_eq!(job.drain()["read"], 0);

    assert_eq!(job.position(&log), Some(log.size()));
}

#[test]
fn with_no_ledger_an_empty_or_damaged_position_file_never_starts_over_silently() {
    for content in ["", r#"[{"inode":12"#] {
        let job = Job::reference(Store::Local);
        job.log("a.log").append(numbered(0..100));
        fs::write(job.position_file(), content).unwrap();
        let exit = job.run(&["run", "--drain"]).expect_code(0);
        let complaints = [exit.logged_at("WARN"), exit.logged_at("ERROR")].concat().join("\n");
        assert_mentions(&complaints, &["startlog_position.json"]);
        job.table.assert_exactly_once(0..100);
    }
}

//! Torn and damaged segments, and a disk that is full.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Range;

use super::{assert_empty, files_below, folder, numbers, place_of_line, segments, with_channel, without};
use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::store::Store;

/// Leaves the lines waiting in a new segment.
fn queue(job: &mut Job, lines: Range<u64>) {
    job.log("a.log").append(numbered(lines));
    without(job, "sinks", Job::drain);
}

fn kept_damage(job: &Job) -> Vec<Vec<u8>> {
    files_below(&folder(job).join("damaged")).iter().map(|file| fs::read(file).unwrap()).collect()
}

#[test]
fn a_torn_tail_is_set_aside_and_every_event_arrives() {
    let mut job = with_channel(Job::reference(Store::Local));
    queue(&mut job, 0..100);
    let segment = &segments(&job)[0];
    let bytes = fs::read(segment).unwrap();
    let first_record = memchr::memchr(b'\n', &bytes).unwrap() + 1;
    let half = &bytes[first_record..first_record + 200];
    fs::write(segment, [&bytes, half].concat()).unwrap();
    job.log("a.log").append(numbered(100..200));

    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_eq!(exit.logged_at("ERROR"), [""; 0]);
    job.table.assert_exactly_once(0..200);
    job.verify();
    assert_eq!(kept_damage(&job), [half]);
    assert_empty(&job);
}

#[test]
fn damage_in_the_middle_costs_one_event_and_is_counted_and_kept() {
    let mut job = with_channel(Job::reference(Store::Local));
    queue(&mut job, 0..100);
    let segment = &segments(&job)[0];
    let mut bytes = fs::read(segment).unwrap();
    let place = place_of_line(&bytes, 40);
    bytes[place + 100] ^= 1;
    fs::write(segment, &bytes).unwrap();

    let mut agent = job.start();
    job.wait_for_events(&mut agent, 99);
    let status = job.run(&["status", "--json", "--state-dir", "state"]).expect_code(0).stdout;
    assert_mentions(&status.replace(' ', ""), &[r#""c1.lost-events":1"#, "c1.damaged-bytes"]);
    assert_mentions(&agent.stop().log, &[segment.to_str().unwrap(), "kept in", "events lost", ": 1 "]);
    assert_eq!(numbers(&job), (0..100).filter(|&number| number != 40).collect::<Vec<_>>());
    assert!(matches!(&kept_damage(&job)[..], [kept] if memchr::memmem::find(kept, &bytes[place..][..200]).is_some()));
}

#[test]
fn the_events_of_a_deleted_segment_and_of_an_emptied_one_are_counted() {
    let mut job = with_channel(Job::reference(Store::Local));
    [0..10, 10..30, 30..70, 70..80].into_iter().for_each(|lines| queue(&mut job, lines));
    let segments = segments(&job);
    fs::remove_file(&segments[1]).unwrap();
    fs::write(&segments[2], "").unwrap();

    assert_mentions(&job.run(&["run", "--drain"]).expect_code(1).log, &["events lost", ": 60 "]);
    assert_mentions(&job.run(&["verify"]).expect_code(1).stdout, &["60 events not read", "damaged or deleted"]);
    assert_eq!(numbers(&job), (0..10).chain(70..80).collect::<Vec<_>>());
}

#[test]
fn a_segment_of_a_newer_format_stops_the_agent_and_stays() {
    let mut job = with_channel(Job::reference(Store::Local));
    queue(&mut job, 0..10);
    let newer = format!("weir-channel 2 {:08x}\nanything", crc32c::crc32c(b"weir-channel 2"));
    fs::write(&segments(&job)[0], &newer).unwrap();
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["format 2", "newer Weir"]);
    assert_eq!(fs::read_to_string(&segments(&job)[0]).unwrap(), newer);
}

#[test]
fn a_full_disk_pauses_the_source_which_resumes_unaided_and_leaves_no_orphan_files() {
    let job = with_channel(Job::reference(Store::Local));
    let (log, sign) = (job.log("a.log"), job.path("the-disk-is-full"));
    log.append(numbered(0..100));
    let mut agent = job.spawn_failing(&format!("disk-full=return({})", sign.display()));
    job.wait_for_events(&mut agent, 100);
    let saved = log.size();
    agent.wait_until("the position to be saved", || job.position(&log) == Some(saved));

    fs::write(&sign, "").unwrap();
    log.append(numbered(100..200));
    agent.wait_for_log("No space left on device");
    // The second error comes from a retry, which cannot even write to the ledger.
    agent.wait_for_log("entrance/ledger/snapshots");
    assert_mentions(&agent.log(), &["free some space", "Nothing is lost"]);
    assert_eq!(job.position(&log), Some(saved));
    agent.wait_until("retries to leave nothing", || files_below(&folder(&job).join("entrance")).len() == 2);

    fs::remove_file(&sign).unwrap();
    job.wait_for_events(&mut agent, 200);
    agent.stop();
    job.drain();
    job.table.assert_exactly_once(0..200);
    job.verify();
    assert_empty(&job);
    for half in ["entrance", "exit"] {
        assert_eq!(files_below(&folder(&job).join(half)).len(), 2, "a ledger is a head and a snapshot");
    }
}

#[test]
fn a_client_is_not_answered_while_the_disk_is_full() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.config.remove("sources.r1").source("channels", "c1");
    job.config.source("type", "netcat").source("bind", "127.0.0.1").source("port", 0);
    let sign = job.path("the-disk-is-full");
    let mut agent = job.spawn_failing(&format!("disk-full=return({})", sign.display()));
    agent.wait_for_log("r1 -> c1: running");
    let log = agent.log();
    let address = log.split("listening on ").nth(1).unwrap().split_whitespace().next().unwrap();
    let mut client = TcpStream::connect(address).unwrap();

    fs::write(&sign, "").unwrap();
    client.write_all(b"waits\n").unwrap();
    agent.wait_for_log("Clients wait");
    client.set_nonblocking(true).unwrap();
    assert_eq!(client.peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    fs::remove_file(&sign).unwrap();
    client.set_nonblocking(false).unwrap();
    assert_eq!(BufReader::new(client).lines().next().unwrap().unwrap(), "OK");
    agent.kill();
    without(&mut job, "sources", Job::drain);
    assert_eq!(job.table.events(), ["waits"]);
}

#[test]
fn below_the_required_space_sources_wait_and_sinks_go_on() {
    let mut job = with_channel(Job::reference(Store::Local));
    queue(&mut job, 0..100);
    job.log("a.log").append(numbered(100..200));
    job.config.set("channels.c1.minimumRequiredSpace", i64::MAX);
    let mut agent = job.start();
    agent.wait_for_log("minimumRequiredSpace");
    job.wait_for_events(&mut agent, 100);
    assert_eq!(job.table.committed().len(), 100);

    job.config.set("channels.c1.minimumRequiredSpace", 0);
    job.run(&["reload", "--state-dir", "state"]).expect_code(0);
    job.wait_for_events(&mut agent, 200);
    agent.stop();
    job.table.assert_exactly_once(0..200);
    job.verify();
}

#[test]
fn a_backlog_far_larger_than_the_room_on_its_disk_gets_through() {
    let mut job = with_channel(Job::plain(Store::Local));
    job.config.source("checkpoint.interval", "1h").sink("rollSize", 0);
    job.log("a.log").append(numbered(0..1000).repeat(40));
    job.drain_failing("channel-disk-size=return(8000000)").expect_code(0);
    assert_eq!(job.table.events().len(), 40_000);
}

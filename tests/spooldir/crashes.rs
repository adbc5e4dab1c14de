//! Delivery from a spool folder is exactly once, whenever the agent dies.

use std::fs;
use std::thread;
use std::time::Duration;

use super::spooling;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::spool::Spool;
use crate::support::store::Store;
use crate::support::{avro, seeded};

const POLICIES: [(&str, &str); 3] =
    [("trackingPolicy", "rename"), ("deletePolicy", "immediate"), ("trackingPolicy", "tracker_dir")];

/// The reference job on a spool folder. Some numbered lines are not UTF-8, so the job uses ISO-8859-1, which passes any
/// byte.
fn reference(keys: &[(&str, &str)]) -> (Job, Spool) {
    let bytes = [("inputCharset", "ISO-8859-1"), ("deserializer.outputCharset", "ISO-8859-1")];
    spooling(Job::reference(Store::Local), &[&bytes, keys].concat())
}

/// Puts files of numbered lines into the spool folder. Some files hold several batches.
struct Supplier {
    spool: Spool,
    random: fastrand::Rng,
    lines: u64,
    files: usize,
}

impl Supplier {
    fn new(spool: Spool) -> Self {
        Self { spool, random: seeded(), lines: 0, files: 0 }
    }

    fn supply(&mut self) {
        for most in [2000, 20, 20] {
            let end = self.lines + self.random.u64(1..most);
            self.spool.put(format!("{}.log", self.files), numbered(self.lines..end));
            (self.lines, self.files) = (end, self.files + 1);
        }
    }

    #[track_caller]
    fn assert_all_delivered(&self, job: &Job, policy: &str) {
        job.table.assert_exactly_once(0..self.lines);
        job.verify();
        let names = self.spool.names();
        let completed = names.iter().filter(|name| name.ends_with(".log.COMPLETED")).count();
        let expected = match policy {
            "rename" => (self.files, 0),
            "immediate" => (0, 0),
            _ => (self.files, self.files),
        };
        assert_eq!((completed, names.len() - completed), expected, "{names:?}");
    }
}

#[track_caller]
fn crash_a_drain_at(job: &Job, failpoint: &str) {
    let exit = job.drain_failing(failpoint);
    assert!(exit.was_aborted(), "the agent ended, but not at {failpoint}");
}

#[test]
fn twenty_kills_lose_and_repeat_nothing() {
    let policy = seeded().choice(POLICIES).unwrap();
    let (mut job, spool) = reference(&[policy, ("checkpoint.interval", "10ms")]);
    job.config.sink("rollSize", 100_000);
    let mut supplier = Supplier::new(spool);
    for _ in 0..20 {
        // One kill in four may land in the start and recovery.
        let agent = if supplier.random.u8(..4) > 0 { job.start() } else { job.spawn() };
        supplier.supply();
        thread::sleep(Duration::from_millis(supplier.random.u64(..200)));
        agent.kill();
    }
    job.drain();
    supplier.assert_all_delivered(&job, policy.1);
}

#[test]
fn a_crash_on_either_side_of_putting_a_file_away_repeats_nothing() {
    for policy in POLICIES {
        let (job, spool) = reference(&[policy]);
        let mut supplier = Supplier::new(spool);
        for failpoint in [
            "checkpoint-after-sync=return",
            // The ledger commits twice before the first checkpoint does.
            "commit-before-head=2*off->return",
            "commit-after-head=2*off->return",
            "spool-before-disposal=1*off->return",
            "spool-after-disposal=1*off->return",
            "before-publish=return",
        ] {
            supplier.supply();
            crash_a_drain_at(&job, failpoint);
        }
        job.drain();
        supplier.assert_all_delivered(&job, policy.1);
    }
}

#[test]
fn no_file_is_touched_before_its_checkpoint() {
    let (job, spool) = spooling(Job::plain(Store::Local), &[("deletePolicy", "immediate")]);
    spool.put("a.log", "one\n");
    crash_a_drain_at(&job, "checkpoint-after-sync=return");
    assert_eq!(spool.names(), ["a.log"]);
}

#[test]
fn a_file_that_takes_the_name_of_a_deleted_one_during_a_crash_is_new() {
    let (job, spool) = spooling(Job::plain(Store::Local), &[("deletePolicy", "immediate")]);
    spool.put_dated("a.log", "one\n", 1);
    crash_a_drain_at(&job, "spool-after-disposal=return");
    spool.put_dated("a.log", "two\n", 1);
    job.drain();
    assert_eq!((job.table.events(), spool.names()), (vec!["one".to_owned(), "two".to_owned()], vec![]));
}

#[test]
fn a_file_that_grows_before_it_is_deleted_is_read_on() {
    let (job, spool) = spooling(Job::plain(Store::Local), &[("deletePolicy", "immediate")]);
    spool.put("a.log", "one\n");
    crash_a_drain_at(&job, "spool-before-disposal=return");
    fs::write(spool.folder.join("a.log"), "one\ntwo\n").unwrap();
    job.drain();
    assert_eq!((job.table.events(), spool.names()), (vec!["one".to_owned(), "two".to_owned()], vec![]));
}

#[test]
fn a_failing_sink_rewinds_the_source_and_repeats_nothing() {
    let (mut job, spool) = reference(&[POLICIES[1]]);
    job.config.sink("rollSize", 50_000);
    let mut supplier = Supplier::new(spool);
    let mut agent = job.spawn_failing("close-file=3*off->1*return->9*off->1*return->off");
    while supplier.lines < 4000 {
        supplier.supply();
        agent.wait_until("an empty folder", || supplier.spool.names().is_empty());
    }
    assert!(agent.stop().log.contains("failpoint"));
    supplier.assert_all_delivered(&job, POLICIES[1].1);
}

#[test]
fn crashes_inside_a_block_of_an_avro_file_repeat_no_datum() {
    let keys = [("deserializer", "AVRO"), ("deserializer.schemaType", "LITERAL"), ("checkpoint.interval", "1ms")];
    let (mut job, spool) = spooling(Job::plain(Store::Local), &keys);
    job.config.set("sinks.k1.serializer", "avro_body");
    spool.put("a.avro", avro::sales(&[10, 60_000, 0, 10]));
    for _ in 0..2 {
        job.drain_failing("checkpoint-after-sync=1*off->return");
    }
    job.drain();
    let records = job.table.published().into_iter().flat_map(|file| avro::records(&job.table.bytes(&file)));
    assert!(records.map(|sale| sale["at"].as_u64().unwrap()).eq(0..60_020));
}

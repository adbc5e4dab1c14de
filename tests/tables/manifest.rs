//! What a table's manifest records. The crash tests also compare the manifest with the files, and `swaps/lineage.rs`
//! tests the lineage.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::lines::{joined, numbered, with_time};
use crate::support::manifest::Manifest;
use crate::support::network::free_port;
use crate::support::pipes::{job_of, to_table};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::table::Table;
use crate::support::{assert_mentions, clients};

on_each_store!(nothing_is_published_while_the_manifest_cannot_be_written);

fn nothing_is_published_while_the_manifest_cannot_be_written(store: Store) {
    let job = Job::plain(store);
    job.drain();
    store.forbid(&job.table.path("_weir/accounts"));
    job.log("a.log").append(numbered(0..100));

    let exit = job.run(&["run", "--drain", "--give-up-after", "1s"]).expect_code(1);
    assert_mentions(exit.logged_at("ERROR")[0], &["cannot keep the accounts of", "_weir/accounts", "help: "]);
    assert_eq!(job.table.published(), [""; 0]);

    store.allow(&job.table.path("_weir/accounts"));
    job.drain();
    assert_eq!(job.table.assert_matches_manifest().counts()["read"], 100);
}

#[test]
fn each_file_names_the_part_of_the_log_that_it_holds() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 3);
    let log = job.log("a.log");
    log.append("a\nbb\nccc\nd\ne\n");
    job.drain();

    let stretches: Vec<_> =
        job.table.assert_matches_manifest().files.into_values().map(|it| it["stretches"].clone()).collect();
    let stretch = |first: u64, last: u64, events: u64| json!([{"lineage": {"source": "r1", "guests": []}, "events": events, "ranges": [[log.path, first, last, events]]}]);
    assert_eq!(stretches, [stretch(0, 5, 3), stretch(9, 11, 2)]);
}

#[test]
fn events_written_after_their_period_has_ended_are_late() {
    for path in ["%{eventDate}", "%Y-%m-%d"] {
        let mut job = Job::reference(Store::Local);
        job.partition_by(path);
        job.config.sink("rollCount", 2);
        let tomorrow = (SystemTime::now() + Duration::from_secs(86_400)).duration_since(UNIX_EPOCH).unwrap();
        let (past, future) = ("1595312507640", tomorrow.as_millis().to_string());
        job.log("a.log").append(joined([past, &future, past, past].map(|time| with_time(0, time))));
        job.drain();

        let files = job.table.assert_matches_manifest().files;
        let counts: Vec<_> = files.values().map(|file| json!([file["events"], file["late"]])).collect();
        assert_eq!(json!(counts), json!([[2, 2], [1, 1], [1, 0]]), "{files:?}");
    }
}

#[test]
fn thousands_of_publications_leave_few_manifest_files_and_a_ledger_no_larger() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 1);
    let snapshots = job.position_file().with_added_extension("weir").join("ledger/snapshots");
    let ledger_size = || fs::read_dir(&snapshots).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum::<u64>();
    let mut sizes = Vec::new();
    for round in 0..25 {
        job.log("a.log").append(numbered(round * 80..(round + 1) * 80));
        job.drain();
        sizes.push(ledger_size());
    }

    let manifest = job.table.assert_matches_manifest();
    assert_eq!((manifest.files.len(), &manifest.counts()["read"]), (2000, &json!(2000)));
    assert!(manifest.manifest_files <= 16, "{} pages", manifest.manifest_files);
    // The source keeps checksums of its last 256 lines, which it has after four rounds. From then on, the ledger grows
    // only because its numbers have more digits.
    assert!(sizes[24] < sizes[3] + 50, "{sizes:?}");
}

#[test]
fn a_crash_in_the_middle_of_a_manifest_merge_loses_no_entry() {
    let job = Job::plain(Store::Local);
    let crashes = |round: &u64| {
        job.log("a.log").append(numbered(*round..round + 1));
        job.drain_failing("fold-after-union=return").was_aborted()
    };
    let round = (0..10).find(crashes).unwrap();
    job.log("a.log").append(numbered(round + 1..20));
    job.drain();

    let manifest = job.table.assert_matches_manifest();
    assert_eq!((job.table.events().len(), &manifest.counts()["read"]), (20, &json!(20)));
    assert!(manifest.manifest_files < 8);
}

#[test]
fn the_totals_allow_for_splits_copies_and_replays_and_each_table_has_its_share() {
    let mut job = Job::plain(Store::Local);
    let other = Table { store: Store::Local, root: format!("{}-other", job.table.root) };
    job.config.source("interceptors", "i1").guest("type", "split").guest("field", "data").guest("onError", "reject");
    job.config.set("channels", "c1 c2").set("channels.c2.type", "memory").source("channels", "c1 c2");
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2").set("sinks.k2.channel", "c2");
    // With no timestamp header, the second sink refuses every event.
    job.config.set("sinks.k2.hdfs.path", other.path("%Y"));
    job.log("a.log").append(joined([r#"{"data":[1,2,3]}"#, "not JSON", r#"{"data":[4]}"#]));
    job.drain();
    let counts = |replayed: u64, written: u64| json!({"read": 3, "replayed": replayed, "split": 2, "copied": 4, "written": written, "dropped": 0, "rejected": 5});
    assert_eq!(*job.table.assert_matches_manifest().counts(), counts(0, 4));
    assert_eq!(*other.assert_matches_manifest().counts(), counts(0, 4));

    job.config.set("sinks.k2.hdfs.useLocalTimeStamp", true);
    let mut replay = job.command(&["dead-letters", "replay", "--refused-by", "k2"]);
    Process::spawn(replay.arg("--state-dir").arg(job.path("state"))).wait().expect_code(0);
    assert_eq!(*job.table.assert_matches_manifest().counts(), counts(4, 8));
    let replayed = other.assert_matches_manifest();
    assert_eq!(*replayed.counts(), counts(4, 8));
    assert!(replayed.files.values().all(|file| file["stretches"][0]["lineage"]["isReplay"] == true));
}

#[test]
fn the_totals_say_how_many_events_are_in_files_that_are_still_open() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 10);
    job.log("a.log").append(numbered(0..25));
    let mut agent = job.start();
    agent.wait_until("two files", || job.table.published().len() == 2);

    let totals = Manifest::of(&job.table).totals.into_values().next().unwrap();
    assert_eq!(totals["here"], json!({"written": 25, "open": 5, "closing": 0}));
}

#[test]
fn a_file_that_was_deleted_after_a_crash_has_an_entry_that_shows_the_loss() {
    let (job, log) = (Job::plain(Store::Local), "a.log");
    job.log(log).append(numbered(0..10));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 10);
    agent.kill();
    fs::remove_file(job.table.path(&job.table.open()[0])).unwrap();
    job.run(&["run", "--drain"]).expect_code(1);

    let events: Vec<Value> = Manifest::of(&job.table).files.into_values().map(|file| file["events"].clone()).collect();
    assert_eq!((events, job.table.published().len()), (vec![json!(10)], 0));
}

#[test]
fn a_listeners_clients_are_not_recorded() {
    let port = free_port();
    let source = format!("type = netcat; bind = 127.0.0.1; port = {port}");
    let job = job_of([("r1", source, to_table("") + "; hdfs.rollInterval = 0")]);
    let agent = job.start();
    (0..20).for_each(|_| assert_eq!(clients::send(port, "hello\n"), "OK\n"));
    agent.stop();

    let file = job.table.assert_matches_manifest().files.into_values().next().unwrap();
    let lineage = json!({"source": "r1", "guests": [], "isTransient": true});
    assert_eq!(file["stretches"], json!([{"lineage": lineage, "events": 20, "ranges": []}]));
}

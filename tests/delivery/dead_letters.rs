//! Listing dead letters, replaying them after a fix, and keeping unmasked dead letters out of the table.

use std::fs;

use serde_json::Value;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::{joined, numbered};
use crate::support::process::Process;
use crate::support::store::Store;

/// A job whose guest looks for the time in the wrong field, and so rejects every line.
fn rejecting_job(lines: u64) -> Job {
    let mut job = Job::reference(Store::Local);
    job.config.guest("field", "mistyped").guest("onError", "reject");
    job.log("a.log").append(numbered(0..lines));
    job
}

fn fix(job: &mut Job) {
    job.config.remove("sources.r1.interceptors.i1.field").remove("sources.r1.interceptors.i1.onError");
}

fn dead_letters(job: &Job, args: &[&str]) -> std::process::Command {
    let mut command = job.command(&[&["dead-letters"], args].concat());
    command.arg("--state-dir").arg(job.path("state"));
    command
}

fn waiting(job: &Job) -> Vec<Value> {
    let listed = Process::spawn(&mut dead_letters(job, &["list", "--json"])).wait().expect_code(0);
    listed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn replay(job: &Job, args: &[&str]) -> Value {
    Process::spawn(&mut dead_letters(job, &[&["replay", "--json"], args].concat())).wait().expect_code(0).json()
}

#[test]
fn a_replay_with_the_agent_stopped_delivers_the_letters_and_reads_nothing_else() {
    let mut job = rejecting_job(3000);
    job.drain();
    let letters = waiting(&job);
    assert_eq!((letters.len(), &letters[0]["refusedBy"], &letters[0]["offset"]), (3000, &"r1.i1".into(), &0.into()));

    fix(&mut job);
    job.log("a.log").append(numbered(3000..3100));
    assert_eq!(replay(&job, &[letters[0]["id"].as_str().unwrap()])["replayed"], 1);
    job.table.assert_exactly_once(0..1);
    assert_eq!(replay(&job, &["--refused-by", "k1"])["replayed"], 0);
    assert_eq!(replay(&job, &["--refused-by", "i1"])["replayed"], 2999);
    assert_eq!(replay(&job, &[])["replayed"], 0);
    job.table.assert_exactly_once(0..3000);
    assert_eq!((waiting(&job).len(), job.dead_letter_files().len()), (0, 0));

    job.drain();
    job.table.assert_exactly_once(0..3100);
}

#[test]
fn a_running_agent_replays_letters_whose_file_is_still_open() {
    let mut job = rejecting_job(500);
    let mut agent = job.start();
    agent.wait_until("the letters", || waiting(&job).len() == 500);

    // Without a fix, each replayed event becomes a new dead letter.
    let first_id = waiting(&job)[0]["id"].clone();
    assert_eq!(replay(&job, &[])["replayed"], 500);
    let again = waiting(&job);
    assert_eq!(again.len(), 500);
    assert!(again.iter().all(|letter| letter["id"] != first_id));

    fix(&mut job);
    job.run(&["reload", "--force"]).expect_code(0);
    job.log("a.log").append(numbered(500..600));
    assert_eq!(replay(&job, &[])["replayed"], 500);
    job.wait_for_events(&mut agent, 600);
    agent.kill();

    assert_eq!(replay(&job, &[])["replayed"], 0);
    job.table.assert_exactly_once(0..600);
}

#[test]
fn a_replay_that_is_killed_at_any_commit_loses_and_repeats_nothing() {
    for failpoint in ["commit-before-head", "commit-after-head"] {
        for commits_before in 0.. {
            let mut job = rejecting_job(50);
            job.drain();
            fix(&mut job);
            let failpoints = format!("{failpoint}={commits_before}*off->return");
            let killed = Process::spawn(dead_letters(&job, &["replay"]).env("FAILPOINTS", failpoints)).wait();
            replay(&job, &[]);
            job.table.assert_exactly_once(0..50);
            assert!(waiting(&job).is_empty());
            if !killed.was_aborted() {
                assert!(commits_before > 3);
                break;
            }
        }
    }
}

#[test]
fn a_letter_enters_where_it_was_refused_and_passes_no_earlier_interceptor_again() {
    let mut job = Job::reference(Store::Local);
    job.config.guest("header", "first").guest("headerFormat", "yyyy").source("interceptors", "i1 i2");
    for (key, value) in [("type", "event-time"), ("field", "mistyped"), ("onError", "reject")] {
        job.config.source(&format!("interceptors.i2.{key}"), value);
    }
    job.partition_by("%{first}");
    job.log("a.log").append(joined([r#"{"app_active":{"time":1595312507640}}"#]));
    job.drain();

    job.config.guest("headerFormat", "MM").remove("sources.r1.interceptors.i2.field");
    replay(&job, &[]);
    assert_eq!(Vec::from_iter(job.table.partitions().into_keys()), ["2020"]);
}

#[test]
fn what_a_sink_refused_goes_back_to_it() {
    let mut job = Job::plain(Store::Local);
    job.partition_by("%Y");
    job.log("a.log").append(b"no time \xff\n");
    job.drain();
    job.config.sink("useLocalTimeStamp", true);
    assert_eq!(replay(&job, &[])["replayed"], 1);
    let [file] = job.table.published().try_into().unwrap();
    assert_eq!(job.table.bytes(&file), b"no time \xff\n");
}

#[test]
fn a_line_that_was_cut_is_replayed_only_on_request() {
    let mut job = Job::plain(Store::Local);
    job.config.source("maxEventSize", "4");
    job.log("a.log").append("too long\n");
    job.drain();
    let refused = Process::spawn(&mut dead_letters(&job, &["replay"])).wait().expect_code(1);
    assert_mentions(&refused.output(), &["r1", "--at"]);
    assert_eq!(replay(&job, &["--at", "r1"])["replayed"], 1);
    assert_eq!(job.table.events(), ["too "]);
}

#[test]
fn a_damaged_letter_is_reported_and_kept_while_the_rest_come_back() {
    let mut job = rejecting_job(3);
    job.drain();
    let [file] = job.dead_letter_files().try_into().unwrap();
    fs::write(&file, fs::read_to_string(&file).unwrap().replacen("app_active", "app_activE", 1)).unwrap();
    fix(&mut job);
    let replayed = Process::spawn(&mut dead_letters(&job, &["replay"])).wait().expect_code(0);
    assert_mentions(&replayed.output(), &[".jsonl:1", "checksum"]);
    job.table.assert_exactly_once(1..3);
    assert!(file.exists());
}

#[test]
fn a_replay_does_not_get_round_an_interceptor_that_has_been_put_in_front() {
    let mut job = rejecting_job(10);
    job.drain();
    fix(&mut job);
    job.config.source("interceptors", "hide i1").source("interceptors.hide.type", "mask");
    job.config.source("interceptors.hide.regex", "secret");

    let refusal = Process::spawn(&mut dead_letters(&job, &["replay"])).wait().expect_code(1).log;
    assert!(refusal.contains("that they have not passed"), "{refusal}");
    assert_eq!(replay(&job, &["--at", "hide"])["replayed"], 10);
    job.table.assert_exactly_once(0..10);
}

/// A job whose ledger is under its table, like a Kafka group's, and whose guest rejects every line of `NUMBERS`.
fn job_with_its_ledger_in_the_table() -> Job {
    let mut job = Job::unchanged(Store::Local);
    fs::create_dir_all(job.table.path("_weir")).unwrap();
    job.config.source("positionFile", job.table.path("_weir/positions.json")).guest("onError", "reject");
    job.config.sink("fileType", "DataStream");
    job
}

const NUMBERS: &str = "{\"phone\":\"13800138000\"}\n{\"fax\":\"13800138001\"}\n";

fn put_a_mask_first(job: &mut Job) {
    job.config.source("interceptors", "hide i1").source("interceptors.hide.type", "mask");
    job.config.source("interceptors.hide.field", "phone");
}

/// The files at any depth under a folder that hold an unmasked number.
fn files_with_numbers(store: Store, folder: &str) -> Vec<String> {
    let search = |(name, is_folder): (String, bool)| {
        let path = format!("{folder}/{name}");
        if is_folder {
            return files_with_numbers(store, &path);
        }
        let has_number = store.read(&path).is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains("1380013800"));
        Vec::from_iter(has_number.then_some(path))
    };
    store.list(folder).into_iter().flat_map(search).collect()
}

#[test]
fn a_mask_that_a_reload_adds_takes_the_letters_out_of_the_table_and_none_is_lost_or_replayed_twice() {
    let mut job = job_with_its_ledger_in_the_table();
    let in_table = |job: &Job| files_with_numbers(Store::Local, &job.table.root);
    job.log("a.log").append(NUMBERS);
    job.drain();
    let [file] = in_table(&job).try_into().unwrap();
    assert_mentions(&file, &["/.dead-letters/"]);
    // The first release had no dot in the folder's name.
    let folder = std::path::Path::new(&file).parent().unwrap();
    fs::rename(folder, folder.with_file_name("dead-letters")).unwrap();
    let first = waiting(&job)[0]["id"].clone();

    let mut agent = job.start();
    agent.wait_until("the letters to be hidden", || in_table(&job) == [file.clone()]);
    assert_eq!(replay(&job, &[first.as_str().unwrap()])["replayed"], 1);
    put_a_mask_first(&mut job);
    job.run(&["reload"]).expect_code(0);
    agent.wait_until("the letters to leave the table", || in_table(&job).is_empty());
    job.log("a.log").append(NUMBERS);
    agent.wait_until("the new letters", || waiting(&job).len() == 4);
    assert_eq!(in_table(&job), [""; 0]);
    agent.kill();

    job.config.source("deadLetters.dir", job.path("letters").display());
    job.drain();
    assert!(waiting(&job).len() == 4 && waiting(&job).iter().all(|letter| letter["id"] != first));
    let count_in = |folder| files_with_numbers(Store::Local, job.path(folder).to_str().unwrap()).len();
    assert_eq!([".weir", "letters"].map(count_in), [0, 3]);
}

#[test]
fn a_masked_flow_with_no_place_for_letters_outside_its_table_does_not_start() {
    let mut job = job_with_its_ledger_in_the_table();
    put_a_mask_first(&mut job);
    job.log("a.log").append(NUMBERS);
    for home in [job.path("agent.conf"), job.table.root.clone().into()] {
        let refusal = Process::spawn(job.command(&["run"]).env("HOME", home)).wait().expect_code(1);
        assert_mentions(&refusal.log, &["set deadLetters.dir of the source r1"]);
    }
    job.config.source("deadLetters.dir", job.table.path("letters"));
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["deadLetters.dir: this is under the table"]);
    assert_eq!(files_with_numbers(Store::Local, &job.table.root), [""; 0]);
}

#[test]
fn unmasked_letters_stay_out_of_a_former_table_and_of_another_flows() {
    let mut job = job_with_its_ledger_in_the_table();
    put_a_mask_first(&mut job);
    let (new, others) = (job.path("new").display().to_string(), job.path("others").display().to_string());
    job.config.sink("path", &new);
    job.log("a.log").append(NUMBERS);
    assert_eq!(job.drain()["rejected"], 2);
    assert_eq!(files_with_numbers(Store::Local, &job.table.root), [""; 0]);

    job.config.set("sources", "r1 r2").set("channels", "c1 c2").set("sinks", "k1 k2");
    job.config.set("sources.r2.type", "seq").set("sources.r2.channels", "c2").set("channels.c2.type", "memory");
    job.config.set("sinks.k2.type", "hdfs").set("sinks.k2.channel", "c2").set("sinks.k2.hdfs.path", &others);
    job.config.source("deadLetters.dir", format!("{others}/letters"));
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["deadLetters.dir: this is under the table"]);
}

#[test]
fn no_replay_takes_a_dead_letter_round_a_mask() {
    let mut job = Job::plain(Store::Local);
    put_a_mask_first(&mut job);
    job.config.guest("type", "static");
    job.partition_by("%Y");
    job.log("a.log").append(NUMBERS);
    job.drain();

    job.config.sink("useLocalTimeStamp", true);
    for entrance in ["i1", "k1"] {
        let mut command = dead_letters(&job, &["replay", "--refused-by", "hide", "--at", entrance]);
        assert_mentions(&Process::spawn(&mut command).wait().expect_code(1).log, &["that they have not passed"]);
    }
    assert_eq!(replay(&job, &["--refused-by", "k1"])["replayed"], 1);
    assert_eq!(job.table.events(), [r#"{"phone":"***"}"#]);
}

#[test]
#[ignore = "needs Java"]
fn on_hdfs_each_committed_letter_is_listed_and_a_mask_moves_them_to_the_users_home() {
    let (topic, store) = (Kafka::shared().topic(1), Store::hdfs());
    let mut job = Job::reading(&topic, store);
    job.hadoop.insert("dfs.user.home.dir.prefix", job.path("homes").display().to_string());
    job.config.guest("onError", "reject");
    let mut agent = job.join();
    let add_letter = |job: &Job, agent: &mut Process, letters: usize| {
        topic.enqueue(topic.record(0).payload(br#"{"fax":"13800138001"}"#));
        topic.flush();
        topic.wait_until_read(agent);
        assert_eq!(waiting(job).len(), letters);
    };
    (1..=3).for_each(|letters| add_letter(&job, &mut agent, letters));

    put_a_mask_first(&mut job);
    job.run(&["reload"]).expect_code(0);
    add_letter(&job, &mut agent, 4);
    agent.stop();
    assert_eq!(files_with_numbers(store, &job.table.root), [""; 0]);
    assert_eq!(files_with_numbers(store, job.path("homes/weir/.weir").to_str().unwrap()).len(), 4);
    job.hadoop.remove("dfs.user.home.dir.prefix");
    assert_eq!(waiting(&job).len(), 4);
}

//! When files are rolled and published, and how they are named.

use std::fs;

use crate::support::assert_mentions;
use crate::support::hdfs::Hdfs;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::process::Process;
use crate::support::store::Store;

on_each_store!(a_file_that_fails_to_close_is_still_published_whole, hive_never_meets_an_unfinished_file);

#[test]
fn a_size_roll_counts_bodies_before_each_event_and_numbers_files_in_turn() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollSize", 7);
    job.log("a.log").append("foo\n".repeat(7));
    job.drain();

    let files = job.table.published();
    assert_eq!(files.iter().map(|file| job.table.bytes(file).len()).collect::<Vec<_>>(), [12, 12, 4]);
    let numbers: Vec<u128> =
        files.iter().map(|file| file.strip_prefix("startlog.").unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, [0, 1, 2].map(|step| numbers[0] + step));
}

#[test]
fn flumes_defaults_roll_every_ten_events_into_flume_data_files() {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sinks.k1.hdfs.rollSize").remove("sinks.k1.hdfs.rollCount").remove("sinks.k1.hdfs.filePrefix");
    job.log("a.log").append("foo\n".repeat(25));
    job.drain();

    let files = job.table.published();
    assert_eq!(files.iter().map(|file| job.table.bodies(file).len()).collect::<Vec<_>>(), [10, 10, 5]);
    assert!(files.iter().all(|file| file.starts_with("FlumeData.")), "{files:?}");
}

#[test]
fn timers_publish_a_file_without_further_traffic() {
    for timer in ["rollInterval", "idleTimeout"] {
        let mut job = Job::plain(Store::Local);
        job.config.sink(timer, 1);
        let mut agent = job.start();
        for files in 1..=2 {
            job.log("a.log").append("foo\n");
            agent.wait_until(timer, || job.table.published().len() == files);
        }
        assert_eq!(job.table.events(), ["foo", "foo"]);
    }
}

#[test]
fn each_roll_is_logged_with_its_reason() {
    for (rule, reason) in [("rollSize", "size"), ("rollCount", "count")] {
        let mut job = Job::plain(Store::Local);
        job.config.sink(rule, 1);
        job.log("a.log").append("one\ntwo\n");
        let exit = Process::spawn(job.command(&["run", "--drain"]).env("WEIR_LOG", "debug")).wait().expect_code(0);
        let first = &job.table.published()[0];
        let explains = |line: &&str| line.contains(first) && line.to_lowercase().contains(reason);
        assert!(exit.logged_at("DEBUG").iter().any(explains), "{}", exit.log);
    }
}

#[test]
fn flumes_in_use_keys_show_no_open_file() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("inUsePrefix", "open-").sink("inUseSuffix", ".open").sink("fileSuffix", ".txt");
    job.log("a.log").append("foo\n");
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1);
    assert_eq!(job.table.seen_by_hive(), [""; 0]);
    agent.stop();

    let [name] = job.table.published().try_into().unwrap();
    let digits = name.strip_prefix("startlog.").and_then(|rest| rest.strip_suffix(".txt")).unwrap();
    assert!(digits.bytes().all(|byte| byte.is_ascii_digit()), "{name}");
}

#[test]
fn publish_within_bounds_the_wait_of_a_job_with_no_timer() {
    let mut job = Job::unchanged(Store::Local);
    job.config.sink("publishWithin", "3s");
    job.log("a.log").append(numbered(0..1000));
    let mut agent = job.start();
    agent.wait_until("every event to be published", || job.table.events().len() == 1000);
    assert_mentions(&agent.kill().log, &["k1: queries see an event when its file closes, within 3s"]);
    job.table.assert_exactly_once(0..1000);
}

#[test]
fn a_partitions_files_are_published_soon_after_its_period_ends() {
    let mut job = Job::unchanged(Store::Local);
    job.config.guest("headerFormat", "yyyyMMddHHmmss").sink("fileType", "DataStream");
    let line = |time: i64| format!("{{\"app_active\":{{\"time\":{time}}}}}\n");
    let (now, long_ago) = (chrono::Utc::now().timestamp_millis(), 1_595_312_507_640);
    job.log("a.log").append(line(now) + &line(long_ago));
    let mut agent = job.start();
    agent.wait_until("the period's file", || !job.table.published().is_empty());
    assert_eq!(job.table.events(), [line(now).trim_end()]);
}

#[test]
fn an_event_that_lacks_a_header_of_its_path_goes_to_hives_default_partition() {
    let mut job = Job::plain(Store::Local);
    job.partition_by("app=%{app}");
    job.log("a.log").append("foo\n");
    job.drain();
    assert_eq!(Vec::from_iter(job.table.partitions().into_keys()), ["app=__HIVE_DEFAULT_PARTITION__"]);
}

fn hive_never_meets_an_unfinished_file(store: Store) {
    let mut job = Job::plain(store);
    job.config.sink("rollCount", 100);
    let mut agent = job.start();
    for start in (0..1000).step_by(50) {
        job.log("a.log").append(numbered(start..start + 50));
        agent.wait_until("the full files", || {
            let listed = job.table.seen_by_hive();
            assert!(listed.iter().all(|file| job.table.bodies(file).len() == 100), "{listed:?}");
            listed.len() as u64 >= start / 100
        });
    }
}

#[test]
fn recovery_publishes_its_own_open_file_and_leaves_flumes_alone() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("ours\n".repeat(50));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 50);
    agent.kill();
    let foreign = "startlog.1595312507640.tmp";
    fs::write(job.table.path(foreign), "theirs, unfinish").unwrap();

    job.drain();

    assert_eq!(job.table.events(), ["ours"; 50]);
    assert_eq!(job.table.in_use(), [foreign]);
    assert_eq!(job.table.bytes(foreign), b"theirs, unfinish");
}

fn a_file_that_fails_to_close_is_still_published_whole(store: Store) {
    let mut job = Job::reference(store);
    job.config.sink("idleTimeout", 1);
    job.log("a.log").append(numbered(0..50));
    let mut agent = job.spawn_failing("close-file=2*return");
    agent.wait_until("every file to be published", || job.table.events().len() >= 50);
    assert_mentions(&agent.stop().log, &["ERROR", "working again"]);
    job.table.assert_exactly_once(0..50);
}

#[test]
#[ignore = "needs Java"]
fn too_few_replicas_get_one_warning_and_make_no_small_files() {
    let mut job = Job::plain(Store::hdfs());
    job.hadoop.insert("dfs.replication", "3".into());
    job.config.remove("sinks.k1.hdfs.minBlockReplicas").sink("rollSize", 0).sink("rollInterval", 3600);
    let mut agent = job.start();
    for end in (30..=300).step_by(30) {
        job.log("a.log").append(numbered(end - 30..end));
        job.wait_for_events(&mut agent, end as usize);
    }
    let exit = agent.stop();

    assert_eq!((job.table.published().len(), job.table.events().len()), (1, 300));
    assert!(Hdfs::shared().list(&job.table.root).iter().any(|file| file["replication"] == 3));
    assert_eq!(exit.log.matches("get 1 of their 3 replicas").count(), 1, "{}", exit.log);
}

//! The agent delivers to HDFS while the cluster's nodes fail, and recovers with no help from an operator.
//!
//! A cluster is slow to start, so each test takes its cluster through several faults.

use std::thread;
use std::time::Duration;

use crate::support::assert_mentions;
use crate::support::hdfs::{Hdfs, Layout};
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::lines::{joined, numbered, with_time};
use crate::support::own_hdfs::OwnHdfs;
use crate::support::process::Process;
use crate::support::table::partition_of;
use crate::support::wait::wait_until;

const FEWER_REPLICAS: &str = "cannot get 3 replicas";

#[test]
#[ignore = "needs Java"]
fn every_block_of_a_file_is_forced_to_disk_and_not_only_the_one_that_a_checkpoint_meets() {
    const BLOCKS: u64 = 24;
    let hdfs = OwnHdfs::start(Layout::SMALLEST);
    let mut job = Job::unchanged(hdfs.store());
    job.hadoop.insert("dfs.blocksize", "1m".to_owned());
    job.config.remove("sources.r1.interceptors").sink("fileType", "DataStream").sink("path", &job.table.root);
    job.config.remove("sinks.k1.hdfs.codeC").sink("rollSize", 0);
    // The file ends exactly at a block boundary, which is the other place where a sync could be missed.
    let lines: String = (0..BLOCKS * 1024).map(|number| format!("{number:1023}\n")).collect();
    job.log("a.log").append(&lines);
    job.drain();

    let [file] = &job.table.published()[..] else { panic!("there is not one file") };
    assert!(job.table.bytes(file) == lines.as_bytes());
    wait_until("an fsync for each block", || hdfs.fsyncs() >= BLOCKS);
}

#[test]
#[ignore = "needs Java"]
fn delivery_goes_on_when_one_of_three_datanodes_dies_and_each_event_is_published_once() {
    let hdfs = OwnHdfs::start(Layout { datanodes: 3, ..Layout::SMALLEST });
    an_erasure_coded_table_is_named_and_the_fix_works(&hdfs);

    let topic = Kafka::shared().topic(2);
    let (job, flood) = (Job::reading(&topic, hdfs.store()), topic.keep_adding());
    let mut agent = job.join();
    topic.add(1000);
    topic.wait_until_read(&mut agent);
    // Freeze the node first, so that it dies while a sync is waiting for it.
    hdfs.freeze_datanode(2);
    thread::sleep(Duration::from_secs(1));
    hdfs.kill_datanode(2);
    assert_delivery_goes_on(&topic, &mut agent);
    let exit = agent.kill();
    assert_eq!(exit.log.matches(FEWER_REPLICAS).count(), 1, "{}", exit.log);

    // The NameNode still offers the dead node while the next agent reads the ledger and recovers the files.
    let mut agent = job.join();
    let numbers = flood.stop();
    topic.wait_until_read(&mut agent);
    agent.stop();
    job.table.assert_exactly_once(numbers);
    job.verify();
    assert_every_file_asks_for_three_replicas(&hdfs, &job);

    a_backlog_of_many_blocks_is_delivered_without_an_error(&hdfs);
    hdfs.start_datanode(2);
    delivery_goes_on_while_a_datanode_stays_silent(&hdfs);
}

/// Checks that events still flow. The failed node stays down, so only the agent's own timeouts can get them through.
#[track_caller]
fn assert_delivery_goes_on(topic: &Topic, agent: &mut Process) {
    topic.add(100);
    topic.wait_until_read(agent);
}

fn assert_every_file_asks_for_three_replicas(hdfs: &Hdfs, job: &Job) {
    for file in job.table.published() {
        for status in hdfs.list(&job.table.path(partition_of(&file))) {
            assert_eq!(status["replication"], 3, "{status}");
        }
    }
}

fn an_erasure_coded_table_is_named_and_the_fix_works(hdfs: &OwnHdfs) {
    let job = Job::reference(hdfs.store());
    hdfs.make_folder(&job.table.root, 0o777);
    hdfs.call("PUT", "/", "ENABLEECPOLICY&ecpolicy=RS-3-2-1024k").unwrap();
    hdfs.call("PUT", &job.table.root, "SETECPOLICY&ecpolicy=RS-3-2-1024k").unwrap();
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.spawn();
    agent.wait_for_log("hdfs ec -setPolicy -replicate -path");

    hdfs.tool("ECAdmin", &["-setPolicy", "-replicate", "-path", &job.table.path("_weir")]);
    job.wait_for_events(&mut agent, 100);
    assert_mentions(&agent.stop().log, &["erasure-coded"]);
    job.table.assert_exactly_once(0..100);
    job.verify();
}

/// The HDFS client cannot start a file's second block while the NameNode offers a dead node.
fn a_backlog_of_many_blocks_is_delivered_without_an_error(hdfs: &OwnHdfs) {
    let mut job = Job::unchanged(hdfs.store());
    job.hadoop.insert("dfs.blocksize", "4m".to_owned());
    job.config.remove("sinks.k1.hdfs.codeC").sink("fileType", "DataStream");
    job.log("a.log").append(numbered(0..40_000));
    let exit = job.run(&["run", "--drain"]).expect_code(0);
    assert_eq!(exit.logged_at("ERROR"), [""; 0]);
    job.table.assert_exactly_once(0..40_000);
    job.verify();
    assert_every_file_asks_for_three_replicas(hdfs, &job);
}

fn delivery_goes_on_while_a_datanode_stays_silent(hdfs: &OwnHdfs) {
    let topic = Kafka::shared().topic(1);
    let job = Job::reading(&topic, hdfs.store());
    let mut agent = job.join();
    topic.add(100);
    topic.wait_until_read(&mut agent);
    hdfs.freeze_datanode(1);
    assert_delivery_goes_on(&topic, &mut agent);
    hdfs.thaw_datanode(1);
    agent.stop();
    job.table.assert_exactly_once(topic.flush());
    job.verify();
}

#[test]
#[ignore = "needs Java"]
fn each_event_is_published_once_through_safe_mode_a_namenode_restart_and_failovers() {
    let hdfs = OwnHdfs::start(Layout { has_standby: true, ..Layout::SMALLEST });
    a_close_that_times_out_ends_in_a_closed_file_of_the_right_length(&hdfs);
    a_path_that_names_the_standby_is_told_to_name_the_service(&hdfs);

    let topic = Kafka::shared().topic(2);
    let (mut job, flood) = (Job::reading(&topic, hdfs.store()), topic.keep_adding());
    job.config.sink("callTimeout", 8000).sink("rollInterval", 10);
    // List first the NameNode that will be frozen.
    job.hadoop.insert("dfs.ha.namenodes.pair", "nn2,nn1".to_owned());
    let observer_reads = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider";
    job.hadoop.insert("dfs.client.failover.proxy.provider.pair", observer_reads.to_owned());
    let mut agent = job.join();
    let catch_up = |agent: &mut Process| {
        topic.add(100);
        topic.wait_until_read(agent);
    };
    catch_up(&mut agent);
    let sockets = |agent: &Process| agent.open_files().iter().filter(|file| file.starts_with("socket:")).count();
    let sockets_at_first = sockets(&agent);

    hdfs.set_safe_mode(true);
    agent.wait_for_log("the NameNode is in safe mode");
    hdfs.set_safe_mode(false);
    catch_up(&mut agent);

    hdfs.fail_over(|| agent.wait_for_log("no NameNode is active"));
    catch_up(&mut agent);

    hdfs.restart_namenode();
    catch_up(&mut agent);

    hdfs.lose_active_namenode(|| catch_up(&mut agent));

    let numbers = flood.stop();
    topic.wait_until_read(&mut agent);
    wait_until("abandoned files to free their sockets", || sockets(&agent) <= sockets_at_first);
    agent.stop();
    job.table.assert_exactly_once(numbers);
    job.verify();
}

fn a_close_that_times_out_ends_in_a_closed_file_of_the_right_length(hdfs: &OwnHdfs) {
    let mut job = Job::reference(hdfs.store());
    job.config.sink("rollCount", 20).sink("callTimeout", 8000);
    let lines: Vec<_> = (0..21).map(|number| with_time(number, "1595312507640")).collect();
    job.log("a.log").append(joined(&lines[..20]));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 20);

    hdfs.freeze_datanode(1);
    job.log("a.log").append(joined(&lines[20..]));
    // The successor must read its ledger's backup before it recovers the lease.
    agent.wait_for_log("/backup/");
    assert!(!agent.log().contains("working again"), "a rewind passed for the end of the fault");
    assert_eq!(job.table.published(), [""; 0], "a file that is still open was published");
    hdfs.thaw_datanode(1);
    job.wait_for_events(&mut agent, 21);
    agent.stop();

    let files: Vec<_> = job.table.published().iter().map(|file| job.table.bodies(file)).collect();
    assert_eq!(files, [&lines[..20], &lines[20..]]);
    job.table.assert_nothing_is_left_over();
    let report = hdfs.tool("DFSck", &[&job.table.root, "-files", "-openforwrite"]);
    assert!(report.contains("HEALTHY") && !report.contains("OPENFORWRITE"), "{report}");
}

fn a_path_that_names_the_standby_is_told_to_name_the_service(hdfs: &OwnHdfs) {
    let mut job = Job::reference(hdfs.store());
    job.hadoop.insert("fs.defaultFS", hdfs.url_of(hdfs.standby()));
    let exit = job.run(&["check", "--connect"]).expect_code(1);
    assert_mentions(&exit.output(), &["is a standby", "write the name service"]);
}

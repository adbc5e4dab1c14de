//! Failing servers, and a seeded mix of every fault. `scripts/test-faults` runs a longer mix.

use std::thread;
use std::time::Duration;

use super::{checkpoint_steps, roll_and_evict_often};
use crate::support::hdfs::Layout;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::own_hdfs::OwnHdfs;
use crate::support::process::{Process, Signal};
use crate::support::seeded;
use crate::support::store::Store;

#[test]
#[ignore = "needs Java"]
fn a_broker_restart_loses_and_repeats_nothing_and_closes_no_file() {
    let kafka = Kafka::start();
    let topic = kafka.topic(4);
    let mut job = Job::reading(&topic, Store::hdfs());
    job.consumer("session.timeout.ms", "120000");
    let flood = topic.keep_adding();
    let mut agents = vec![job.join(), job.join()];
    topic.wait_until_read(&mut agents[0]);

    kafka.kill();
    // One that starts meanwhile waits, and says for what.
    let mut latecomer = Process::spawn(&mut job.on_a_new_host());
    latecomer.wait_for_log(&format!("cannot reach Kafka at {}", kafka.address()));
    kafka.revive();
    latecomer.wait_for_log("assigned ");
    agents.push(latecomer);

    let written = flood.stop();
    topic.wait_until_read(&mut agents[0]);
    assert_eq!(job.table.published(), [""; 0]);
    agents.into_iter().for_each(|agent| drop(agent.stop()));
    job.assert_exact_and_accounted(written);
}

#[test]
#[ignore = "needs Java"]
fn a_partition_with_no_leader_is_named_and_holds_up_no_other() {
    let kafka = Kafka::start();
    // The group's coordinator comes to be while there is one broker.
    kafka.topic(1).observer().commit(&[0]);
    let second = kafka.add_broker();
    let topic = kafka.topic(2);
    let job = Job::reading(&topic, Store::Local);
    job.drain();
    let written = topic.add(1000);
    second.kill();

    let mut agent = job.spawn();
    agent.wait_for_log("it has no leader");
    job.wait_for_events(&mut agent, 500);
    second.revive();
    job.wait_for_events(&mut agent, 1000);
    agent.stop();
    job.assert_exact_and_accounted(written);
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Crash,
    Leave,
    Freeze,
    BrokerRestart,
    DataNodeKill,
    NameNodeRestart,
    SafeMode,
    Failover,
}

const FAULTS: [Fault; 9] = {
    use Fault::{BrokerRestart, Crash, DataNodeKill, Failover, Freeze, Kill, Leave, NameNodeRestart, SafeMode};
    [Kill, Crash, Leave, Freeze, BrokerRestart, DataNodeKill, NameNodeRestart, SafeMode, Failover]
};

/// Each round has each fault once.
#[test]
#[ignore = "needs Java"]
fn a_random_mix_of_every_fault_loses_and_repeats_nothing() {
    let rounds = std::env::var("WEIR_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut world = World::new();
    let flood = world.topic.keep_adding();
    for _ in 0..rounds {
        let mut faults = FAULTS;
        world.random.shuffle(&mut faults);
        for fault in faults {
            println!("{} {fault:?}", chrono::Utc::now().format("%T"));
            world.inflict(fault);
            // Otherwise the next fault comes during the recovery from this one.
            if world.random.bool() {
                world.wait_for_progress();
            }
        }
    }
    let written = flood.stop();
    world.wait_for_progress();
    for mut agent in world.agents.drain(..) {
        agent.wait_for_log("assigned ");
        agent.stop();
    }
    world.job.drain();
    world.job.assert_exact_and_accounted(written);
}

/// Agents come first, so that they end before their servers.
struct World {
    agents: Vec<Process>,
    job: Job,
    topic: Topic,
    kafka: Kafka,
    hdfs: OwnHdfs,
    random: fastrand::Rng,
}

impl World {
    fn new() -> Self {
        let mut random = seeded();
        let hdfs = OwnHdfs::start(Layout { datanodes: 3, has_standby: true, ..Layout::SMALLEST });
        let kafka = Kafka::start();
        let topic = kafka.topic(6);
        let mut job = Job::reading(&topic, hdfs.store());
        roll_and_evict_often(&mut job);
        job.config.source("checkpoint.interval", "500ms").sink("rollSize", 500_000);
        if random.bool() {
            job.config.sink("fileType", "CompressedStream").sink("codeC", "gzip");
        }
        if random.bool() {
            job.consumer(
                "partition.assignment.strategy",
                "org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
            );
        }
        Self { agents: (0..3).map(|_| job.join()).collect(), job, topic, kafka, hdfs, random }
    }

    fn inflict(&mut self, fault: Fault) {
        self.pause();
        match fault {
            Fault::Kill => self.replace(|agent| drop(agent.kill())),
            // While HDFS is still recovering, it may have to leave its files to the others and say so.
            Fault::Leave => self.replace(|agent| drop(agent.end_with(Signal::TERM))),
            Fault::Crash => {
                let step = self.random.choice(checkpoint_steps()).unwrap();
                let failpoints = format!("{step}={}*off->return", self.random.usize(..3));
                assert!(Process::spawn(self.job.on_a_new_host().env("FAILPOINTS", failpoints)).wait().was_aborted());
            }
            Fault::Freeze => {
                let mut frozen = self.take_agent();
                frozen.signal(Signal::STOP);
                self.wait_for_progress();
                frozen.signal(Signal::CONT);
                self.agents.push(frozen);
            }
            Fault::BrokerRestart => {
                self.kafka.kill();
                self.kafka.revive();
            }
            Fault::DataNodeKill => {
                let number = self.random.usize(1..=3);
                self.hdfs.kill_datanode(number);
                self.wait_for_progress();
                self.hdfs.start_datanode(number);
            }
            Fault::NameNodeRestart => self.hdfs.restart_namenode(),
            Fault::SafeMode => {
                self.hdfs.set_safe_mode(true);
                self.pause();
                self.hdfs.set_safe_mode(false);
            }
            Fault::Failover => self.hdfs.fail_over(|| ()),
        }
    }

    fn replace(&mut self, end: impl FnOnce(Process)) {
        end(self.take_agent());
        self.agents.push(Process::spawn(&mut self.job.on_a_new_host()));
    }

    fn take_agent(&mut self) -> Process {
        self.agents.remove(self.random.usize(..self.agents.len()))
    }

    fn pause(&mut self) {
        thread::sleep(Duration::from_millis(self.random.u64(..1500)));
    }

    /// No fault here is a reason for an agent to exit.
    #[track_caller]
    fn wait_for_progress(&mut self) {
        self.topic.wait_until_read(&mut self.agents[0]);
        assert!(!self.agents.iter_mut().any(Process::has_exited));
    }
}

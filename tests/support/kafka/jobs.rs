//! Jobs that read a topic, and several agents that share a topic as one consumer group.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::Topic;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;

impl Job {
    /// The reference job with a Kafka source in place of its logs. Every timer keeps its default.
    pub fn on_defaults(topic: &Topic, store: Store) -> Self {
        let mut job = Self::unchanged(store);
        job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
        job.config.source("type", "org.apache.flume.source.kafka.KafkaSource");
        job.config.source("kafka.bootstrap.servers", topic.client.get("bootstrap.servers").unwrap());
        job.config.source("kafka.topics", &topic.name);
        job.consumer("group.id", &topic.group);
        job
    }

    /// Like [`Self::on_defaults`], but starts at the topic's beginning, and has short timers so that tests wait less.
    pub fn reading(topic: &Topic, store: Store) -> Self {
        let mut job = Self::on_defaults(topic, store);
        job.consumer("auto.offset.reset", "earliest").config.source("checkpoint.interval", "200ms");
        // A dead agent keeps its partitions until its session times out, and the other agents learn of the rebalance at
        // their next heartbeat.
        job.consumer("session.timeout.ms", "3000").consumer("heartbeat.interval.ms", "200");
        job.consumer("reconnect.backoff.max.ms", "500");
        job
    }

    /// Sets a key under the source's `kafka.consumer.`.
    pub fn consumer(&mut self, key: &str, value: &str) -> &mut Self {
        self.config.source(&format!("kafka.consumer.{key}"), value);
        self
    }

    /// Builds `weir run` with a new, empty state folder, as on a host that has never run an agent.
    pub fn on_a_new_host(&self) -> Command {
        let state = tempfile::Builder::new().prefix("host-").tempdir_in(self.path("")).unwrap().keep();
        symlink(fs::read_link(self.path("state/compiled")).unwrap(), state.join("compiled")).unwrap();
        let mut command = self.weir();
        command.arg("run").arg("-f").arg(self.save()).arg("--state-dir").arg(state);
        command
    }

    /// Starts an agent with a new state folder, and waits until the group assigns it partitions.
    #[track_caller]
    pub fn join(&self) -> Process {
        let mut agent = Process::spawn(&mut self.on_a_new_host());
        agent.wait_for_log("assigned ");
        agent
    }
}

impl Process {
    /// The number of times that the group has assigned partitions to this agent.
    pub fn assignments(&self) -> usize {
        self.log().matches("assigned ").count()
    }

    #[track_caller]
    pub fn wait_for_assignment(&mut self, number: usize) {
        wait_until("another assignment", || self.assignments() >= number || self.has_exited());
        assert!(!self.has_exited());
    }
}

impl Topic {
    /// Waits until the group's offsets reach the topic's current end. An agent commits offsets after a checkpoint, so
    /// the events are then committed too.
    #[track_caller]
    pub fn wait_until_read(&self, agent: &mut Process) {
        let (group, ends) = (self.observer(), self.ends());
        agent.wait_until(&format!("the group to reach {ends:?}"), || group.has_reached(&ends));
    }
}

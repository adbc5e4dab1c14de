//! Jobs that read a topic, and the agents that share one.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::Topic;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::wait::wait_until;

impl Job {
    /// The reference job with a topic in place of its logs, and no key that it can do without.
    pub fn on_defaults(topic: &Topic, store: Store) -> Self {
        let mut job = Self::unchanged(store);
        job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
        job.config.source("type", "org.apache.flume.source.kafka.KafkaSource");
        job.config.source("kafka.bootstrap.servers", topic.client.get("bootstrap.servers").unwrap());
        job.config.source("kafka.topics", &topic.name);
        job.consumer("group.id", &topic.group);
        job
    }

    /// The same with short timers, so that tests wait less. It starts at the topic's beginning.
    pub fn reading(topic: &Topic, store: Store) -> Self {
        let mut job = Self::on_defaults(topic, store);
        job.consumer("auto.offset.reset", "earliest").config.source("checkpoint.interval", "200ms");
        // A dead agent's partitions wait this long, and the others learn of a rebalance by a heartbeat.
        job.consumer("session.timeout.ms", "3000").consumer("heartbeat.interval.ms", "200");
        job.consumer("reconnect.backoff.max.ms", "500");
        job
    }

    /// Sets a key under the source's `kafka.consumer.`.
    pub fn consumer(&mut self, key: &str, value: &str) -> &mut Self {
        self.config.source(&format!("kafka.consumer.{key}"), value);
        self
    }

    /// `weir run` with an empty state folder of its own, as on a host that has never run an agent.
    pub fn on_a_new_host(&self) -> Command {
        let state = tempfile::Builder::new().prefix("host-").tempdir_in(self.path("")).unwrap().keep();
        symlink(fs::read_link(self.path("state/compiled")).unwrap(), state.join("compiled")).unwrap();
        let mut command = self.weir();
        command.arg("run").arg("-f").arg(self.save()).arg("--state-dir").arg(state);
        command
    }

    /// Starts an agent on a new host, and waits until it owns partitions.
    #[track_caller]
    pub fn join(&self) -> Process {
        let mut agent = Process::spawn(&mut self.on_a_new_host());
        agent.wait_for_log("assigned ");
        agent
    }
}

impl Process {
    /// How many times this agent has been given partitions.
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
    /// Waits until the group's offsets, which follow checkpoints, pass all that the topic holds now.
    #[track_caller]
    pub fn wait_until_read(&self, agent: &mut Process) {
        let (group, ends) = (self.observer(), self.ends());
        agent.wait_until(&format!("the group to reach {ends:?}"), || group.has_reached(&ends));
    }
}

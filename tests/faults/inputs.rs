//! The jobs' inputs. The test writes each input, and reads it back independently of the agents.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

use super::servers::Servers;
use crate::support::files_below;
use crate::support::job::Job;
use crate::support::kafka::Topic;
use crate::support::lines::{line, numbered};
use crate::support::network::free_port;
use crate::support::store::Store;

pub struct Input {
    pub kind: Kind,
    /// The lines that the source has held, or that a listener has acknowledged. The table must hold each exactly once.
    pub seen: BTreeSet<Vec<u8>>,
    /// The lines that a client sent without getting an answer. The table may hold each at most once.
    pub unanswered: BTreeSet<Vec<u8>>,
    /// Whether the topic was ever recreated or truncated.
    pub was_replaced: bool,
    next: u64,
}

pub enum Kind {
    Topic(Topic),
    Log,
    Listener(u16),
}

impl Input {
    pub fn topic(servers: &Servers, store: Store) -> (Job, Self) {
        let topic = servers.kafka.topic(2);
        (Job::on_defaults(&topic, store), Self::new(Kind::Topic(topic)))
    }

    pub fn log(_: &Servers, store: Store) -> (Job, Self) {
        (Job::unchanged(store), Self::new(Kind::Log))
    }

    pub fn listener(_: &Servers, store: Store) -> (Job, Self) {
        let (mut job, port) = (Job::unchanged(store), free_port());
        job.config.remove("sources.r1.positionFile").remove("sources.r1.filegroups");
        job.config.source("type", "netcat").source("bind", "127.0.0.1").source("port", port);
        (job, Self::new(Kind::Listener(port)))
    }

    fn new(kind: Kind) -> Self {
        Self { kind, seen: BTreeSet::new(), unanswered: BTreeSet::new(), was_replaced: false, next: 0 }
    }

    pub fn as_topic(&self) -> Option<&Topic> {
        if let Kind::Topic(topic) = &self.kind { Some(topic) } else { None }
    }

    pub fn take_numbers(&mut self, count: u64) -> std::ops::Range<u64> {
        self.next += count;
        self.next - count..self.next
    }

    pub fn feed(&mut self, job: &Job, count: u64) {
        match self.kind {
            Kind::Topic(ref topic) => _ = topic.add(count),
            Kind::Log => job.log("a.log").append(numbered(self.take_numbers(count))),
            Kind::Listener(port) => _ = self.send(port, count),
        }
    }

    /// Returns whether every line was acknowledged.
    fn send(&mut self, port: u16, count: u64) -> bool {
        let Ok(mut stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) else { return false };
        let (mut numbers, mut answers) = (self.take_numbers(count), Vec::new());
        stream.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        let sent = stream.write_all(&numbered(numbers.clone())).and_then(|()| stream.shutdown(Shutdown::Write));
        sent.and_then(|()| stream.read_to_end(&mut answers)).ok();
        let acknowledged = answers.chunks(3).take_while(|answer| answer == b"OK\n").count();
        self.seen.extend(numbers.by_ref().take(acknowledged).map(|number| line(number).body));
        self.unanswered.extend(numbers.map(|number| line(number).body));
        acknowledged as u64 == count
    }

    /// Returns a function that tells whether the agents have read everything that the source holds now.
    pub fn watch<'a>(&'a mut self, job: &'a Job) -> Box<dyn FnMut() -> bool + 'a> {
        match self.kind {
            Kind::Topic(ref topic) => {
                let (group, ends) = (topic.observer(), topic.ends());
                // Offsets past the end belong to a truncated log, and a transaction's marker can still move the end.
                Box::new(move || group.has_reached(&ends) && group.offsets() == topic.ends())
            }
            Kind::Log => Box::new(|| job.position(&job.log("a.log")) == Some(job.log("a.log").size())),
            Kind::Listener(port) => Box::new(move || self.send(port, 10)),
        }
    }

    /// Adds every line that the source holds to `seen`.
    pub fn read_source(&mut self, job: &Job) {
        match &self.kind {
            Kind::Topic(topic) => self.seen.extend(topic.committed_values()),
            Kind::Log => {
                files_below(&job.path("middlelog")).iter().for_each(|log| self.read_log(&fs::read(log).unwrap()))
            }
            Kind::Listener(_) => {}
        }
    }

    pub fn read_log(&mut self, text: &[u8]) {
        self.seen.extend(text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(<[_]>::to_vec));
    }
}

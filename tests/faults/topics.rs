//! Faults of topics: added partitions, recreation, aborted transactions and truncated logs.

use rdkafka::producer::Producer;

use super::inputs::Kind;
use super::servers::Servers;
use super::{Fault, FaultCounts, Subject, in_parallel};
use crate::support::kafka::Topic;
use crate::support::wait::deadline;

pub const FAULTS: &[Fault] = &[
    ("a partition is added", grow),
    ("a partition is added while the agents are down", |subject| while_down(subject, grow)),
    ("the topic is made again", |subject| {
        read_all(subject);
        make_again(subject)
    }),
    ("the topic is made again while the agents are down", |subject| {
        read_all(subject);
        while_down(subject, make_again)
    }),
    ("a transaction is aborted", abort),
];

impl Subject<'_> {
    fn change_topic(&mut self, change: impl FnOnce(Topic) -> Topic) {
        let _up = self.servers.kept_up();
        self.input.kind = Kind::Topic(change(self.input.as_topic().unwrap().clone()));
    }
}

fn while_down(subject: &mut Subject, inflict: fn(&mut Subject) -> bool) -> bool {
    subject.end_agents();
    inflict(subject);
    subject.start_agents();
    true
}

/// Lets the agents and the test read the whole topic, before Kafka loses any of it.
fn read_all(subject: &mut Subject) {
    subject.catch_up();
    subject.input.read_source(&subject.job);
    subject.input.was_replaced = true;
}

fn grow(subject: &mut Subject) -> bool {
    subject.change_topic(|topic| topic.clone().grown_to(topic.partitions + 1));
    subject.feed();
    true
}

fn make_again(subject: &mut Subject) -> bool {
    let before = subject.input.as_topic().unwrap().size() as u64;
    subject.change_topic(Topic::made_again);
    // The new log is as likely to be longer than the old log as to be shorter.
    subject.input.feed(&subject.job, subject.random.u64(..2 * before.min(1000)));
    true
}

fn abort(subject: &mut Subject) -> bool {
    let _up = subject.servers.kept_up();
    let topic = subject.input.as_topic().unwrap().in_transactions();
    topic.producer().begin_transaction().unwrap();
    topic.add(50);
    topic.producer().abort_transaction(deadline()).unwrap();
    true
}

/// Simulates a power cut, in which the broker loses the last records of each topic's first partition.
pub fn cut_logs(subjects: &mut [Subject], servers: &Servers, fault_counts: &FaultCounts) {
    let is_left_out = |subject: &Subject| subject.input.as_topic().is_none() || subject.has_failed;
    subjects.sort_by_key(is_left_out);
    let count = subjects.partition_point(|subject| !is_left_out(subject));
    let subjects = &mut subjects[..count];
    let topics = Vec::from_iter(subjects.iter().map(|subject| subject.input.as_topic().unwrap().clone()));
    let lengths = Vec::from_iter(topics.iter().map(|topic| servers.kafka.log_length(topic, 0)));
    topics.iter().for_each(|topic| _ = topic.add(100));
    in_parallel(subjects, read_all, |_| ());
    servers.kafka.kill();
    topics.iter().zip(lengths).for_each(|(topic, length)| servers.kafka.cut_log(topic, 0, length));
    servers.kafka.revive();
    for subject in subjects {
        // Use a new producer, because the broker lost the old producer's sequence numbers with the records.
        subject.change_topic(|topic| topic.through(&[]));
        subject.input.feed(&subject.job, subject.random.u64(..600));
        fault_counts.count("the broker loses the end of a log");
    }
}

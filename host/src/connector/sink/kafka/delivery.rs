//! Delivers one batch to Kafka, and finds the events that Kafka will never accept.
//!
//! An event becomes a dead letter only for a cause of its own: its size, its content, or where its headers send it. The
//! sink waits for a missing topic or partition that the configuration names, because every event would be refused. It
//! also waits for the permission to write to a topic that has accepted its records before.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use foldhash::HashSet;
use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::producer::{Failure, LazyProducer, Producer};
use super::record::{Address, Records};

/// The topics that have accepted a record from this sink.
pub type WrittenTopics = Mutex<HashSet<String>>;

pub struct Delivery<'a> {
    written_topics: &'a WrittenTopics,
    records: Records<'a>,
    /// Groups of events to send together. The last group is sent next.
    groups: Vec<Vec<usize>>,
    in_flight: Option<Vec<usize>>,
    /// The topics whose metadata has been refreshed during this delivery.
    looked_up: BTreeSet<String>,
    refused: Vec<(usize, String)>,
}

/// What to do about an event whose record failed.
enum FailureAction {
    /// Make a dead letter, with this reason.
    Refuse(String),
    /// Send the event again in a smaller group, and refuse it if it fails alone. A broker refuses all the records of a
    /// request when one record is bad.
    Isolate(&'static str),
    /// Refresh the topic's metadata and send the event again, because the client's count of partitions may be old.
    LookUp(String),
    /// Fail with this help, and send the event again at the next attempt.
    Wait(&'static str),
}

impl<'a> Delivery<'a> {
    pub fn new(written_topics: &'a WrittenTopics, records: Records<'a>) -> Self {
        let groups = vec![(0..records.batch.len()).collect()];
        Self { written_topics, records, groups, in_flight: None, looked_up: BTreeSet::new(), refused: Vec::new() }
    }

    /// Sends the events that remain. After an error, another call continues where this call stopped.
    pub fn send_remaining(&mut self, lazy_producer: &mut LazyProducer) -> Result<()> {
        loop {
            let producer = lazy_producer.get()?;
            if self.in_flight.is_none() {
                let Some(group) = self.groups.pop() else { return Ok(()) };
                self.send(group, producer);
            }
            let mut failures = producer.failures()?;
            failures.sort_by_key(|&(event, _)| event);
            let group = self.in_flight.take().unwrap_or_default();
            self.note_written_topics(&group, &failures);
            if lazy_producer.gives_up_idempotence(&failures) {
                self.groups.push(failures.into_iter().map(|(event, _)| event).collect());
                continue;
            }
            // Replace the client after an error, to be rid of any fatal error and of stale metadata.
            self.handle_failures(failures, group.len() == 1, lazy_producer.get()?)
                .inspect_err(|_| lazy_producer.producer = None)?;
        }
    }

    /// Returns each refused event with the reason, in the batch's order.
    pub fn refused(mut self) -> impl Iterator<Item = (usize, String)> {
        self.refused.sort();
        self.refused.into_iter()
    }

    fn send(&mut self, group: Vec<usize>, producer: &Producer) {
        for &event in &group {
            match self.records.record(event) {
                Ok(record) => producer.send(record),
                Err(reason) => self.refused.push((event, reason)),
            }
        }
        self.in_flight = Some(group);
    }

    /// Notes the topics of the events that did not fail. `failures` must be sorted.
    fn note_written_topics(&mut self, group: &[usize], failures: &[Failure]) {
        let mut written_topics = self.written_topics.lock();
        for &event in group.iter().filter(|event| failures.binary_search_by_key(*event, |&(it, _)| it).is_err()) {
            if let Ok(Address { topic, .. }) = self.records.address(event)
                && !written_topics.contains(topic)
            {
                written_topics.insert(topic.to_owned());
            }
        }
    }

    fn handle_failures(&mut self, failures: Vec<Failure>, is_alone: bool, producer: &Producer) -> Result<()> {
        let (mut again, mut suspects, mut topics, mut fault) = (Vec::new(), Vec::new(), BTreeSet::new(), None);
        for (event, code) in failures {
            let address = self.records.address(event).map_err(anyhow::Error::msg)?;
            let was_written = self.written_topics.lock().contains(address.topic);
            match action_for(code, &address, self.looked_up.contains(address.topic), was_written) {
                FailureAction::Refuse(reason) => self.refused.push((event, reason)),
                FailureAction::Isolate(help) if is_alone => self.refused.push((event, refusal(code, &address, help))),
                FailureAction::Isolate(_) => suspects.push(event),
                FailureAction::LookUp(topic) => {
                    topics.insert(topic);
                    again.push(event);
                }
                FailureAction::Wait(help) => {
                    fault.get_or_insert_with(|| {
                        let cause = producer.best_error().filter(|_| code == Code::MessageTimedOut);
                        anyhow!(
                            "cannot write to {address}: {}",
                            cause.unwrap_or_else(|| format!("{code} (help: {help})"))
                        )
                    });
                    again.push(event);
                }
            }
        }
        let later_suspects = suspects.split_off(suspects.len() / 2);
        self.groups.extend([later_suspects, suspects, again].into_iter().filter(|group| !group.is_empty()));
        for topic in topics {
            producer.look_up(Some(&topic))?;
            self.looked_up.insert(topic);
        }
        fault.map_or(Ok(()), Err)
    }
}

fn action_for(code: Code, address: &Address, is_looked_up: bool, was_written: bool) -> FailureAction {
    let own = |is_own, help| {
        if is_own { FailureAction::Refuse(refusal(code, address, help)) } else { FailureAction::Wait(help) }
    };
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            FailureAction::Isolate("raise kafka.producer.max.request.size, and the topic's max.message.bytes")
        }
        Code::InvalidRecord | Code::InvalidMessage => FailureAction::Isolate("a compacted topic needs the header key"),
        Code::InvalidTimestamp => {
            FailureAction::Isolate("see the topic's limits on timestamps, or remove timestampHeader")
        }
        Code::UnknownPartition if address.partition.is_some() && !is_looked_up => {
            FailureAction::LookUp(address.topic.to_owned())
        }
        Code::UnknownPartition if address.partition.is_some() => {
            own(address.has_own_partition || address.has_own_topic, "name a partition that the topic has")
        }
        Code::UnknownTopic | Code::UnknownTopicOrPartition => own(address.has_own_topic, "create the topic"),
        Code::InvalidTopic => own(address.has_own_topic, "name a topic that clients may write to"),
        Code::TopicAuthorizationFailed => {
            own(address.has_own_topic && !was_written, "grant Write on the topic to the agent's user")
        }
        _ => FailureAction::Wait(
            "see the brokers' logs, and that the partitions have leaders and enough replicas in sync",
        ),
    }
}

fn refusal(code: Code, address: &Address, help: &str) -> String {
    format!("Kafka refuses it for {address}: {code} (help: {help})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_events_own_topic_is_waited_for_only_when_it_has_lost_its_grant() {
        let waits = |code, has_own_topic, was_written| {
            let address = Address { topic: "logs", partition: None, has_own_topic, has_own_partition: false };
            matches!(action_for(code, &address, false, was_written), FailureAction::Wait(_))
        };
        for code in [Code::TopicAuthorizationFailed, Code::UnknownTopicOrPartition] {
            assert!(waits(code, false, false) && !waits(code, true, false), "{code}");
        }
        assert!(waits(Code::TopicAuthorizationFailed, true, true));
        assert!(!waits(Code::UnknownTopicOrPartition, true, true));
    }
}

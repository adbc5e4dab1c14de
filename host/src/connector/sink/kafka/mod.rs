//! The Kafka sink, which is also the writing half of a Kafka channel. It delivers at least once.
//!
//! `write` returns only when the brokers have acknowledged each event of the batch, or refused the event for good.

mod delivery;
mod keys;
mod origin;
mod producer;
mod record;
mod topic;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use weir_core::config::Invalid;
use weir_core::event::{Batch, Column, DeadLetter};
use weir_storage::ledger::Writer;

use self::delivery::{Delivery, WrittenTopics};
pub use self::keys::{configure, configure_channel_sink};
pub use self::origin::Origins;
use self::producer::{LazyProducer, Producer};
use self::record::RecordLayout;
use super::{Description, RetryPolicy, Sink, SinkPlan};
use crate::connector::protocol::kafka::Client;
use crate::connector::source;

/// The plan of a Kafka sink.
pub struct Kafka {
    name: String,
    client: Client,
    layout: RecordLayout,
    origins: Origins,
    written_topics: WrittenTopics,
    send_micros: AtomicU64,
    failures: AtomicU64,
}

impl Kafka {
    fn topic_header(&self) -> Option<&str> {
        self.layout.topics.header.as_deref()
    }

    fn overrides<'a>(&self, batch: &'a Batch) -> Option<&'a Column> {
        batch.header(self.topic_header()?)
    }

    /// Describes what goes wrong if this source's events reach the sink. `header` is the header that holds each event's
    /// source topic, if any does.
    pub fn clash_with(&self, source: &source::kafka::Kafka, header: Option<&str>) -> Option<Invalid> {
        let (name, topic) = (&source.name, self.layout.topics.text());
        let is_one_cluster = self.client.shares_a_broker_with(&source.client);
        let header = header.filter(|&header| self.topic_header() == Some(header));
        if is_one_cluster && source.reads(topic) {
            let cause = format!("{name} reads {topic}, so events will go round without end");
            return Some(Invalid::new(cause, "write to another topic"));
        }
        match (header?, is_one_cluster, self.layout.topics.is_named) {
            (header, true, false) => Some(Invalid::new(
                format!(
                    "the header {header:?} of {name} never sends events back to their topic, so they go to {topic}"
                ),
                "name the topic to write to",
            )),
            (header, false, true) if !source.reads(topic) => Some(Invalid::new(
                format!(
                    "{name} sets the header {header:?}, which overrides the topic {topic}, so in another cluster \
                     events go to a topic with the name of the one that they came from"
                ),
                format!("set allowTopicOverride = false here, or setTopicHeader = false on {name}"),
            )),
            _ => None,
        }
    }
}

impl SinkPlan for Kafka {
    fn describe(&self) -> Description {
        let overridden = self.topic_header().map(|header| format!(", or the topic in the header {header:?}"));
        let (topic, servers) = (self.layout.topics.text(), self.client.servers());
        let writes = format!("{topic} at {servers}{}", overridden.unwrap_or_default());
        Description { name: self.name.clone(), r#type: "kafka", writes, files: None }
    }

    fn as_kafka(&self) -> Option<&Kafka> {
        Some(self)
    }

    fn origins(&self) -> Option<&Origins> {
        Some(&self.origins)
    }

    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        let returning = self.overrides(batch).map(|header| self.origins.returning_samples(header, &self.client));
        let mut records = self.layout.records_of(batch, returning.unwrap_or_default());
        (0..batch.len()).map(|event| records.address(event).map(|address| address.to_string())).collect()
    }

    fn probe(&self) -> Result<()> {
        producer::probe(&self.client, self.layout.topics.fixed())
    }

    fn counters(&self) -> Vec<(String, u64)> {
        vec![(format!("{}.bad-timestamps", self.name), self.layout.bad_timestamps.load(Relaxed))]
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("KafkaEventSendTimer", self.send_micros.load(Relaxed) / 1000),
            ("RollbackCount", self.failures.load(Relaxed)),
        ]
    }

    fn start<'a>(&'a self, _: &Arc<Writer>, retry_policy: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(KafkaSink { plan: self, retry_policy, lazy_producer: LazyProducer::new(&self.client) })
    }
}

struct KafkaSink<'a> {
    plan: &'a Kafka,
    retry_policy: Box<dyn RetryPolicy + 'a>,
    lazy_producer: LazyProducer<'a>,
}

impl Sink for KafkaSink<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let (plan, started) = (self.plan, Instant::now());
        let prepare = || {
            let returning = plan.overrides(batch).map(|header| plan.origins.returning(batch, header, &plan.client));
            let sent = if plan.layout.is_flume_format { plan.origins.mark(batch)? } else { Cow::Borrowed(batch) };
            Ok((sent, returning.transpose()?.unwrap_or_default()))
        };
        // The first try is outside `retry`, because a success there would clear the sink's fault before anything is
        // sent.
        let (sent, returning) = prepare().or_else(|_| self.retry_policy.retry(prepare))?;
        let mut delivery = Delivery::new(&plan.written_topics, plan.layout.records_of(&sent, returning));
        self.retry_policy.retry(|| {
            delivery.send_remaining(&mut self.lazy_producer).inspect_err(|_| _ = plan.failures.fetch_add(1, Relaxed))
        })?;
        plan.send_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        Ok(delivery.refused().map(|(event, reason)| batch.refuse(event, &plan.name, reason)).collect())
    }

    fn tick(&mut self) -> Result<()> {
        self.lazy_producer.producer.iter().for_each(Producer::poll_reports);
        Ok(())
    }
}

//! Flume's Kafka sink, which is also the entrance of its Kafka channel.
//!
//! A batch is written only when the brokers have acknowledged each of its events, or refused it for good.

mod delivery;
mod keys;
mod producer;
mod record;
mod topic;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;

use self::delivery::{Delivery, Proven};
pub use self::keys::{configure, configure_entrance};
use self::producer::Producer;
use self::record::Layout;
use super::{Description, Patience, Sink, SinkPlan};
use crate::config::Invalid;
use crate::event::{Batch, DeadLetter};
use crate::kafka::Client;
use crate::ledger::Writer;
use crate::source;

pub struct Kafka {
    name: String,
    client: Client,
    layout: Layout,
    proven: Proven,
    send_micros: AtomicU64,
    failures: AtomicU64,
}

impl Kafka {
    fn topic_header(&self) -> Option<&str> {
        self.layout.topics.header.as_deref()
    }

    /// What goes wrong if this source's events come here, with their topic in this header.
    pub fn clash_with(&self, source: &source::kafka::Kafka, header: Option<&str>) -> Option<Invalid> {
        let (name, topic) = (&source.name, self.layout.topics.text());
        let is_one_cluster = self.client.shares_a_broker_with(&source.client);
        let Some(header) = header.filter(|&header| self.topic_header() == Some(header)) else {
            let cause = format!("{name} reads {topic}, so events will go round without end");
            return (is_one_cluster && source.reads(topic)).then(|| Invalid::new(cause, "write to another topic"));
        };
        let outcome = match is_one_cluster {
            true => "go back to the topic that they came from, without end",
            false => "go to a topic with the name of the one that they came from",
        };
        (is_one_cluster || (self.layout.topics.is_named && !source.reads(topic))).then(|| {
            Invalid::new(
                format!("{name} sets the header {header:?}, which overrides the topic {topic}, so events {outcome}"),
                format!("set allowTopicOverride = false here, or setTopicHeader = false on {name}"),
            )
        })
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

    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        let mut records = self.layout.records_of(batch);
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

    fn start<'a>(&'a self, _: &Arc<Writer>, patience: Box<dyn Patience + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(Running { plan: self, patience, producer: None })
    }
}

struct Running<'a> {
    plan: &'a Kafka,
    patience: Box<dyn Patience + 'a>,
    producer: Option<Producer>,
}

impl Sink for Running<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let (plan, started) = (self.plan, Instant::now());
        let mut delivery = Delivery::new(&plan.client, &plan.proven, plan.layout.records_of(batch));
        self.patience
            .retry(|| delivery.go_on(&mut self.producer).inspect_err(|_| _ = plan.failures.fetch_add(1, Relaxed)))?;
        plan.send_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        Ok(delivery.refused().map(|(event, reason)| batch.refuse(event, &plan.name, reason)).collect())
    }

    fn tick(&mut self) -> Result<()> {
        self.producer.iter().for_each(Producer::hear_out);
        Ok(())
    }
}

//! The Kafka source as a `SourcePlan`: describing, testing, sampling and opening it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::consumer::Consumer;
use weir_core::event::{Batch, Column, TIMESTAMP};

use super::cluster::{self, Cluster};
use super::config::{Kafka, Topics};
use super::consumer;
use super::partition::Partition;
use super::records::Batcher;
use super::reread::TopicRereader;
use crate::connector::source::{Description, Purpose, Reading, Readings, Rereader, Sample, Source, SourcePlan};

impl SourcePlan for Kafka {
    fn describe(&self) -> Description {
        let topics = match &self.topics {
            Topics::Listed(topics) => topics.join(","),
            Topics::Matching { text, .. } => format!("topics like {text}"),
        };
        Description {
            name: self.name.clone(),
            r#type: "kafka",
            reads: vec![format!("{topics} at {}, as the group {}", self.client.servers(), self.group)],
            headers: self.decoding.header_names(),
            max_event_bytes: self.decoding.max_event_bytes,
        }
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn as_kafka(&self) -> Option<&Kafka> {
        Some(self)
    }

    fn rereader(&self) -> Option<Box<dyn Rereader + '_>> {
        Some(Box::new(TopicRereader::new(self)))
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        self.timers.under_flume_names(self.is_channel)
    }

    fn open(&self, purpose: Purpose) -> Result<Box<dyn Source>> {
        Ok(Box::new(consumer::KafkaSource::new(Arc::new(self.clone()), purpose)?))
    }

    fn connect(&self) -> Result<String> {
        let partitions = Cluster::of(self).partitions()?.require_all()?;
        if partitions.is_empty() {
            anyhow::ensure!(self.is_channel, self.no_topic_matches());
            return Ok(self.no_topic_matches());
        }
        Ok(format!("{} has {} partitions to read", self.client.servers(), partitions.len()))
    }

    /// Reads the newest records, without joining the group.
    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        const POLL_TIMEOUT: Duration = Duration::from_secs(3);
        let cluster = Cluster::as_reader(self);
        let partitions = cluster.partitions()?.require_all()?;
        let (mut starts, ends) = (cluster.earliest(&partitions)?, cluster.latest(&partitions)?);
        let mut available = 0;
        for (start, end) in starts.values_mut().zip(ends.values()) {
            *start = (*start).max(end.saturating_sub_unsigned(most as u64));
            available += (end - *start).unsigned_abs() as usize;
        }
        cluster.consumer()?.assign(&cluster::list(&starts)?)?;
        let (mut readings, mut last) = (Vec::new(), Instant::now());
        while readings.len() < most.min(available) && last.elapsed() < POLL_TIMEOUT {
            if let Some(record) = cluster.consumer()?.poll(POLL_TIMEOUT).transpose()? {
                let mut batcher = Batcher::new(&self.decoding);
                batcher.switch_to(Partition::of(&record));
                batcher.add(&record);
                readings.push(batcher.finish());
                last = Instant::now();
            }
        }
        Ok(readings)
    }

    fn read_sample(&self, sample: Sample) -> Result<Readings<'_>> {
        Ok(sample.lines(self.describe(), |event| self.label(event)))
    }
}

impl Kafka {
    /// Gives sample lines the headers that the source would give records.
    fn label(&self, samples: &mut Batch) {
        if !self.decoding.sets_origin_headers {
            return;
        }
        let topic = match &self.topics {
            Topics::Listed(topics) => &topics[0],
            Topics::Matching { .. } => "topic",
        };
        let now = chrono::Utc::now().timestamp_millis().to_string();
        let named_topic = self.decoding.topic_header.as_deref().map(|name| (name, topic));
        for (name, value) in [(TIMESTAMP, &*now), ("partition", "0"), ("offset", "0")].into_iter().chain(named_topic) {
            samples.set_header(Column::constant(name, value, samples.len()));
        }
    }
}

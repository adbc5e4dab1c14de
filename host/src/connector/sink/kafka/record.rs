//! Turns events into Kafka's records, as Flume does.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use weir_core::event::{Batch, Column, parse_timestamp};

use super::topic::{TopicChooser, Topics};
use crate::connector::protocol::avro_rpc;

/// A record whose delivery report will carry the index of its event.
pub type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

/// The settings that decide each record's topic, partition, value, time and headers.
pub struct RecordLayout {
    pub topics: Topics,
    pub partition: Option<i32>,
    pub partition_header: Option<String>,
    pub is_flume_format: bool,
    pub timestamp_header: Option<String>,
    /// Pairs of an event's header and the record's header that it is copied to.
    pub mapped_headers: Vec<(String, String)>,
    /// Counts the events with an unusable timestamp header. Their records get the time of sending.
    pub bad_timestamps: AtomicU64,
}

pub struct Address<'a> {
    pub topic: &'a str,
    /// If this is `None`, the record's key decides the partition.
    pub partition: Option<i32>,
    /// Whether the event's headers chose the topic, and not the configuration.
    pub has_own_topic: bool,
    pub has_own_partition: bool,
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            Some(number) => write!(out, "partition {number} of the topic {}", self.topic),
            None => write!(out, "the topic {}", self.topic),
        }
    }
}

/// The records of one batch.
pub struct Records<'a> {
    layout: &'a RecordLayout,
    pub batch: &'a Batch,
    chooser: TopicChooser<'a>,
    keys: Option<&'a Column>,
    partitions: Option<&'a Column>,
    timestamps: Option<&'a Column>,
    mapped: Vec<(&'a Column, &'a str)>,
    value: Vec<u8>,
}

impl RecordLayout {
    /// `returning` marks the events whose topic header names the topic that they came from.
    pub fn records_of<'a>(&'a self, batch: &'a Batch, returning: Vec<bool>) -> Records<'a> {
        let column = |name: &Option<String>| batch.header(name.as_ref()?);
        let mapped = self.mapped_headers.iter().filter_map(|(ours, theirs)| Some((batch.header(ours)?, &**theirs)));
        Records {
            layout: self,
            batch,
            chooser: self.topics.of(batch, returning),
            keys: batch.header("key"),
            partitions: column(&self.partition_header),
            timestamps: column(&self.timestamp_header),
            mapped: mapped.collect(),
            value: Vec::new(),
        }
    }
}

impl Records<'_> {
    /// Returns where the event goes, or else why the event is refused.
    pub fn address(&mut self, event: usize) -> Result<Address<'_>, String> {
        let own = self.own_partition(event)?;
        let (topic, has_own_topic) = self.chooser.choose(event)?;
        Ok(Address { topic, partition: own.or(self.layout.partition), has_own_topic, has_own_partition: own.is_some() })
    }

    pub fn record(&mut self, event: usize) -> Result<Record<'_>, String> {
        let partition = self.own_partition(event)?.or(self.layout.partition);
        let (timestamp, headers) = (self.timestamp(event), self.headers(event));
        let topic = self.chooser.choose(event)?.0;
        let mut value = self.batch.bodies().get(event);
        if self.layout.is_flume_format {
            self.value.clear();
            avro_rpc::event::encode(self.batch, event, &mut self.value);
            value = &self.value;
        }
        let key = self.keys.and_then(|column| column.get(event));
        Ok(Record { topic, partition, payload: Some(value), key, timestamp, headers, delivery_opaque: event })
    }

    fn own_partition(&self, event: usize) -> Result<Option<i32>, String> {
        let Some((column, text)) = self.partitions.and_then(|it| Some((it, it.get(event)?))) else { return Ok(None) };
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).filter(|number| *number >= 0);
        let help = "partitionIdHeader names a header that holds digits only";
        number
            .map(Some)
            .ok_or_else(|| format!("the header {:?} is not a partition's number (help: {help})", column.name()))
    }

    fn timestamp(&self, event: usize) -> Option<i64> {
        let millis = parse_timestamp(self.timestamps?.get(event)?).filter(|millis| *millis >= 0);
        if millis.is_none() {
            self.layout.bad_timestamps.fetch_add(1, Ordering::Relaxed);
        }
        millis
    }

    fn headers(&self, event: usize) -> Option<OwnedHeaders> {
        let present =
            self.mapped.iter().filter_map(|&(column, key)| Some(Header { key, value: Some(column.get(event)?) }));
        present.fold(None, |headers: Option<OwnedHeaders>, header| Some(headers.unwrap_or_default().insert(header)))
    }
}

//! Turns Kafka's records into a batch of events with Flume's headers.

use std::borrow::Cow;

use rdkafka::message::{BorrowedMessage, Headers, Message};
use weir_core::event::{Batch, Column, DeadLetter, Event, Origin, Packed, TIMESTAMP};

use super::partition::Partition;
use crate::connector::protocol::avro_rpc::event as flume_event;
use crate::connector::protocol::avro_rpc::event::FlumeEvent;
use crate::connector::source::{KEPT_OF_LONG_EVENT, Reading};

pub struct Decoding {
    pub source: String,
    pub is_flume_format: bool,
    /// Whether events get headers for their record's time, partition and offset. A channel adds none of these headers.
    pub sets_origin_headers: bool,
    pub topic_header: Option<String>,
    /// Pairs of an event's header and the record's header that it is set from.
    pub mapped_headers: Vec<(String, String)>,
    pub max_event_bytes: usize,
}

impl Decoding {
    /// The headers that events get. `None` if the records may bring any headers.
    pub fn header_names(&self) -> Option<Vec<String>> {
        let origin = [TIMESTAMP, "partition", "offset"].into_iter().filter(|_| self.sets_origin_headers);
        let always = origin.chain(["key"]).map(str::to_owned);
        let mapped = self.mapped_headers.iter().map(|(name, _)| name.clone());
        (!self.is_flume_format).then(|| mapped.chain(always).chain(self.topic_header.clone()).collect())
    }
}

/// Builds one batch. The headers that every event gets are added a column at a time, when the batch is finished.
pub struct Batcher<'a> {
    decoding: &'a Decoding,
    batch: Batch,
    refused: Vec<DeadLetter>,
    /// The size so far, including keys, headers and refused records.
    bytes: usize,
    /// The partition of each of the batch's streams. New records belong to the last partition.
    partitions: Vec<Partition>,
    /// The timestamp of each event's record.
    times: Vec<i64>,
}

impl<'a> Batcher<'a> {
    pub fn new(decoding: &'a Decoding) -> Self {
        let (batch, refused, partitions, times) = Default::default();
        Self { decoding, batch, refused, bytes: 0, partitions, times }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.batch.is_full() || self.bytes >= Batch::TARGET_BYTES
    }

    pub fn finish(mut self) -> Reading {
        let Self { decoding, batch, partitions, times, .. } = &mut self;
        if decoding.sets_origin_headers {
            add_defaults(batch, numbers(TIMESTAMP, times.iter().copied()));
        }
        if let Some(name) = &decoding.topic_header {
            add_defaults(batch, by_stream(name, batch, partitions.iter().map(|it| &it.topic).collect()));
        }
        if decoding.sets_origin_headers {
            let values = partitions.iter().map(|it| it.number.to_string()).collect();
            add_defaults(batch, by_stream("partition", batch, values));
            add_defaults(batch, numbers("offset", batch.origins().iter().map(|it| it.offset.cast_signed())));
        }
        Reading::Events(self.batch, self.refused)
    }

    /// Says that the records that follow are from this partition.
    pub fn switch_to(&mut self, partition: Partition) {
        if self.partitions.is_empty() {
            self.batch = Batch::with_room();
        }
        self.batch.add_stream(partition.to_string());
        self.partitions.push(partition);
    }

    pub fn add(&mut self, record: &BorrowedMessage) {
        let Decoding { is_flume_format, max_event_bytes: limit, .. } = *self.decoding;
        let value = record.payload().unwrap_or_default();
        self.bytes += value.len() + record.key_len();
        if value.len() > limit {
            let length = value.len();
            let reason = format!(
                "a record of {length} bytes, cut here, is over the limit of {limit} (help: raise maxEventSize)"
            );
            return self.refuse(record, &value[..limit.min(KEPT_OF_LONG_EVENT)], reason);
        }
        let is_encoded = is_flume_format && record.payload().is_some();
        match if is_encoded { flume_event::decode(value) } else { Ok(FlumeEvent { headers: Vec::new(), body: value }) }
        {
            Ok(event) => self.accept(record, &event),
            Err(reason) => self.refuse(record, value, reason.to_owned()),
        }
    }

    /// Adds an event. Headers are set in Flume's order, and a later header replaces an earlier header of the same name.
    fn accept(&mut self, record: &BorrowedMessage, FlumeEvent { headers, body }: &FlumeEvent) {
        let origin = Origin { stream: self.partitions.len() as u32 - 1, offset: record.offset().unsigned_abs() };
        let event = self.batch.push(body, origin);
        let mut set = |name: &str, value: &[u8]| self.batch.header_mut(name).set(event, &text(value));
        for (name, value) in headers {
            set(&text(name), value);
        }
        for (name, wanted) in &self.decoding.mapped_headers {
            if let Some(value) = last_header(record, wanted) {
                self.bytes += value.len();
                set(name, value);
            }
        }
        if let Some(key) = record.key() {
            set("key", key);
        }
        if self.decoding.sets_origin_headers {
            self.times.push(record.timestamp().to_millis().unwrap_or_else(|| chrono::Utc::now().timestamp_millis()));
        }
    }

    fn refuse(&mut self, record: &BorrowedMessage, body: &[u8], reason: String) {
        let key = record.key().map(|key| ("key".to_owned(), text(key).into_owned()));
        self.refused.push(DeadLetter {
            passed: Vec::new(),
            rewritten: Vec::new(),
            refused_by: self.decoding.source.clone(),
            reason,
            event: Event { headers: key.into_iter().collect(), body: body.to_vec() },
            stream: format!("{}-{}", record.topic(), record.partition()),
            offset: record.offset().unsigned_abs(),
            epoch: None,
        });
    }
}

/// Gives the column's value to each event that has no header of its name.
fn add_defaults(batch: &mut Batch, defaults: Column) {
    if batch.header(defaults.name()).is_none() {
        return batch.set_header(defaults);
    }
    let column = batch.header_mut(defaults.name());
    for event in 0..column.codes().len() {
        if let Some(value) = defaults.get(event).filter(|_| column.codes()[event] == 0) {
            column.set(event, &text(value));
        }
    }
}

fn by_stream(name: &str, batch: &Batch, values: Packed) -> Column {
    let codes = batch.origins().iter().map(|origin| origin.stream + 1).collect();
    Column::from_parts(name.to_owned(), values, codes).expect("each stream has a value, which is text")
}

fn numbers(name: &str, numbers: impl Iterator<Item = i64>) -> Column {
    let (mut values, mut digits, mut last) = (Packed::default(), itoa::Buffer::new(), None);
    let code = |number| {
        if last.replace(number) != Some(number) {
            values.push(digits.format(number).as_bytes());
        }
        values.len() as u32
    };
    let codes = numbers.map(code).collect();
    Column::from_parts(name.to_owned(), values, codes).expect("each code names a number")
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

fn last_header<'a>(record: &'a BorrowedMessage, name: &str) -> Option<&'a [u8]> {
    let headers = record.headers()?;
    // rdkafka panics on a header whose name is not UTF-8. Such a header cannot be the wanted one.
    let get = |index| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| headers.try_get(index))).ok().flatten();
    (0..headers.count()).rev().filter_map(get).find(|header| header.key == name)?.value
}

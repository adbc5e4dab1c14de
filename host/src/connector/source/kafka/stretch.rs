//! How a stretch of a Kafka partition is recorded, so that another log with the same offsets cannot pass for it.

use std::ops::Range;

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::{Deserialize, Serialize};
use weir_storage::manifest::{Stretch, Stretches, Unit};

use super::partition::Partition;

/// Consecutive offsets of one partition that have been read.
pub struct Run {
    pub partition: Partition,
    pub offsets: Range<i64>,
    pub records: u64,
    /// The first record's time, from which Kafka's retention counts.
    pub first_time: Option<i64>,
    /// The offset and the checksum of the last record that has been read.
    pub last: Option<(i64, u32)>,
}

/// The end of a stretch. The manifest stores this type.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Locator {
    pub topic_id: Option<String>,
    pub last: Option<(i64, u32)>,
}

impl Run {
    pub fn at(partition: Partition, offset: i64) -> Self {
        Self { partition, offsets: offset..offset, records: 0, first_time: None, last: None }
    }

    #[inline]
    pub fn count(&mut self, record: &BorrowedMessage) {
        if self.records == 0 {
            self.first_time = record.timestamp().to_millis();
        }
        self.records += 1;
    }

    pub fn add_to(&self, stretches: &mut Stretches, topic_id: Option<&String>) {
        if self.offsets.is_empty() {
            return;
        }
        let (stream, locator) = (self.partition.to_string(), Locator { topic_id: topic_id.cloned(), last: self.last });
        let key = format!("{stream}@{}", topic_id.map_or("", String::as_str));
        let [start, end] = [self.offsets.start, self.offsets.end].map(i64::unsigned_abs);
        let to = serde_json::to_value(locator).expect("a locator holds only numbers and text");
        let (unit, events, from) = (Unit::Offset, self.records, self.first_time.into());
        stretches.add(key, Stretch { stream, unit, start, end, events, from, to });
    }
}

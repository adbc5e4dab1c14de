//! Reads back what a topic holds, and configures sinks and channels that write to a topic.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::Topic;
use crate::support::config::Config;
use crate::support::lines::number_of;
use crate::support::wait::wait_until;

/// A record as a consumer reads it from a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stored {
    pub value: Vec<u8>,
    pub key: Option<String>,
    pub partition: i32,
    pub millis: Option<i64>,
    pub headers: Vec<(String, String)>,
}

impl Topic {
    /// Reads every record of the topic. The records of each partition are in offset order.
    pub fn contents(&self) -> Vec<Stored> {
        let consumer: BaseConsumer =
            self.client.clone().set("group.id", "onlookers").set("enable.auto.commit", "false").create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.partitions - 1);
        list.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let (count, mut all) = (self.size(), Vec::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        wait_until("the topic's records", || {
            while let Some(Ok(record)) = consumer.poll(Duration::from_millis(20)) {
                let headers = record.headers().into_iter().flat_map(Headers::iter);
                all.push(Stored {
                    value: record.payload().unwrap().to_vec(),
                    key: record.key().map(text),
                    partition: record.partition(),
                    millis: record.timestamp().to_millis(),
                    headers: headers
                        .map(|it| (it.key.to_owned(), text(it.value.unwrap())))
                        .collect::<BTreeSet<_>>()
                        .into_iter()
                        .collect(),
                });
            }
            all.len() >= count
        });
        all
    }

    /// The values that a `read_committed` consumer gets. Call this only while no transaction is open.
    pub fn committed_values(&self) -> Vec<Vec<u8>> {
        let mut config = self.client.clone();
        config.set("group.id", "onlookers").set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        let (consumer, mut list): (BaseConsumer, _) = (config.create().unwrap(), TopicPartitionList::new());
        list.add_partition_range(&self.name, 0, self.partitions - 1);
        list.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let (mut values, mut ended) = (Vec::new(), BTreeSet::new());
        wait_until("the topic's records", || {
            while let Some(polled) = consumer.poll(Duration::from_millis(20)) {
                match polled {
                    Ok(record) => values.push(record.payload().unwrap().to_vec()),
                    Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                    Err(_) => {}
                }
            }
            ended.len() == self.partitions as usize
        });
        values
    }

    /// The number of records that have been written to the topic.
    pub fn size(&self) -> usize {
        self.ends().iter().sum::<i64>() as usize
    }

    /// Checks that the topic holds each of these numbered lines and no other line. Returns the number of duplicates.
    #[track_caller]
    pub fn assert_at_least_once(&self, numbers: Range<u64>) -> usize {
        let all = Vec::from_iter(self.contents().iter().map(|record| number_of(&record.value).unwrap()));
        let (found, wanted) = (BTreeSet::from_iter(all.iter().copied()), BTreeSet::from_iter(numbers));
        assert_eq!(found.symmetric_difference(&wanted).take(10).collect::<Vec<_>>(), [&0; 0], "missing or extra");
        all.len() - found.len()
    }

    fn servers(&self) -> &str {
        self.client.get("bootstrap.servers").unwrap()
    }
}

impl Config {
    /// Makes `sink` a Kafka sink that writes the channel's events to the topic, and ignores their `topic` header.
    pub fn kafka_sink(&mut self, sink: &str, channel: &str, topic: &Topic) -> &mut Self {
        let key = |key: &str| format!("sinks.{sink}.{key}");
        self.remove(&key("")).set(&key("type"), "org.apache.flume.sink.kafka.KafkaSink").set(&key("channel"), channel);
        self.set(&key("kafka.bootstrap.servers"), topic.servers()).set(&key("kafka.topic"), &topic.name);
        self.set(&key("allowTopicOverride"), false)
    }

    /// Makes `channel` a Kafka channel on the topic.
    pub fn kafka_channel(&mut self, channel: &str, topic: &Topic) -> &mut Self {
        let key = |key: &str| format!("channels.{channel}.{key}");
        self.remove(&key("")).set(&key("type"), "org.apache.flume.channel.kafka.KafkaChannel");
        self.set(&key("kafka.bootstrap.servers"), topic.servers()).set(&key("kafka.topic"), &topic.name);
        self.set(&key("kafka.consumer.group.id"), &topic.group).set(&key("kafka.consumer.heartbeat.interval.ms"), 200)
    }
}

//! Reads the keys of the Kafka sink, and of the writing half of a Kafka channel.

use std::sync::atomic::AtomicU64;

use weir_core::config::{Invalid, Section};

use super::Kafka;
use super::delivery::WrittenTopics;
use super::origin::Origins;
use super::record::RecordLayout;
use super::topic::Topics;
use crate::connector::component::Context;
use crate::connector::protocol::kafka::{Brokers, Client, Role, TOPIC_NAMES, topic_key};
use crate::connector::sink::SinkPlan;

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SinkPlan>> {
    let brokers = Brokers::configure(keys);
    let meaning = "The topic. It may have the escapes of `hdfs.path` while `allowTopicOverride` is true.";
    let (key, topic) = topic_key(keys, "default-flume-topic", meaning);
    let allows_override = keys.flag(
        "allowTopicOverride",
        true,
        "A header may name an event's topic, other than the one that it was read from.",
    );
    let header: String = keys.or("topicHeader", "topic", "That header's name.");
    let topics = match allows_override {
        true => Topics::chosen_by(header, &topic, context.zone),
        false => Topics::only(&topic),
    };
    let topics = topics.map(|topics| Topics { is_named: keys.has(key), ..topics }).map_err(|mut what| {
        if !allows_override && topic.contains('%') {
            what.help = format!("escapes need allowTopicOverride = true, and {TOPIC_NAMES}");
        }
        keys.error(key, what);
    });
    topics.iter().flat_map(Topics::warnings).for_each(|what| keys.warn(key, what));
    let is_flume_format = keys.flag("useFlumeEventFormat", false, "Each value is a Flume event in Avro, with headers.");
    let timestamp_header =
        keys.optional("timestampHeader", "", "The header with the record's time, in milliseconds since 1970.");
    let mapped_headers = keys.family("header.<name>", "Copy this header to the record's header of the given name.");
    keys.ignore(&["flumeBatchSize", "batchSize"], "A batch takes what has arrived, up to a size in bytes.");
    let acks = old_acks(keys);
    let layout = layout(keys, topics.ok(), is_flume_format);
    producer(
        keys,
        brokers,
        layout.map(|layout| RecordLayout { timestamp_header, mapped_headers, ..layout }),
        acks,
        context,
    )
}

fn old_acks(keys: &mut Section) -> &'static str {
    const KEY: &str = "requiredAcks";
    const MEANING: &str = "The old name of `kafka.producer.acks`.";
    if keys.has(KEY) && keys.has("kafka.producer.acks") {
        keys.ignore(&[KEY], MEANING);
        keys.warn(KEY, Invalid::new("kafka.producer.acks overrides it, so it has no effect", "remove it"));
        return "all";
    }
    keys.choice(KEY, &[("all", "all"), ("-1", "all"), ("1", "1"), ("0", "0")], MEANING)
}

/// Configures the writing half of a Kafka channel.
pub fn configure_channel_sink(
    keys: &mut Section,
    brokers: Option<Brokers>,
    (key, topic): (&str, &str),
    is_flume_format: bool,
    context: &Context,
) -> Option<Box<dyn SinkPlan>> {
    let topics = Topics::only(topic).map_err(|what| keys.error(key, what)).ok();
    let layout = layout(keys, topics, is_flume_format);
    producer(keys, brokers, layout, "all", context)
}

fn layout(keys: &mut Section, topics: Option<Topics>, is_flume_format: bool) -> Option<RecordLayout> {
    const KEY: &str = "defaultPartitionId";
    let number: Option<i64> =
        keys.optional(KEY, "chosen by the header `key`, as Java does", "The partition to write to.");
    let partition = number.and_then(|number| i32::try_from(number).ok()).filter(|number| *number >= 0);
    if let (Some(number), None) = (number, partition) {
        keys.error(KEY, Invalid::new(format!("no partition has the number {number}"), "they count from 0"));
    }
    let partition_header = keys.optional("partitionIdHeader", "", "A header that overrides it.");
    Some(RecordLayout {
        topics: topics?,
        partition,
        partition_header,
        is_flume_format,
        timestamp_header: None,
        mapped_headers: Vec::new(),
        bad_timestamps: AtomicU64::default(),
    })
}

fn producer(
    keys: &mut Section,
    brokers: Option<Brokers>,
    layout: Option<RecordLayout>,
    acks: &'static str,
    context: &Context,
) -> Option<Box<dyn SinkPlan>> {
    let client = Client::configure(keys, brokers, Role::Producer(acks), context);
    Some(Box::new(Kafka {
        name: keys.name().to_owned(),
        client: client?,
        layout: layout?,
        origins: Origins::default(),
        written_topics: WrittenTopics::default(),
        send_micros: AtomicU64::default(),
        failures: AtomicU64::default(),
    }))
}

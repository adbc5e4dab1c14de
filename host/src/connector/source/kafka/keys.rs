//! Reads the keys of the Kafka source, and of the reading half of a Kafka channel.

use std::sync::Arc;

use weir_core::config::{Invalid, Section};

use super::config::{Kafka, Reset, Topics};
use super::records::Decoding;
use crate::connector::component::Context;
use crate::connector::java_regex::JavaRegex;
use crate::connector::protocol::kafka::{Brokers, Client, Role, is_topic_name};
use crate::connector::source::{self, SourcePlan};

const RESET: &str = "kafka.consumer.auto.offset.reset";
const RESETS: [(&str, Reset); 5] = [
    ("latest", Reset::Latest),
    ("earliest", Reset::Earliest),
    ("none", Reset::Refuse),
    ("largest", Reset::Latest),
    ("smallest", Reset::Earliest),
];
const RESET_MEANING: &str = "Where to start in a partition for which the group has no offset.";

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let (topics, brokers) = (topics(keys), Brokers::configure(keys));
    let reset = keys.choice(RESET, &RESETS, RESET_MEANING);
    let decoding = decoding(keys);
    keys.ignore(&["batchSize", "batchDurationMillis"], "A batch takes what has arrived, up to a size in bytes.");
    keys.ignore(&["backoffSleepIncrement", "maxBackoffSleep"], "Weir paces its own polling.");
    let meaning = "In front of a file channel on disk, `false` lets several hosts share the group, at least once.";
    let shares_ledger = keys.flag("ledger.shared", true, meaning);
    Some(Box::new(Kafka { shares_ledger, ..consumer(keys, brokers, topics, reset, decoding, context)? }))
}

/// Configures the reading half of a Kafka channel.
pub fn configure_channel_source(
    keys: &mut Section,
    brokers: Option<Brokers>,
    topic: &str,
    is_flume_format: bool,
    context: &Context,
) -> Option<Box<dyn SourcePlan>> {
    let mut resets = RESETS;
    if keys.flag("readSmallestOffset", true, "The old way to choose between `earliest` and `latest`.") {
        resets.swap(0, 1);
    }
    let reset = keys.choice(RESET, &resets, RESET_MEANING);
    keys.ignore(&["kafka.pollTimeout"], "Weir paces its own polling.");
    let decoding = Decoding {
        source: keys.name().to_owned(),
        is_flume_format,
        sets_origin_headers: false,
        topic_header: None,
        mapped_headers: Vec::new(),
        max_event_bytes: source::max_event_bytes(keys),
    };
    let checkpoint_interval = keys.optional(
        "checkpoint.interval",
        "that of its sources, else `1s`, or `10s` if a sink is on HDFS",
        "The longest that an event which has left the channel waits for a checkpoint.",
    );
    let topics = Some(Topics::Listed(vec![topic.to_owned()]));
    Some(Box::new(Kafka {
        is_channel: true,
        checkpoint_interval,
        ..consumer(keys, brokers, topics, reset, decoding, context)?
    }))
}

fn consumer(
    keys: &mut Section,
    brokers: Option<Brokers>,
    topics: Option<Topics>,
    reset: Reset,
    decoding: Decoding,
    context: &Context,
) -> Option<Kafka> {
    let group: Option<String> = keys.optional("kafka.consumer.group.id", "`flume`", "The consumer group.");
    let old_group: Option<String> = keys.optional("groupId", "", "The old name of `kafka.consumer.group.id`.");
    let ledger_folder: Option<String> = keys.optional(
        "ledger.dir",
        "`_weir` under the fixed path of the first local sink, or else of the first sink",
        "The folder that the group's ledger is in.",
    );
    let ledger_folder =
        ledger_folder.and_then(|text| context.hadoop.locate(&text).map_err(|what| keys.error("ledger.dir", what)).ok());
    let fence_after = keys.or(
        "ledger.evictAfter",
        "2m",
        "An agent that has not committed for this long has its open files finished by another. Give all the same value.",
    );
    let meaning = "With `zookeeperConnect`, a partition with no offset in Kafka starts from the group's offset there.";
    let migrates_zookeeper_offsets = keys.flag("migrateZookeeperOffsets", true, meaning);
    let client = Client::configure(keys, brokers, Role::Consumer, context);
    Some(Kafka {
        name: keys.name().to_owned(),
        group: group.or(old_group).unwrap_or_else(|| "flume".to_owned()),
        ledger_folder,
        fence_after,
        shares_ledger: true,
        is_channel: false,
        checkpoint_interval: None,
        client: client?,
        topics: topics?,
        reset,
        migrates_zookeeper_offsets,
        decoding: Arc::new(decoding),
        timers: Arc::default(),
    })
}

fn topics(keys: &mut Section) -> Option<Topics> {
    let listed: Option<String> = keys.optional("kafka.topics", "", "The topics to read, separated by commas.");
    let old: Option<String> = keys.optional("topic", "", "The old name of `kafka.topics`.");
    let pattern: Option<String> =
        keys.optional("kafka.topics.regex", "", "Instead, a regular expression for the whole of a topic's name.");
    if let Some(text) = pattern {
        let names = JavaRegex::whole(&text).map_err(|what| keys.error("kafka.topics.regex", what));
        return Some(Topics::Matching { names: names.ok()?, text });
    }
    let key = if listed.is_none() && old.is_some() { "topic" } else { "kafka.topics" };
    let text = listed.or(old).unwrap_or_default();
    let mut topics: Vec<_> = text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect();
    let what = match topics.iter().find(|topic| !is_topic_name(topic)) {
        Some(topic) => Invalid::new(
            format!("{topic:?} cannot be a topic's name"),
            "separate topics with commas, or put a pattern in kafka.topics.regex",
        ),
        None if topics.is_empty() => {
            Invalid::new("no topic is named", format!("add the line {} = …", keys.full_key(key)))
        }
        None => {
            topics.sort();
            topics.dedup();
            return Some(Topics::Listed(topics));
        }
    };
    keys.error(key, what);
    None
}

fn decoding(keys: &mut Section) -> Decoding {
    let sets_topic = keys.flag("setTopicHeader", true, "Set a header to the record's topic.");
    let topic_header: String = keys.or("topicHeader", "topic", "That header's name.");
    let is_flume_format = keys.flag("useFlumeEventFormat", false, "Each value is a Flume event in Avro, with headers.");
    Decoding {
        source: keys.name().to_owned(),
        is_flume_format,
        sets_origin_headers: true,
        topic_header: sets_topic.then_some(topic_header),
        mapped_headers: keys.family("header.<name>", "Set this header from the record's header of the given name."),
        max_event_bytes: source::max_event_bytes(keys),
    }
}

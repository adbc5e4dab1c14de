//! Flume's Kafka channel: a Kafka sink and a Kafka source on one topic.

use weir_core::config::Section;

use super::{ChannelPlan, Durable};
use crate::connector::component::Context;
use crate::connector::protocol::kafka::{Brokers, topic_key};
use crate::connector::{sink, source};

pub fn configure(keys: &mut Section, context: &Context) -> Option<ChannelPlan> {
    let brokers = Brokers::configure(keys);
    let (key, topic) = topic_key(keys, "flume-channel", "The topic that holds the channel's events.");
    let meaning =
        "Each value is a Flume event in Avro, with headers. Otherwise it is the body, and only `key` is kept.";
    let is_flume_format = keys.flag("parseAsFlumeEvent", true, meaning);
    keys.ignore(&["capacity", "transactionCapacity", "keep-alive"], "As in Flume, the channel is never full.");
    let entrance = sink::kafka::configure_channel_sink(keys, brokers.clone(), (key, &topic), is_flume_format, context);
    let exit = source::kafka::configure_channel_source(keys, brokers, &topic, is_flume_format, context);
    Some(ChannelPlan::Durable(Durable {
        entrance: entrance?,
        exit: exit?,
        is_queue_behind_kafka: false,
        may_hold_events: false,
    }))
}

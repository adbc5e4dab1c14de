//! Channels. A memory channel is a bounded queue inside a flow. A durable channel is a sink joined to a source, and
//! cuts the graph into two flows.
//!
//! This module only reads the channels' keys. The two halves of a durable channel are in `sink` and `source`.

pub mod file;
mod kafka;

use weir_core::config::Section;

use crate::connector::component::{Context, Type};
use crate::connector::sink::SinkPlan;
use crate::connector::source::SourcePlan;

const QUEUE: &str = "A queue holds a few batches, and a full one makes the source wait.";

/// What a channel's keys ask for.
pub enum ChannelPlan {
    /// A queue in memory. It loses nothing behind a source that can replay, because positions move only after the sink
    /// has committed.
    Queue,
    Durable(Durable),
}

/// A sink joined to a source. Both halves have the channel's name, and an agent may run either half without the other.
///
/// A reload may restart only one of the two flows, so the halves of a plan must share no state.
pub struct Durable {
    /// Writes the channel, as a sink of the flow before the channel.
    pub entrance: Box<dyn SinkPlan>,
    /// Reads the channel, as a source of the flow after the channel.
    pub exit: Box<dyn SourcePlan>,
    /// Whether the channel becomes a queue if only Kafka feeds it. Kafka already holds the events durably.
    pub is_queue_behind_kafka: bool,
    /// Whether events from an earlier run may be waiting in the channel. A queue in its place would never deliver them.
    pub may_hold_events: bool,
}

/// The channel types that a configuration can name.
pub const TYPES: &[Type<ChannelPlan>] = &[
    Type { name: "file", class: "org.apache.flume.channel.file.FileChannel", configure: file::configure },
    Type { name: "kafka", class: "org.apache.flume.channel.kafka.KafkaChannel", configure: kafka::configure },
    Type { name: "memory", class: "org.apache.flume.channel.MemoryChannel", configure: memory },
    Type {
        name: "spillablememory",
        class: "org.apache.flume.channel.SpillableMemoryChannel",
        configure: file::configure_spillable,
    },
];

fn memory(keys: &mut Section, _: &Context) -> Option<ChannelPlan> {
    keys.ignore(
        &["capacity", "transactionCapacity", "keep-alive", "byteCapacity", "byteCapacityBufferPercentage"],
        QUEUE,
    );
    Some(ChannelPlan::Queue)
}

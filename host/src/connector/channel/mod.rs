//! Channels. One is either a bounded queue inside a flow, or a durable log that cuts the graph into two flows.

pub mod file;
mod kafka;

use weir_core::config::Section;

use crate::connector::component::{Context, Type};
use crate::connector::sink::SinkPlan;
use crate::connector::source::SourcePlan;

const QUEUE: &str = "A queue holds a few batches, and a full one makes the source wait.";

pub enum ChannelPlan {
    /// It loses nothing behind a source that can replay, since positions move after the sink.
    Queue,
    Durable(Durable),
}

/// A sink joined to a source. Both go by the channel's name, and an agent may run either without the other.
///
/// A reload may restart one of the two flows alone, so the halves of one plan must share nothing.
pub struct Durable {
    pub entrance: Box<dyn SinkPlan>,
    pub exit: Box<dyn SourcePlan>,
    /// It is to be a queue if only Kafka feeds it, since Kafka already holds the events.
    pub yields_to_kafka: bool,
    /// Events from an earlier run wait in it, which a queue would leave there.
    pub has_leftovers: bool,
}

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

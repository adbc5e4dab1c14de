//! The rules and defaults for the settings that only Java's producer has.

use weir_core::config::Invalid;

use super::keys::Keys;
use super::native::NativeSettings;
use super::rule::INT;
use super::rule::Rule::{self, Converted, Ignored, Number, Renamed, Same, Serializer, Switch, Unsupported};

const USUAL_LEVEL: &str = "remove it: each codec runs at its usual level";
const NO_TRANSACTIONS: &str = "remove it: like Flume, Weir writes no transactions";

pub const RULES: &[(&str, Rule)] = &[
    ("acks", Converted("acks", acks)),
    ("batch.size", Number(1, INT)),
    ("block.on.buffer.full", Ignored),
    ("buffer.memory", Ignored),
    ("compression.gzip.level", Unsupported(USUAL_LEVEL)),
    ("compression.lz4.level", Unsupported(USUAL_LEVEL)),
    ("compression.type", Same),
    ("compression.zstd.level", Unsupported(USUAL_LEVEL)),
    ("delivery.timeout.ms", Renamed("message.timeout.ms", 1000, INT)),
    ("enable.idempotence", Converted("enable.idempotence", flag)),
    ("key.serializer", Serializer),
    ("linger.ms", Ignored),
    ("max.block.ms", Ignored),
    ("max.in.flight.requests.per.connection", Renamed("max.in.flight", 1, 1_000_000)),
    ("max.request.size", Renamed("message.max.bytes", 1000, 1_000_000_000)),
    ("metadata.fetch.timeout.ms", Ignored),
    ("metadata.max.idle.ms", Ignored),
    ("partitioner.adaptive.partitioning.enable", Ignored),
    ("partitioner.availability.timeout.ms", Ignored),
    ("partitioner.class", Converted("partitioner", partitioner)),
    ("partitioner.ignore.keys", Switch("partitioner", "random")),
    ("request.timeout.ms", Number(1, 900_000)),
    ("retries", Ignored),
    ("timeout.ms", Ignored),
    ("transaction.timeout.ms", Unsupported(NO_TRANSACTIONS)),
    ("transactional.id", Unsupported(NO_TRANSACTIONS)),
    ("value.serializer", Serializer),
];

pub fn defaults(acks: &'static str) -> [(&'static str, &'static str); 8] {
    [
        ("acks", acks),
        // Java's defaults, where librdkafka's differ.
        ("partitioner", "murmur2_random"),
        ("max.in.flight", "5"),
        ("message.max.bytes", "1048576"),
        ("message.timeout.ms", "120000"),
        // The sink hands over one whole batch and waits. So lingering gains nothing, and the batch bounds the queue.
        ("linger.ms", "1"),
        ("queue.buffering.max.messages", "0"),
        ("queue.buffering.max.kbytes", "2147483647"),
    ]
}

/// Adjusts the settings that idempotence depends on, and warns if `acks` is 0.
pub fn reconcile(native: &mut NativeSettings, keys: &mut Keys) {
    if native.get("enable.idempotence") == Some("true") {
        native.set("acks", "all");
    }
    if native.get("acks") == Some("all") && native.get("enable.idempotence") != Some("false") {
        native.set("max.in.flight", native.number("max.in.flight", 5).min(5).to_string());
    }
    if native.get("acks") == Some("0") {
        keys.warn("acks", Invalid::new("with no acknowledgements, events can be lost unnoticed", "set it to all"));
    }
}

fn flag(text: &str) -> Result<String, Invalid> {
    match text.to_ascii_lowercase() {
        word if word == "true" || word == "false" => Ok(word),
        _ => Err(Invalid::new(format!("{text:?} is not a choice here"), "write true or false")),
    }
}

fn acks(text: &str) -> Result<String, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "all" | "-1" => Ok("all".to_owned()),
        "0" | "1" => Ok(text.to_owned()),
        _ => Err(Invalid::new(format!("{text:?} is not a choice here"), "write all, 1 or 0")),
    }
}

fn partitioner(class: &str) -> Result<String, Invalid> {
    match class.strip_prefix("org.apache.kafka.clients.producer.") {
        Some("internals.DefaultPartitioner") => Ok("murmur2_random".to_owned()),
        Some("RoundRobinPartitioner" | "UniformStickyPartitioner") => Ok("random".to_owned()),
        _ => Err(Invalid::new(
            format!("Weir cannot run the partitioner {class:?}"),
            "remove the key, and have an interceptor set the header key, or the one that partitionIdHeader names",
        )),
    }
}

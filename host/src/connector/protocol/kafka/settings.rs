//! Translates the Java client's settings, other than those of TLS and SASL, by a table of rules.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use weir_core::config::{Invalid, nearest};

use super::keys::{Keys, Role};
use super::native::NativeSettings;
use super::producer_settings;
use super::rule::INT;
use super::rule::Rule::{self, Converted, Ignored, Number, Renamed, Same, Serializer, Switch, Unsupported};

const NO_JAVA: &str = "remove it: Weir runs no Java classes";

const COMMON: &[(&str, Rule)] = &[
    ("client.dns.lookup", Converted("client.dns.lookup", dns_lookup)),
    ("client.id", Same),
    ("client.rack", Same),
    ("connections.max.idle.ms", Converted("connections.max.idle.ms", minus_one_as_zero)),
    ("enable.metrics.push", Same),
    ("interceptor.classes", Unsupported(NO_JAVA)),
    ("metadata.max.age.ms", Renamed("topic.metadata.refresh.interval.ms", 1, 3_600_000)),
    ("metadata.recovery.rebootstrap.trigger.ms", Number(0, INT)),
    ("metadata.recovery.strategy", Same),
    ("metric.reporters", Unsupported(NO_JAVA)),
    ("metrics.num.samples", Ignored),
    ("metrics.recording.level", Ignored),
    ("metrics.sample.window.ms", Ignored),
    ("receive.buffer.bytes", Converted("socket.receive.buffer.bytes", minus_one_as_zero)),
    ("reconnect.backoff.max.ms", Number(0, 3_600_000)),
    ("reconnect.backoff.ms", Number(0, 3_600_000)),
    ("retry.backoff.max.ms", Number(1, 300_000)),
    ("retry.backoff.ms", Number(1, 300_000)),
    ("sasl.client.callback.handler.class", Unsupported(NO_JAVA)),
    ("sasl.login.callback.handler.class", Unsupported(NO_JAVA)),
    ("sasl.login.class", Unsupported(NO_JAVA)),
    ("security.providers", Unsupported(NO_JAVA)),
    ("send.buffer.bytes", Converted("socket.send.buffer.bytes", minus_one_as_zero)),
    ("socket.connection.setup.timeout.max.ms", Ignored),
    ("socket.connection.setup.timeout.ms", Number(1000, INT)),
    ("ssl.engine.factory.class", Unsupported(NO_JAVA)),
    ("ssl.secure.random.implementation", Ignored),
];

const CONSUMER: &[(&str, Rule)] = &[
    ("allow.auto.create.topics", Same),
    ("auto.commit.interval.ms", Ignored),
    ("check.crcs", Same),
    ("default.api.timeout.ms", Ignored),
    ("enable.auto.commit", Ignored),
    ("exclude.internal.topics", Ignored),
    ("fetch.max.bytes", Number(1000, 2_000_000_000)),
    ("fetch.max.wait.ms", Renamed("fetch.wait.max.ms", 0, 300_000)),
    ("fetch.min.bytes", Number(1, 100_000_000)),
    ("group.instance.id", Same),
    ("group.protocol", Converted("group.protocol", group_protocol)),
    ("heartbeat.interval.ms", Number(1, 3_600_000)),
    ("isolation.level", Same),
    ("key.deserializer", Serializer),
    ("max.partition.fetch.bytes", Number(1, 1_000_000_000)),
    ("max.poll.interval.ms", Number(1, 86_400_000)),
    ("max.poll.records", Ignored),
    ("timeout.ms", Ignored),
    ("partition.assignment.strategy", Converted("partition.assignment.strategy", assignors)),
    ("request.timeout.ms", Renamed("socket.timeout.ms", 10, 300_000)),
    ("session.timeout.ms", Number(1, 3_600_000)),
    ("value.deserializer", Serializer),
];

/// Settings of librdkafka for which Java has no name.
const NATIVE: &[(&str, Rule)] = &[("broker.address.family", Same), ("socket.keepalive.enable", Same)];

const NATIVE_OF_CONSUMER: &[(&str, Rule)] = &[
    ("fetch.queue.backoff.ms", Number(0, 300_000)),
    ("queued.max.messages.kbytes", Number(1, 2_097_151)),
    ("queued.min.messages", Number(1, 10_000_000)),
];

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "weir"),
    // Java's default.
    ("reconnect.backoff.max.ms", "1000"),
    // Else a connection whose peer has vanished stays open.
    ("socket.keepalive.enable", "true"),
];

const DEFAULTS_OF_CONSUMER: &[(&str, &str)] = &[
    // Java's default.
    ("check.crcs", "true"),
    // Java's default would deliver the records of aborted transactions.
    ("isolation.level", "read_committed"),
    // librdkafka has announced that its default will change.
    ("group.protocol", "classic"),
    ("allow.auto.create.topics", "false"),
    ("queued.max.messages.kbytes", "8192"),
    // The queue may exceed its limits by one fetch from each broker. This is a fetch's size before decompression.
    ("fetch.max.bytes", "1048576"),
    // A record costs some 300 bytes besides its value, and `queued.max.messages.kbytes` does not count those.
    ("queued.min.messages", "20000"),
    // By default a full queue stops fetching for a second.
    ("fetch.queue.backoff.ms", "5"),
    // After the queue was full, a fetch may name only idle partitions. The other partitions wait this long for it.
    ("fetch.wait.max.ms", "100"),
];

/// Translates every key under the client's prefix that is still unread, on top of the role's defaults.
pub fn configure(keys: &mut Keys, role: Role) -> NativeSettings {
    let mut native = NativeSettings::default();
    let own_defaults = match role {
        Role::Consumer => DEFAULTS_OF_CONSUMER,
        Role::Producer(acks) => &producer_settings::defaults(acks),
    };
    DEFAULTS.iter().chain(own_defaults).for_each(|&(name, value)| native.set(name, value));
    let meaning =
        "A setting of Kafka's Java client. `docs/reference/kafka-security.md` lists those that are translated.";
    for (name, value) in keys.section.family(&keys.key("<setting>"), meaning) {
        let translated = match rules(role).find(|(known, _)| *known == name).map(|(_, rule)| rule) {
            Some(Same) => Ok((name.as_str(), value)),
            Some(&Number(least, most)) => between(&value, least, most).map(|value| (name.as_str(), value)),
            Some(&Renamed(native, least, most)) => between(&value, least, most).map(|value| (native, value)),
            Some(Converted(native, convert)) => convert(&value).map(|value| (*native, value)),
            Some(Serializer) if !leaves_bytes_alone(&value) => {
                Err(Invalid::new(format!("Weir cannot run {value}"), "remove the key, and convert in an interceptor"))
            }
            Some(&Switch(native, setting)) if value.eq_ignore_ascii_case("true") => Ok((native, setting.to_owned())),
            Some(Ignored | Serializer | Switch(..)) => continue,
            Some(Unsupported(help)) => {
                keys.warn(&name, Invalid::new("this setting has no effect in Weir", *help));
                continue;
            }
            None => {
                warn_of_unknown(keys, role, &name);
                continue;
            }
        };
        match translated.and_then(|(name, value)| validate(name, &value).map(|()| (name, value))) {
            Ok((name, value)) => native.set(name, value),
            Err(what) => keys.error(&name, what),
        }
    }
    let longest_backoff =
        native.number("reconnect.backoff.max.ms", 1000).max(native.number("reconnect.backoff.ms", 100));
    native.set("reconnect.backoff.max.ms", longest_backoff.to_string());
    match role {
        Role::Consumer => reconcile(&mut native),
        Role::Producer(_) => producer_settings::reconcile(&mut native, keys),
    }
    native
}

fn rules(role: Role) -> impl Iterator<Item = &'static (&'static str, Rule)> {
    let own = match role {
        Role::Consumer => [CONSUMER, NATIVE_OF_CONSUMER],
        Role::Producer(_) => [producer_settings::RULES, &[]],
    };
    COMMON.iter().chain(NATIVE).chain(own.into_iter().flatten())
}

pub fn names<'a>(role: Role) -> impl Iterator<Item = &'a str> {
    rules(role).map(|(name, _)| *name)
}

fn warn_of_unknown(keys: &mut Keys, role: Role, name: &str) {
    let known = keys.section.declared().iter().filter_map(|key| key.name.strip_prefix(keys.prefix)).chain(names(role));
    // `nearest` accepts any name with the same last word, and dozens of settings end in `.ms` or `.bytes`.
    let similar = known.filter(|known| strsim::jaro(known, name) > 0.75 || known.ends_with(name));
    let help = match nearest(name, similar) {
        Some(near) => format!("did you mean {}?", keys.full(near)),
        None => "remove it, or see docs/reference/kafka-security.md for the settings that are translated".to_owned(),
    };
    keys.warn(name, Invalid::new("this setting is unknown, and has no effect", help));
}

/// Asks librdkafka whether it accepts the value, which needs no connection.
fn validate(name: &str, value: &str) -> Result<(), Invalid> {
    const HELP: &str = "correct the value, or remove the key";
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(_, why, ..)) => {
            Err(Invalid::new(format!("the Kafka client refuses {value:?}: {}", why.trim()), HELP))
        }
        Err(_) => Err(Invalid::new(format!("the Kafka client refuses {value:?}"), HELP)),
    }
}

/// Adjusts the pairs of consumer settings that Java accepts and librdkafka refuses.
fn reconcile(native: &mut NativeSettings) {
    let number = |name, default| native.number(name, default);
    let session = native.session_timeout_ms();
    let largest = number("fetch.max.bytes", 0).min(1_000_000);
    let longest_wait = number("fetch.wait.max.ms", 0).min(number("socket.timeout.ms", 60_000) / 2);
    native.set("fetch.wait.max.ms", longest_wait.to_string());
    native.set("session.timeout.ms", session.to_string());
    native.set("message.max.bytes", largest.to_string());
}

fn leaves_bytes_alone(class: &str) -> bool {
    let name = class.strip_prefix("org.apache.kafka.common.serialization.").unwrap_or_default();
    name.starts_with("String") || name.starts_with("Byte")
}

/// Parses a number and clamps it. Java's ranges are wider, and its users write the largest integer for "no limit". The
/// number is parsed here because librdkafka would read `10s` as 10.
fn between(text: &str, least: i64, most: i64) -> Result<String, Invalid> {
    match text.parse::<i64>() {
        Ok(number @ 0..) => Ok(number.clamp(least, most).to_string()),
        _ => Err(Invalid::new(format!("{text:?} is not a number of 0 or more"), "write digits only, with no unit")),
    }
}

fn minus_one_as_zero(text: &str) -> Result<String, Invalid> {
    between(if text == "-1" { "0" } else { text }, 0, INT)
}

fn dns_lookup(text: &str) -> Result<String, Invalid> {
    Ok(if text == "default" { "use_all_dns_ips" } else { text }.to_owned())
}

fn group_protocol(text: &str) -> Result<String, Invalid> {
    if !text.eq_ignore_ascii_case("classic") {
        return Err(Invalid::new("Weir speaks only the classic group protocol", "remove the key"));
    }
    Ok("classic".to_owned())
}

fn assignors(text: &str) -> Result<String, Invalid> {
    let mut names = Vec::new();
    for class in text.split(',').map(str::trim) {
        names.push(match class.strip_prefix("org.apache.kafka.clients.consumer.").unwrap_or(class) {
            "RangeAssignor" | "range" => "range",
            "RoundRobinAssignor" | "roundrobin" => "roundrobin",
            "CooperativeStickyAssignor" | "StickyAssignor" | "cooperative-sticky" => "cooperative-sticky",
            _ => {
                let help = "write Kafka's RangeAssignor, RoundRobinAssignor or CooperativeStickyAssignor";
                return Err(Invalid::new(format!("Weir has no assignor {class:?}"), help));
            }
        });
    }
    // librdkafka cannot mix eager and cooperative assignors. Given both kinds, Java too rebalances eagerly.
    if names.iter().any(|name| *name != "cooperative-sticky") {
        names.retain(|name| *name != "cooperative-sticky");
    }
    let mut seen = foldhash::HashSet::default();
    names.retain(|name| seen.insert(*name));
    Ok(names.join(","))
}

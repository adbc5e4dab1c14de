//! Lints that compare an agent's Kafka sources, channels and sinks.

use weir_core::config::Invalid;

use super::draft::{Draft, SinkParts, SourceParts};
use super::{FlowPlan, lints};
use crate::connector::channel::{ChannelPlan, Durable};
use crate::connector::source::kafka::Kafka;

fn of_source(source: &Draft<SourceParts>) -> Option<&Kafka> {
    source.part.as_ref()?.plan.as_kafka()
}

fn kafka_channel(channel: &Draft<ChannelPlan>) -> Option<&Durable> {
    let Some(ChannelPlan::Durable(durable)) = &channel.part else { return None };
    durable.exit.as_kafka().map(|_| durable)
}

fn takes_from(sink: &Draft<SinkParts>, channel: &Draft<ChannelPlan>) -> bool {
    sink.channels.iter().any(|name| name == channel.keys.name())
}

pub fn refuse_shared_topics(
    sources: &mut [Draft<SourceParts>],
    channels: &mut [Draft<ChannelPlan>],
    sinks: &[Draft<SinkParts>],
) {
    let mut readers: Vec<Kafka> = Vec::new();
    let mut clash = |kafka: Option<&Kafka>| {
        let kafka = kafka?;
        let Some((other, topic)) = readers.iter().find_map(|other| Some((other, kafka.shared_topic(other)?))) else {
            readers.push(kafka.clone());
            return None;
        };
        let kind = if other.is_channel { "channel" } else { "source" };
        let cause = format!("the {kind} {} also reads {topic} in the group {:?}", other.name, other.group);
        let help = "remove one: a single reader uses every core. To get each event twice, give this one its own group";
        Some(Invalid::new(cause, help))
    };
    for source in sources {
        if let Some(what) = clash(of_source(source)) {
            source.keys.error("kafka.consumer.group.id", what);
            source.part = None;
        }
    }
    for channel in channels.iter_mut().filter(|channel| sinks.iter().any(|sink| takes_from(sink, channel))) {
        if let Some(what) = clash(kafka_channel(channel).and_then(|it| it.exit.as_kafka())) {
            channel.keys.error("kafka.consumer.group.id", what);
            channel.part = None;
        }
    }
}

/// Warns of events that would go back to the topic that they came from. It also tells each Kafka sink which topics the
/// agent reads, so that a topic header cannot send events back there.
pub fn on_loops(sources: &[Draft<SourceParts>], channels: &mut [Draft<ChannelPlan>], sinks: &mut [Draft<SinkParts>]) {
    let durables = || channels.iter().filter_map(kafka_channel);
    let exits = durables().filter_map(|durable| durable.exit.as_kafka());
    let readers = Vec::from_iter(sources.iter().filter_map(of_source).chain(exits).cloned());
    let writers = sinks.iter().filter_map(|sink| sink.part.as_ref()?.plan.origins());
    writers.chain(durables().filter_map(|durable| durable.entrance.origins())).for_each(|it| it.learn(&readers));

    for (source, kafka) in sources.iter().filter_map(|source| Some((source, of_source(source)?))) {
        // Weir cannot know what an interceptor does, but an interceptor whose settings name the header is taken to
        // change it.
        let mut settings = source.keys.entries().filter(|(key, _)| key.starts_with("interceptors."));
        let header = kafka.topic_header().filter(|header| !settings.any(|(_, value)| value == *header));
        for channel in channels.iter_mut().filter(|it| source.channels.iter().any(|name| name == it.keys.name())) {
            let is_bare = kafka_channel(channel).is_some_and(|it| it.exit.describe().headers.is_some());
            for sink in sinks.iter_mut().filter(|sink| takes_from(sink, channel)) {
                let writer = sink.part.as_ref().and_then(|part| part.plan.as_kafka());
                if let Some(what) = writer.and_then(|it| it.clash_with(kafka, header.filter(|_| !is_bare))) {
                    sink.keys.warn("kafka.topic", what);
                }
            }
            let entrance = kafka_channel(channel).and_then(|it| it.entrance.as_kafka());
            if let Some(what) = entrance.and_then(|it| it.clash_with(kafka, None)) {
                channel.keys.warn("kafka.topic", what);
            }
        }
    }
}

/// Warns of a path that needs headers, behind a Kafka channel that keeps only bodies.
pub fn on_bare_channels(channels: &[Draft<ChannelPlan>], sinks: &mut [Draft<SinkParts>]) {
    for channel in channels {
        let Some(given) = kafka_channel(channel).and_then(|it| it.exit.describe().headers) else { continue };
        let help = "keep headers with parseAsFlumeEvent = true, or read the topic with a Kafka source and interceptors";
        for sink in sinks.iter_mut().filter(|sink| takes_from(sink, channel)) {
            let Some(path) = sink.part.as_ref().and_then(|part| part.plan.describe().files) else { continue };
            lints::on_headers(channel.keys.name(), &given, &path, help, help, &mut sink.keys);
        }
    }
}

pub fn on_ledger(flow: &FlowPlan, sources: &mut [Draft<SourceParts>], channels: &mut [Draft<ChannelPlan>]) {
    for kafka in flow.sources.iter().filter_map(|source| source.plan.as_kafka()) {
        let keys = match kafka.is_channel {
            true => channels.iter_mut().map(|it| &mut it.keys).find(|keys| keys.name() == kafka.name),
            false => sources.iter_mut().map(|it| &mut it.keys).find(|keys| keys.name() == kafka.name),
        };
        let Some(keys) = keys else { continue };
        if !kafka.shares_ledger && flow.shares_ledger() {
            let cause = "this has no effect, since another source or a sink of the flow needs the group's ledger";
            keys.warn("ledger.shared", Invalid::new(cause, "put a file channel with spool = always before each sink"));
        }
        let home = flow.home_pattern();
        if flow.shares_ledger() && kafka.ledger_folder.is_none() && home.path().starts_with("/_weir/") {
            let cause = format!("the sink's path has no fixed folder, so the ledger would land in {}", home.parent());
            let help = format!(
                "start hdfs.path with a folder that the agent may write, or set {}",
                keys.full_key("ledger.dir")
            );
            keys.warn("ledger.dir", Invalid::new(cause, help));
        }
        let (Some(own), Some(chosen)) = (&kafka.ledger_folder, flow.chosen_ledger_folder()) else { continue };
        let what = match flow.local_root() {
            _ if !flow.shares_ledger() => {
                Invalid::new("the flow goes by Kafka's offsets, and shares no ledger", "remove this key")
            }
            _ if own != chosen => Invalid::new(format!("the flow has one ledger, in {chosen}"), "remove this key"),
            Some(root) if !own.is_local() => Invalid::new(
                format!("other hosts can share this ledger, and cannot finish the files in {root}"),
                "run this flow on one host only, or send every sink to HDFS",
            ),
            _ => continue,
        };
        keys.warn("ledger.dir", what);
    }
}

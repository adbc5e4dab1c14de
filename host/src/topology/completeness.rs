//! Tells each table how its sources date their events, and refuses a configuration whose markers could be wrong.

use weir_core::config::Invalid;
use weir_storage::table::layout::DatedHeader;
use weir_storage::table::partition::Partitioning;

use super::draft::{Draft, SinkParts, SourceParts};
use crate::connector::channel::ChannelPlan;

pub fn settle_tables(sources: &[Draft<SourceParts>], channels: &[Draft<ChannelPlan>], sinks: &mut [Draft<SinkParts>]) {
    warn_of_shared_channels(sinks);
    for sink in sinks {
        let Some(table) = sink.part.as_ref().and_then(|part| part.plan.partitioning()) else { continue };
        let feeders = sources.iter().filter(|source| source.channels.iter().any(|it| sink.channels.contains(it)));
        // A broken source has its own error, and may be the source that dates the events.
        let Some(feeders) = feeders.map(|source| source.part.as_ref()).collect::<Option<Vec<_>>>() else {
            table.settle(&[]).ok();
            continue;
        };
        let dated = feeders.iter().filter_map(|source| source.chain.event_time());
        let dated: Vec<_> =
            dated.map(|it| DatedHeader { name: it.header, pattern: it.pattern, zone: it.zone }).collect();
        let channel = channels.iter().find(|channel| sink.channels.iter().any(|name| name == channel.keys.name()));
        let checked =
            || channel.filter(|_| table.completeness.is_some()).map_or(Ok(()), |it| check_channel(it, &feeders));
        let key = table.completeness.map(|_| Partitioning::AFTER).or(table.retention.map(|_| Partitioning::RETENTION));
        if let (Err(what), Some(key)) = (table.settle(&dated).and_then(|()| checked()), key) {
            sink.keys.error(key, what);
            sink.part = None;
        }
    }
}

/// The sinks of one channel share its events, but a marker counts only the events in its own table.
fn warn_of_shared_channels(sinks: &mut [Draft<SinkParts>]) {
    let root = |part: &SinkParts| part.plan.describe().files.map(|files| files.root);
    for index in 0..sinks.len() {
        let sink = &sinks[index];
        let has_markers = |part: &&SinkParts| part.plan.partitioning().is_some_and(|it| it.completeness.is_some());
        let Some(own) = sink.part.as_ref().filter(has_markers).map(root) else { continue };
        let mut sharers = sinks.iter().filter(|other| other.channels.iter().any(|it| sink.channels.contains(it)));
        if let Some(other) = sharers.find(|other| other.part.as_ref().is_some_and(|part| root(part) != own)) {
            let (other, channel) = (other.keys.name(), sink.channels.join(" "));
            let what = Invalid::new(
                format!("{other} also takes events from {channel}, so partitions are marked complete without those"),
                "write both to one table, or have the job read both places. For a copy, give each sink its own channel",
            );
            sinks[index].keys.warn(Partitioning::AFTER, what);
        }
    }
}

/// When Kafka fills a durable channel, the agents of the group share no ledger. None can then see how far the others
/// have read, so none can tell that a partition is complete.
fn check_channel(channel: &Draft<ChannelPlan>, feeders: &[&SourceParts]) -> Result<(), Invalid> {
    let Some(ChannelPlan::Durable(durable)) = &channel.part else { return Ok(()) };
    let of_kafka = feeders.iter().filter(|source| source.plan.is_shared()).count();
    if of_kafka == 0 || (durable.is_queue_behind_kafka && of_kafka == feeders.len()) {
        return Ok(());
    }
    let name = channel.keys.name();
    Err(Invalid::new(
        format!("a Kafka source fills the channel {name}, which hides how far the other agents of its group have read"),
        format!("make {name} a memory channel, which loses nothing that Kafka holds"),
    ))
}

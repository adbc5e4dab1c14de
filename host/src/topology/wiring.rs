//! Wires components into flows. Channels join sources to sinks, the graph is cut at each durable channel, and each
//! connected part becomes a flow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use weir_core::config::Invalid;
use weir_storage::store::Location;
use weir_wasm::chain::Chain;

use super::draft::{Draft, SinkParts, SourceParts};
use super::plan::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};
use super::selector::Selector;
use super::sink_groups::DEFAULT_MAX_BACKOFF;
use crate::connector::channel::{ChannelPlan, Durable};
use crate::connector::sink::SinkPlan;

/// A channel, with the sinks that take events from it in one flow.
struct ChannelDraft {
    role: Role,
    capacity: u64,
    sinks: Vec<SinkParts>,
    /// The sinks behind a durable channel. Empty if this agent does not read the channel.
    later_sinks: Vec<Arc<dyn SinkPlan>>,
}

/// A source that can run.
struct RunnableSource {
    name: String,
    parts: SourceParts,
    channels: Vec<String>,
    is_relay: bool,
}

pub fn connect(
    sources: &mut [Draft<SourceParts>],
    channels: &mut [Draft<ChannelPlan>],
    sinks: &mut [Draft<SinkParts>],
    state: &Path,
) -> Vec<FlowPlan> {
    let (mut channel_drafts, mut exits) = (BTreeMap::new(), Vec::new());
    for channel in channels.iter_mut() {
        report_unconnected(channel, sources, sinks);
        let (name, is_queue_for_disk) =
            (channel.keys.name().to_owned(), is_queue_behind_kafka(channel, sources, sinks));
        let own_sinks = sinks.iter_mut().filter(|sink| sink.channels.contains(&name));
        let own_sinks: Vec<_> = own_sinks.filter_map(|sink| sink.part.take()).collect();
        let channel_draft = match channel.part.take() {
            Some(ChannelPlan::Durable(Durable { entrance, exit, .. })) if !is_queue_for_disk => {
                let later_sinks = own_sinks.iter().map(|sink| sink.plan.clone()).collect();
                exits.extend((!own_sinks.is_empty()).then(|| (name.clone(), exit, own_sinks)));
                let entrance = SinkParts { plan: entrance.into(), membership: None };
                ChannelDraft { role: Role::Entrance, capacity: 0, sinks: vec![entrance], later_sinks }
            }
            Some(_) if !own_sinks.is_empty() => {
                let (role, usual) =
                    if is_queue_for_disk { (Role::QueueForDisk, 1_000_000) } else { (Role::Queue, 100) };
                let capacity =
                    channel.keys.entries().find(|(key, _)| *key == "capacity").and_then(|it| it.1.parse().ok());
                ChannelDraft { role, capacity: capacity.unwrap_or(usual), sinks: own_sinks, later_sinks: Vec::new() }
            }
            _ => continue,
        };
        channel_drafts.insert(name, channel_draft);
    }

    // A source with a broken channel does not run at all. Otherwise its positions would pass events that the broken
    // channel never got.
    let sources =
        sources.iter_mut().filter(|source| source.channels.iter().all(|name| channel_drafts.contains_key(name)));
    let feeder = |source: &mut Draft<SourceParts>| {
        let (name, channels) = (source.keys.name().to_owned(), source.channels.clone());
        Some(RunnableSource { name, parts: source.part.take()?, channels, is_relay: false })
    };
    let (mut feeders, mut flows) = (Vec::from_iter(sources.filter_map(feeder)), Vec::new());
    while let Some(first) = feeders.first() {
        let joined = connected_channels(&first.channels, &feeders);
        let own = feeders.extract_if(.., |feeder| joined.contains(&feeder.channels[0])).collect();
        flows.push(flow(own, joined.iter().filter_map(|name| channel_drafts.remove_entry(name)).collect(), state));
    }
    for (name, plan, sinks) in exits {
        let is_relay = flows.iter().any(|flow| flow.fills(&name));
        // A flow that reads a durable channel takes the interval of the flow that fills it, unless the channel sets its
        // own.
        let of_source = flows.iter().find(|flow| flow.fills(&name)).and_then(|flow| flow.chosen_interval);
        let checkpoint_interval = plan.as_kafka().and_then(|kafka| kafka.checkpoint_interval).or(of_source);
        let parts = SourceParts {
            plan,
            chain: Chain::empty(),
            selector: Selector::replicating(1),
            checkpoint_interval,
            dead_letter_folder: None,
        };
        let feeder = RunnableSource { name: name.clone(), parts, channels: vec![name.clone()], is_relay };
        flows.push(flow(
            vec![feeder],
            vec![(name, ChannelDraft { role: Role::Exit, capacity: 0, sinks, later_sinks: Vec::new() })],
            state,
        ));
    }
    let tables = Vec::from_iter(flows.iter().flat_map(FlowPlan::tables));
    flows.iter_mut().for_each(|flow| flow.agents_tables.clone_from(&tables));
    flows
}

/// Reports a channel that lacks a source or a sink. If some source or sink has no channel, that component has its own
/// error and was probably meant for this channel, so nothing more is reported.
fn report_unconnected(channel: &mut Draft<ChannelPlan>, sources: &[Draft<SourceParts>], sinks: &[Draft<SinkParts>]) {
    let name = channel.keys.name().to_owned();
    let is_unfed = sources.iter().all(|it| !it.channels.is_empty() && !it.channels.contains(&name));
    let is_untaken = sinks.iter().all(|it| !it.channels.is_empty() && !it.channels.contains(&name));
    let unfed =
        Invalid::new("no source feeds this channel", format!("add {name} to a source's channels, or remove it"));
    let untaken =
        Invalid::new("no sink takes events from this channel", format!("give a sink the key channel = {name}"));
    match &channel.part {
        Some(ChannelPlan::Queue) if is_unfed => channel.keys.warn("type", unfed),
        Some(ChannelPlan::Queue) if is_untaken => channel.keys.error("type", untaken),
        Some(ChannelPlan::Durable(_)) if is_unfed && is_untaken => channel.keys.warn("type", unfed),
        // Other programs can read a Kafka channel's topic, but only this agent can read a file channel.
        Some(ChannelPlan::Durable(it)) if is_untaken && it.entrance.describe().files.is_some() => {
            channel.keys.warn("type", untaken);
        }
        _ => {}
    }
}

fn is_queue_behind_kafka(
    channel: &mut Draft<ChannelPlan>,
    sources: &[Draft<SourceParts>],
    sinks: &[Draft<SinkParts>],
) -> bool {
    let Some(ChannelPlan::Durable(durable)) = &channel.part else { return false };
    let yields = durable.is_queue_behind_kafka && has_only_kafka_before_it(channel.keys.name(), sources, sinks);
    if yields && durable.may_hold_events {
        let cause = "events wait on the channel's disk, which is not read while only Kafka feeds it";
        channel.keys.error("spool", Invalid::new(cause, "set it to always, or run `weir recover --apply`"));
        channel.part = None;
    }
    yields
}

/// Whether the channel has a sink, and all its sources are Kafka sources.
pub fn has_only_kafka_before_it(channel: &str, sources: &[Draft<SourceParts>], sinks: &[Draft<SinkParts>]) -> bool {
    let has_channel = |names: &[String]| names.iter().any(|name| name == channel);
    let feeders: Vec<_> = sources.iter().filter(|source| has_channel(&source.channels)).collect();
    let is_kafka = |source: &&Draft<SourceParts>| source.part.as_ref().is_none_or(|it| it.plan.as_kafka().is_some());
    sinks.iter().any(|sink| has_channel(&sink.channels)) && !feeders.is_empty() && feeders.iter().all(is_kafka)
}

fn connected_channels(start: &[String], feeders: &[RunnableSource]) -> BTreeSet<String> {
    let mut joined: BTreeSet<String> = start.iter().cloned().collect();
    loop {
        let before = joined.len();
        for feeder in feeders {
            if feeder.channels.iter().any(|name| joined.contains(name)) {
                joined.extend(feeder.channels.iter().cloned());
            }
        }
        if joined.len() == before {
            return joined;
        }
    }
}

fn flow(feeders: Vec<RunnableSource>, channel_drafts: Vec<(String, ChannelDraft)>, state: &Path) -> FlowPlan {
    let (mut channels, mut sinks) = (Vec::new(), Vec::new());
    for (name, channel_draft) in channel_drafts {
        let requires = |feeder: &RunnableSource| {
            feeder.channels.iter().position(|it| *it == name).is_some_and(|place| feeder.parts.selector.requires(place))
        };
        let is_optional = !feeders.iter().any(requires);
        channels.push(plan_channel(name, channel_draft, is_optional, &mut sinks));
    }
    let chosen_interval = feeders.iter().filter_map(|feeder| feeder.parts.checkpoint_interval).min();
    let source = |RunnableSource { name, parts, channels: own, is_relay }| {
        let SourceParts { plan, chain, selector, dead_letter_folder, .. } = parts;
        let channels = own.iter().filter_map(|name| channels.iter().position(|it| it.name == *name)).collect();
        PlannedSource {
            name,
            ledger_name: String::new(),
            plan,
            chain,
            selector,
            channels,
            is_relay,
            dead_letter_folder,
        }
    };
    let mut sources: Vec<_> = feeders.into_iter().map(source).collect();
    super::ledger_names::assign(&mut sources);
    let is_local = sinks.iter().flat_map(|sink| &sink.root).all(Location::is_local);
    FlowPlan {
        name: name(&sources, &channels, &sinks),
        sources,
        channels,
        sinks,
        chosen_interval,
        checkpoint_interval: chosen_interval.unwrap_or(Duration::from_secs(if is_local { 1 } else { 10 })),
        state_folder: state.to_owned(),
        agents_tables: Vec::new(),
        reads_only_logs: false,
        is_backfill: false,
    }
}

/// Adds the channel's sinks to `sinks`, which are those of the whole flow.
fn plan_channel(
    name: String,
    channel_draft: ChannelDraft,
    is_optional: bool,
    sinks: &mut Vec<PlannedSink>,
) -> PlannedChannel {
    let ChannelDraft { role, capacity, sinks: own, later_sinks } = channel_draft;
    let is_relay = !later_sinks.is_empty();
    let ends = if is_relay { later_sinks } else { own.iter().map(|sink| sink.plan.clone()).collect() };
    let (mut failover_groups, mut failovers) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
    for SinkParts { plan, membership } in own {
        match membership.as_ref().and_then(|it| Some((it.group.clone(), it.priority?))) {
            Some((group, priority)) => failovers.entry(group).or_default().push((Reverse(priority), sinks.len())),
            None => failover_groups.push(vec![sinks.len()]),
        }
        let (description, max_backoff) =
            (plan.describe(), membership.as_ref().map_or(DEFAULT_MAX_BACKOFF, |it| it.max_backoff));
        let root = description.files.map(|files| files.root);
        sinks.push(PlannedSink { name: description.name, plan, root, max_backoff, is_relay });
    }
    for mut ranked in failovers.into_values() {
        ranked.sort_unstable();
        failover_groups.push(ranked.into_iter().map(|(_, sink)| sink).collect());
    }
    PlannedChannel { name, role, is_optional, nominal_capacity: capacity, failover_groups, ends }
}

/// The flow's name. A durable channel is also a source or a sink of the flow, and is named only once.
fn name(sources: &[PlannedSource], channels: &[PlannedChannel], sinks: &[PlannedSink]) -> String {
    let emptied = channels.iter().filter(|channel| channel.role != Role::Entrance);
    let columns = [
        Vec::from_iter(sources.iter().filter(|_| channels[0].role != Role::Exit).map(|source| source.name.as_str())),
        Vec::from_iter(channels.iter().map(|channel| channel.name.as_str())),
        Vec::from_iter(emptied.flat_map(PlannedChannel::sinks).map(|sink| sinks[sink].name.as_str())),
    ];
    Vec::from_iter(columns.iter().filter(|names| !names.is_empty()).map(|names| names.join(","))).join(" -> ")
}

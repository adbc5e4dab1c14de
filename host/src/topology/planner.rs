//! The steps of planning, in order: read each component, run the lints, assign the channel logs, and wire the flows.

use std::path::Path;
use std::time::Duration;

use weir_core::config::{Agent, Invalid, Problems, Section, Words, nearest};
use weir_wasm::chain::{Chain, Loader};

use super::draft::{Draft, SinkParts, SourceParts};
use super::selector::Selector;
use super::{
    ChannelLogs, FlowPlan, completeness, dead_letter_folder, kafka_lints, lints, sink_groups, typed_tables, wiring,
};
use crate::connector::channel::{self, ChannelPlan};
use crate::connector::component::{self, Context};
use crate::connector::sink::{self};
use crate::connector::source::{self};

/// Returns the flows that can run, and their channel logs. A component is left out if it has an error among the
/// `problems`, or if it depends on a component that has one.
pub fn plan(
    agent: Agent,
    context: &Context,
    loader: &Loader,
    state: &Path,
    problems: &mut Problems,
) -> (Vec<FlowPlan>, ChannelLogs) {
    let Agent { sources, channels, sinks, mut sink_groups, .. } = agent;
    let names: Vec<String> = channels.iter().map(|keys| keys.name().to_owned()).collect();
    // Sinks come first, because their Kerberos login is also used to fetch modules.
    let mut sinks: Vec<_> = sinks.into_iter().map(|keys| read_sink(keys, &names, context)).collect();
    let mut sources: Vec<_> =
        sources.into_iter().map(|keys| read_source(keys, &names, &sinks, context, loader)).collect();
    let mut channels: Vec<_> = channels.into_iter().map(|keys| read_channel(keys, context)).collect();
    sink_groups.iter_mut().for_each(|keys| sink_groups::add_members(keys, &mut sinks));
    lints::refuse_shared_state(&mut sources);
    lints::refuse_shared_ports(&mut sources);
    kafka_lints::refuse_shared_topics(&mut sources, &mut channels, &sinks);
    kafka_lints::on_loops(&sources, &mut channels, &mut sinks);
    kafka_lints::on_bare_channels(&channels, &mut sinks);
    for source in &mut sources {
        lints::on_selector(source);
        sinks.iter_mut().for_each(|sink| lints::on_path(source, sink));
        sinks.iter_mut().for_each(|sink| lints::on_watched_folder(source, sink));
    }
    let mut logs = ChannelLogs::assign(&mut sources, &mut channels, &sinks, state);
    completeness::settle_tables(&sources, &channels, &mut sinks);
    typed_tables::settle_times(&sources, &mut sinks);
    typed_tables::lint(&mut sinks);
    let flows = wiring::connect(&mut sources, &mut channels, &mut sinks, state);
    flows.iter().for_each(|flow| kafka_lints::on_ledger(flow, &mut sources, &mut channels));
    flows.iter().for_each(|flow| dead_letter_folder::lint(flow, &mut sources));
    let sources = sources.into_iter().map(|draft| draft.keys);
    let others = channels.into_iter().map(|draft| draft.keys).chain(sinks.into_iter().map(|draft| draft.keys));
    sources.chain(others).chain(sink_groups).for_each(|keys| problems.append(keys.finish()));
    logs.keep_to(&flows, problems.errors() > 0);
    (flows, logs)
}

/// Reads the keys that every source has: its channels, its selector and its checkpoint interval.
pub(super) fn read_source_keys(
    keys: &mut Section,
    known: &[String],
) -> (Vec<String>, Option<Selector>, Option<Duration>) {
    let Words(listed) =
        keys.required("channels", "Its channels, among which the selector chooses.").unwrap_or_default();
    let channels = known_channels(keys, "channels", listed, known);
    let selector = Selector::read(keys, &channels);
    let checkpoint_interval = keys.optional(
        "checkpoint.interval",
        "`1s`, or `10s` if a sink is on HDFS",
        "The longest that a new event waits for a checkpoint, but for a backfill. A flow takes the shortest \
         of its sources'.",
    );
    (channels, selector, checkpoint_interval)
}

fn read_source(
    mut keys: Section,
    known: &[String],
    sinks: &[Draft<SinkParts>],
    context: &Context,
    loader: &Loader,
) -> Draft<SourceParts> {
    let (channels, selector, checkpoint_interval) = read_source_keys(&mut keys, known);
    let dead_letter_folder = dead_letter_folder::read_key(&mut keys, &context.hadoop);
    let plan = component::configure("source", source::TYPES, &mut keys, context);
    let chain = Chain::configure(&mut keys, loader, &lints::needed_headers(plan.as_deref(), &channels, sinks));
    let parts =
        |((plan, chain), selector)| SourceParts { plan, chain, selector, checkpoint_interval, dead_letter_folder };
    Draft { part: plan.zip(chain).zip(selector).filter(|_| !keys.is_broken()).map(parts), keys, channels }
}

fn read_channel(mut keys: Section, context: &Context) -> Draft<ChannelPlan> {
    Draft { part: component::configure("channel", channel::TYPES, &mut keys, context), keys, channels: Vec::new() }
}

pub(super) fn read_sink_channel(keys: &mut Section) -> Option<String> {
    keys.required("channel", "Its channel. The sinks of one channel share its events.")
}

fn read_sink(mut keys: Section, known: &[String], context: &Context) -> Draft<SinkParts> {
    let listed = read_sink_channel(&mut keys).into_iter().collect();
    let channels = known_channels(&mut keys, "channel", listed, known);
    let plan = component::configure("sink", sink::TYPES, &mut keys, context);
    Draft { keys, part: plan.map(|plan| SinkParts { plan: plan.into(), membership: None }), channels }
}

/// As in Flume, a source goes on with the channels that exist.
fn known_channels(keys: &mut Section, key: &str, listed: Vec<String>, names: &[String]) -> Vec<String> {
    let (known, unknown): (Vec<_>, Vec<_>) = listed.into_iter().partition(|name| names.contains(name));
    for name in unknown {
        let help = match nearest(&name, names.iter().map(String::as_str)) {
            Some(near) => format!("did you mean {near}? Otherwise add it to the agent's channels"),
            None => "name one of the agent's channels, or add it to them".to_owned(),
        };
        let what = Invalid::new(format!("the agent has no channel {name:?}"), help);
        if known.is_empty() { keys.error(key, what) } else { keys.warn(key, what) }
    }
    known
}

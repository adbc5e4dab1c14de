//! Components whose keys have been read, and that are not wired into flows yet.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use weir_core::config::{Agent, Invalid, Problems, Section, Words, nearest};
use weir_storage::store::Location;
use weir_wasm::chain::{Chain, Loader};

use super::group::{self, Membership};
use super::selector::Selector;
use super::{FlowPlan, Logs, advice, completeness, dead_letter_folder, kafka_advice, wiring};
use crate::connector::channel::{self, ChannelPlan};
use crate::connector::component::{self, Context};
use crate::connector::sink::{self, SinkPlan};
use crate::connector::source::{self, SourcePlan};

/// A component before it is wired. `part` is `None` if the component has an error.
pub(super) struct Draft<T> {
    pub keys: Section,
    pub part: Option<T>,
    /// The channels that the component names and that the agent has.
    pub channels: Vec<String>,
}

pub(super) struct SourceParts {
    pub plan: Box<dyn SourcePlan>,
    pub chain: Chain,
    pub selector: Selector,
    pub checkpoint_interval: Option<Duration>,
    pub dead_letter_folder: Option<Location>,
}

pub(super) struct SinkParts {
    pub plan: Arc<dyn SinkPlan>,
    pub membership: Option<Membership>,
}

/// Returns the flows that can run, and their channel logs. A component is left out if it has an error among the
/// `problems`, or if it depends on a component that has one.
pub fn plan(
    agent: Agent,
    context: &Context,
    loader: &Loader,
    state: &Path,
    problems: &mut Problems,
) -> (Vec<FlowPlan>, Logs) {
    let Agent { sources, channels, sinks, mut sink_groups, .. } = agent;
    let names: Vec<String> = channels.iter().map(|keys| keys.name().to_owned()).collect();
    // Sinks come first, because their Kerberos login is also used to fetch modules.
    let mut sinks: Vec<_> = sinks.into_iter().map(|keys| read_sink(keys, &names, context)).collect();
    let mut sources: Vec<_> =
        sources.into_iter().map(|keys| read_source(keys, &names, &sinks, context, loader)).collect();
    let mut channels: Vec<_> = channels.into_iter().map(|keys| read_channel(keys, context)).collect();
    sink_groups.iter_mut().for_each(|keys| group::enrol(keys, &mut sinks));
    advice::refuse_shared_state(&mut sources);
    advice::refuse_shared_ports(&mut sources);
    kafka_advice::refuse_shared_topics(&mut sources, &mut channels, &sinks);
    kafka_advice::on_loops(&sources, &mut channels, &mut sinks);
    kafka_advice::on_bare_channels(&channels, &mut sinks);
    for source in &mut sources {
        advice::on_selector(source);
        sinks.iter_mut().for_each(|sink| advice::on_path(source, sink));
        sinks.iter_mut().for_each(|sink| advice::on_watched_folder(source, sink));
    }
    let mut logs = Logs::assign(&mut sources, &mut channels, &sinks, state);
    completeness::settle_tables(&sources, &channels, &mut sinks);
    let flows = wiring::connect(&mut sources, &mut channels, &mut sinks, state);
    flows.iter().for_each(|flow| kafka_advice::on_ledger(flow, &mut sources, &mut channels));
    flows.iter().for_each(|flow| dead_letter_folder::advise(flow, &mut sources));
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
    let chain = Chain::configure(&mut keys, loader, &advice::needed_headers(plan.as_deref(), &channels, sinks));
    let parts =
        |((plan, chain), selector)| SourceParts { plan, chain, selector, checkpoint_interval, dead_letter_folder };
    Draft { part: plan.zip(chain).zip(selector).map(parts), keys, channels }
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

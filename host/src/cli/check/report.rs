//! The report that `weir check` gives on each flow, as JSON or as text.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use weir_storage::store::{Location, Stores};
use weir_wasm::chain;

use super::guarantees::{channel_plan, clocks, delivery};
use crate::connector::component::Context;
use crate::connector::{sink, source};
use crate::topology::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, ledger_in};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowReport {
    name: String,
    delivery: String,
    ledger: Location,
    dead_letters: Location,
    checkpoint_interval: String,
    sources: Vec<SourceReport>,
    channels: Vec<ChannelReport>,
    sinks: Vec<SinkReport>,
}

#[derive(Serialize)]
struct SourceReport {
    #[serde(flatten)]
    source: source::Description,
    interceptors: Vec<chain::Description>,
    /// `None` if each of the source's channels gets every event.
    selector: Option<String>,
    /// The result of `--connect`.
    connection: Option<Connection>,
}

#[derive(Serialize)]
struct ChannelReport {
    name: String,
    plan: String,
}

#[derive(Serialize)]
struct SinkReport {
    #[serde(flatten)]
    sink: sink::Description,
    /// Which clock and zone the path follows, and where bad times go.
    clocks: Vec<String>,
    /// When queries can see the sink's events, if the sink writes a table.
    visibility: Option<String>,
    /// The result of `--connect`.
    connection: Option<Connection>,
}

#[derive(Serialize)]
struct Connection {
    ok: bool,
    message: String,
}

impl FlowReport {
    pub fn failed_connections(&self) -> usize {
        let of_sources = self.sources.iter().flat_map(|source| &source.connection);
        of_sources.chain(self.sinks.iter().flat_map(|sink| &sink.connection)).filter(|it| !it.ok).count()
    }
}

/// Describes one flow. `all` holds all the agent's flows, since a source in another flow may feed this flow's sinks.
pub fn report(flow: &FlowPlan, all: &[FlowPlan], context: &Context, connects: bool) -> FlowReport {
    let connect_with = connects.then_some(context);
    let stores = connect_with.map(|context| flow.stores(context));
    let report_sink = |planned: &PlannedSink| {
        let sink = planned.plan.describe();
        let sources = all.iter().flat_map(|flow| flow.sources.iter().map(move |source| (flow, source)));
        let feeders = sources.filter(|(flow, source)| {
            !source.is_relay && flow.sinks_of(source).any(|other| other.describe().name == sink.name)
        });
        let mut clocks: Vec<_> = feeders.flat_map(|(_, it)| sink.files.iter().flat_map(|to| clocks(it, to))).collect();
        clocks.dedup();
        clocks.extend(planned.plan.partitioning().and_then(|table| table.completeness).map(|rules| {
            let after = humantime::format_duration(rules.after);
            format!("_SUCCESS follows {after} after a partition's end, once all that had arrived is published")
        }));
        let connection = stores.as_ref().map(|stores| connect(stores, planned).into());
        SinkReport { sink, clocks, visibility: planned.plan.visibility(), connection }
    };
    let report_source = |it: &PlannedSource| SourceReport {
        source: it.plan.describe(),
        interceptors: it.chain.describe(),
        selector: it.selector.describe(&Vec::from_iter(it.channels.iter().map(|&at| flow.channels[at].name.as_str()))),
        connection: connect_with.map(|_| it.plan.connect().into()),
    };
    let report_channel = |it: &PlannedChannel| ChannelReport { name: it.name.clone(), plan: channel_plan(flow, it) };
    FlowReport {
        name: flow.name.clone(),
        delivery: delivery(flow),
        ledger: ledger_in(&flow.home_pattern()),
        dead_letters: flow.letter_folder_pattern(&context.hadoop),
        checkpoint_interval: humantime::format_duration(flow.checkpoint_interval).to_string(),
        sources: flow.sources.iter().map(report_source).collect(),
        channels: flow.channels.iter().map(report_channel).collect(),
        sinks: flow.sinks.iter().map(report_sink).collect(),
    }
}

fn connect(stores: &Stores, sink: &PlannedSink) -> Result<String> {
    sink.plan.probe()?;
    let Some(root) = &sink.root else { return Ok("it is ready".to_owned()) };
    stores.of(root).check_writable(root)?;
    let mut findings =
        vec![format!("{root} {}", if stores.of(root).exists(root)? { "exists" } else { "will be made" })];
    if let Some((table, hive)) = sink.plan.table().and_then(|table| Some((table, table.hive.as_ref()?))) {
        findings.push(hive.report(table)?);
    }
    Ok(findings.join(", and "))
}

impl From<Result<String>> for Connection {
    fn from(outcome: Result<String>) -> Self {
        Self { ok: outcome.is_ok(), message: outcome.unwrap_or_else(|error| format!("{error:#}")) }
    }
}

pub fn write_flow(flow: &FlowReport, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\nflow {}", flow.name)?;
    let mut row = |label: &str, text: &str| writeln!(out, "  {label:<13} {text}");
    row("delivery", &format!("{}, with a checkpoint every {}", flow.delivery, flow.checkpoint_interval))?;
    row("ledger", &flow.ledger.to_string())?;
    row("dead letters", &flow.dead_letters.to_string())?;
    for SourceReport { source, interceptors, selector, connection } in &flow.sources {
        row(&format!("source {}", source.name), &format!("{} {}", source.r#type, source.reads.join(" ")))?;
        connection.iter().try_for_each(|connection| row("", &connection.message))?;
        for guest in interceptors {
            // Guests that share a module get their type as a setting, but the line already shows the type.
            let settings = guest.settings.iter().filter(|(key, _)| *key != "type");
            let settings: String = settings.map(|(key, value)| format!(" {key}={value}")).collect();
            row("", &format!("{}: {}{settings}", guest.name, guest.module))?;
        }
        selector.iter().try_for_each(|selector| row("", selector))?;
    }
    flow.channels.iter().try_for_each(|channel| row(&format!("channel {}", channel.name), &channel.plan))?;
    for SinkReport { sink, clocks, visibility, connection } in &flow.sinks {
        row(&format!("sink {}", sink.name), &sink.writes)?;
        if sink.files.as_ref().is_some_and(|files| files.is_local_by_default) {
            row("", "a local folder, since no core-site.xml gives fs.defaultFS (see -c)")?;
        }
        clocks
            .iter()
            .chain(visibility)
            .chain(connection.iter().map(|it| &it.message))
            .try_for_each(|line| row("", line))?;
    }
    Ok(())
}

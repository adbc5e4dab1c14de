//! `weir try`, which shows what a source's interceptors and sinks would do with sample events.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;
use weir_core::event::{Batch, JsonEvent};
use weir_core::sequencer::SequenceNumber;
use weir_core::text::escape;
use weir_parquet::fill::Filler;
use weir_parquet::row::to_json_columns;
use weir_wasm::chain::ChainRun;

use super::load::Configuration;
use super::plain;
use super::sample_choice::SampleChoice;
use crate::connector::source::Reading;
use crate::topology::{FlowPlan, PlannedSource};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configuration: Configuration,
    #[command(flatten)]
    input: SampleChoice,
    /// Print whole bodies, not only their first 100 characters
    #[arg(long)]
    full: bool,
    /// Print a line of JSON for each input
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Fate {
    outcome: &'static str,
    events: Vec<Routed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Routed {
    #[serde(flatten)]
    event: JsonEvent,
    /// For each sink that the event can reach, the start of its file's path, or the sink's other destination.
    paths: Vec<String>,
    /// The columns of the event's row in the first Parquet table that it reaches.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    row: Vec<(String, Value)>,
}

fn as_object<S: Serializer>(row: &[(String, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(row.iter().map(|(name, value)| (name, value)))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let planned = arguments.configuration.plan_or_fail()?;
    planned.log_problems();
    let (flow, source) = arguments.input.source(&planned)?;
    let inputs = arguments.input.read(source)?;
    let (guests, mut out, mut sequence_numbers) =
        (source.chain.start(), io::stdout().lock(), (0..).map(SequenceNumber));
    for (input, number) in inputs.zip(1..) {
        let Reading::Events(batch, refused) = input? else { continue };
        let fate = match refused.first() {
            Some(letter) => rejected(Vec::new(), &letter.refused_by, &letter.reason),
            None => fate(flow, source, &guests, sequence_numbers.next().unwrap_or_default(), batch)?,
        };
        if arguments.json {
            writeln!(out, "{}", serde_json::to_string(&fate)?)?;
        } else {
            write_fate(number, &fate, arguments.full, &mut out)?;
        }
    }
    Ok(())
}

fn rejected(events: Vec<Routed>, refused_by: &str, reason: &str) -> Fate {
    Fate { outcome: "rejected", events, reason: Some(format!("{refused_by}: {reason}")) }
}

/// Passes a batch of one event through the interceptors, and finds where the results would go.
fn fate(
    flow: &FlowPlan,
    source: &PlannedSource,
    guests: &ChainRun,
    sequence_number: SequenceNumber,
    batch: Batch,
) -> Result<Fate> {
    let passed = guests.pass_chosen(&|_, _| true, sequence_number, batch)?;
    let mut refusal = passed.dead_letters.into_iter().next().map(|letter| (letter.refused_by, letter.reason));
    let (mut events, mut is_routed) = (Vec::new(), false);
    for batch in &passed.batches {
        let first = events.len();
        events.extend((0..batch.len()).map(|index| Routed {
            event: batch.event(index).into(),
            paths: Vec::new(),
            row: Vec::new(),
        }));
        for (event, (paths, refused)) in events[first..].iter_mut().zip(flow.destinations(source, batch)) {
            is_routed |= !paths.is_empty();
            (event.paths, refusal) = (paths, refusal.or(refused));
        }
        add_rows(flow, source, batch, &mut events[first..])?;
    }
    Ok(match refusal {
        Some((refused_by, reason)) => rejected(events, &refused_by, &reason),
        None if is_routed => Fate { outcome: "kept", events, reason: None },
        None => {
            let reason = (!events.is_empty()).then(|| format!("{}: its selector has no channel for it", source.name));
            Fate { outcome: "dropped", events, reason }
        }
    })
}

fn add_rows(flow: &FlowPlan, source: &PlannedSource, batch: &Batch, events: &mut [Routed]) -> Result<()> {
    for (table, typed) in flow.sinks_of(source).filter_map(|sink| sink.table().zip(sink.typed())) {
        let (schema, root, mut rows) = (typed.columns()?, table.root.to_string(), Vec::new());
        let show = |row: &[u8]| to_json_columns(row, &schema);
        Filler::new(&schema, &typed.mapping()).fill(batch, |row| rows.push(row.map_or(Ok(Vec::new()), show)));
        for (event, row) in events.iter_mut().zip(rows) {
            if event.row.is_empty() && event.paths.iter().any(|path| path.starts_with(&root)) {
                event.row = row?;
            }
        }
    }
    Ok(())
}

fn write_fate(number: usize, fate: &Fate, is_full: bool, out: &mut dyn Write) -> io::Result<()> {
    let shown = if is_full { usize::MAX } else { 100 };
    writeln!(out, "{number}: {}", fate.outcome)?;
    fate.reason
        .iter()
        .flat_map(|reason| reason.lines())
        .try_for_each(|line| writeln!(out, "  reason   {}", plain(line)))?;
    for Routed { event, paths, row } in &fate.events {
        let start: String = event.body.chars().take(shown).collect();
        match event.body.len() - start.len() {
            0 => writeln!(out, "  body     {}", plain(&start))?,
            more => writeln!(out, "  body     {}… (cut: {more} more bytes, which --full shows)", plain(&start))?,
        }
        event
            .headers
            .iter()
            .try_for_each(|(name, value)| writeln!(out, "  header   {} = {}", plain(name), plain(value)))?;
        for (name, value) in row {
            writeln!(out, "  column   {} = {}", plain(name), escape::json(value)?)?;
        }
        paths.iter().try_for_each(|path| {
            let is_file = path.starts_with('/') || path.starts_with("hdfs:") || path.starts_with("viewfs:");
            writeln!(out, "  goes to  {}{}", plain(path), if is_file { ".*" } else { "" })
        })?;
    }
    Ok(())
}

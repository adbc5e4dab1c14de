//! `weir schema`, which infers the columns of a Parquet table from sample events.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use weir_core::sequencer::SequenceNumber;
use weir_parquet::fill::{Mapping, TimeFormat, TimeRules};
use weir_parquet::infer::Inference;
use weir_parquet::schema::{Schema, folded};
use weir_storage::table::{Table, TableSink};

use super::count;
use super::sample_choice::SampleChoice;
use super::table_choice::TableChoice;
use crate::connector::source::Reading;
use crate::topology::{PlannedSource, time_rules};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableChoice,
    #[command(flatten)]
    input: SampleChoice,
    /// Print the CREATE TABLE statement for a table of this name
    #[arg(long, value_name = "TABLE")]
    sql: Option<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "sql")]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut loaded = arguments.table.configuration.load()?;
    loaded.context.infers_schema = true;
    let planned = loaded.plan(None)?.or_fail()?;
    let (flow, source) = arguments.input.source(&planned)?;
    let sinks = Vec::from_iter(flow.sinks_of(source).filter_map(|sink| sink.table().cloned()));
    let wanted = arguments.table.sink.as_deref();
    let is_chosen = |sink: &&Arc<TableSink>| wanted.is_none_or(|name| sink.name == name);
    let sink = sinks.iter().filter(is_chosen).min_by_key(|sink| sink.typed.is_none()).cloned();
    let mapping = sink.as_ref().and_then(|sink| Some(sink.typed.as_ref()?.mapping())).unwrap_or_else(|| {
        let times =
            time_rules(&source.chain).unwrap_or(TimeRules { zone: planned.context.zone, format: TimeFormat::Auto });
        Mapping::usual(times)
    });

    let mut taken = sink.as_ref().map(|sink| sink.partition_columns()).unwrap_or_default();
    taken.extend(mapping.extra.as_deref());
    let schema = infer(source, arguments.input.read(source)?, &mapping.times, &taken)?;
    let text = match &arguments.sql {
        Some(name) => {
            let table = Table::find(sinks, &planned.context.hadoop, wanted)?;
            table
                .create_statement(name, &mapping.complete(&schema).map_err(|what| anyhow::anyhow!("{}", what.cause))?)?
        }
        None if arguments.json => {
            let columns =
                schema.columns.iter().map(|it| serde_json::json!({"name": it.name, "type": it.r#type.to_string()}));
            serde_json::json!({"columns": Vec::from_iter(columns)}).to_string()
        }
        None => schema.to_string(),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Infers the columns of the events that leave the source's interceptors. A field whose name is `taken`, as by a
/// partition's column, gets no column.
fn infer(
    source: &PlannedSource,
    inputs: impl Iterator<Item = Result<Reading>>,
    times: &TimeRules,
    taken: &[&str],
) -> Result<Schema> {
    let (guests, mut inference, mut numbers) = (source.chain.start(), Inference::new(times), (0..).map(SequenceNumber));
    let (mut events, mut skipped, mut first_cause) = (0, 0, None);
    for input in inputs {
        let Reading::Events(batch, _) = input? else { continue };
        let passed = guests.pass_chosen(&|_, _| true, numbers.next().unwrap_or_default(), batch)?;
        for body in passed.batches.iter().flat_map(|batch| batch.bodies().iter()) {
            events += 1;
            if let Err(cause) = inference.add(body) {
                skipped += 1;
                first_cause.get_or_insert(cause);
            }
        }
    }
    let mut schema = inference.schema();
    if let Some(schema) = &mut schema {
        for column in
            schema.columns.extract_if(.., |column| taken.iter().any(|name| folded(name) == folded(&column.name)))
        {
            tracing::info!("the field {} gets no column, since the table has another column of that name", column.name);
        }
    }
    let schema = schema.filter(|schema| !schema.columns.is_empty()).with_context(|| {
        format!(
            "no field is found in the {} that left the interceptors\n  \
             help: give lines that end with a JSON object. The interceptor `parse` makes JSON of other text",
            count(events, "event")
        )
    })?;
    first_cause.inspect(|cause| {
        tracing::warn!("{skipped} of {} would not fit. In the first, {cause}", count(events, "event"))
    });
    Ok(schema)
}

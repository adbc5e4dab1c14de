//! `weir check`, which reports a configuration's problems and describes its flows.

mod guarantees;
mod report;

use std::io::{self, Write};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use weir_core::config;
use weir_core::fault::Fatal;

use self::report::{FlowReport, report, write_flow};
use super::count;
use super::load::Configuration;
use crate::topology::FlowPlan;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configuration: Configuration,
    /// Also try the servers. Still writes nothing
    #[arg(long)]
    connect: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let loaded = arguments.configuration.load_as(!arguments.connect)?;
    let planned = loaded.plan(None)?;
    let flows: Vec<_> =
        planned.flows.iter().map(|flow| report(flow, &planned.flows, &planned.context, arguments.connect)).collect();
    let verdict = planned.require_valid(false).and_then(|()| check_local_schemas(&planned.flows)).and_then(|()| {
        match flows.iter().map(FlowReport::failed_connections).sum::<usize>() {
            0 => Ok(()),
            failed => bail!("{} failed", count(failed as u64, "connection")),
        }
    });
    let mut out = io::stdout().lock();
    let printed = if arguments.json {
        let (ok, problems) = (verdict.is_ok(), planned.problems.sorted());
        let mut flows = json!(flows);
        hide_in(&mut flows);
        writeln!(out, "{}", json!({ "ok": ok, "agent": planned.agent, "problems": problems, "flows": flows }))
    } else {
        let mut text = Vec::new();
        flows.iter().try_for_each(|flow| write_flow(flow, &mut text))?;
        let text = config::hidden(String::from_utf8(text)?);
        planned.write_problems(&mut out).and_then(|()| write!(out, "{text}"))
    };
    verdict.and(Ok(printed?))
}

/// Compares declared schemas with the tables in local folders. A table on HDFS, or a metastore, needs `--connect`.
fn check_local_schemas(flows: &[FlowPlan]) -> Result<()> {
    let tables = flows.iter().flat_map(|flow| &flow.sinks).filter_map(|sink| sink.plan.table());
    let typed = tables.filter(|table| table.root.is_local()).filter_map(|table| table.typed.as_ref());
    let mut errors = typed.filter(|typed| typed.is_declared()).filter_map(|typed| typed.schema().err());
    errors.find(anyhow::Error::is::<Fatal>).map_or(Ok(()), Err)
}

fn hide_in(json: &mut Value) {
    match json {
        Value::String(text) => *text = config::hidden(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(hide_in),
        Value::Object(fields) => fields.values_mut().for_each(hide_in),
        _ => {}
    }
}

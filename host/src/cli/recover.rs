//! `weir recover`, which lists or applies the repairs that an agent needs.

use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use serde_json::json;
use weir_core::text::escape::plain;

use super::load::Configuration;
use super::logs_repair;
use super::run::Claim;
use crate::flow::{Recovery, Repair};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configuration: Configuration,
    /// Do what is listed. Without this nothing changes
    #[arg(long)]
    apply: bool,
    /// Also publish the files that this host's agents have left open. For a host that is gone
    #[arg(long, value_name = "HOST")]
    host: Vec<String>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // The state folder's lock keeps the agent from running during the recovery.
    let (mut planned, state) = Claim::on(&arguments.configuration)?.plan()?;
    let (logs, state) = (std::mem::take(&mut planned.logs), state.map(Rc::new));
    let of_logs = state.clone().map(|state| logs_repair::repairs(logs, &arguments.configuration, state));
    let mut repairs = of_logs.transpose()?.unwrap_or_default();
    // Errors are tolerated if a log needs repair: a stranded log can be their very cause, and its repair does not need
    // this configuration.
    let planned = if repairs.is_empty() { planned.or_fail()? } else { planned };
    let apply = |repairs: &[Repair]| repairs.iter().filter(|_| arguments.apply).try_for_each(Repair::apply);
    // The logs are repaired first, since delivering a log also publishes the files in its ledgers.
    apply(&repairs)?;
    let mut of_flows = Vec::new();
    for flow in &planned.flows {
        of_flows.extend(Recovery::new(flow, &flow.stores(&planned.context)).repairs(&planned.flows, &arguments.host)?);
    }
    // Flows that share a table find the same files there, so remove the duplicates.
    of_flows.sort_by(|one, other| one.fault.cmp(&other.fault));
    of_flows.dedup_by(|one, other| one.fault == other.fault);
    apply(&of_flows)?;
    // The files that have just been published may be the first of their partitions.
    for flow in planned.flows.iter().filter(|_| arguments.apply && !of_flows.is_empty()) {
        for sink in flow.sinks.iter().filter_map(|sink| sink.plan.table()) {
            if let Err(error) = sink.register(&flow.stores(&planned.context), &[], true) {
                tracing::warn!("{}: {error:#}. An agent adds the partitions when it starts", sink.name);
            }
        }
    }
    repairs.extend(of_flows);
    let mut out = io::stdout().lock();
    if arguments.json {
        let repairs = Vec::from_iter(repairs.iter().map(|it| json!({"fault": it.fault, "remedy": it.remedy})));
        return Ok(writeln!(out, "{}", json!({"applied": arguments.apply, "repairs": repairs}))?);
    }
    for Repair { fault, remedy, .. } in &repairs {
        writeln!(out, "{}\n  {}: {remedy}", plain(fault), if arguments.apply { "done" } else { "to do" })?;
    }
    match repairs.len() {
        0 => writeln!(out, "There is nothing to recover.")?,
        _ if arguments.apply => {}
        _ => writeln!(out, "Nothing has changed. To do this, run it again with --apply.")?,
    }
    Ok(())
}

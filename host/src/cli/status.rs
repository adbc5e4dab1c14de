//! `weir status`, which shows a running agent's flows, faults and guests.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanCount;
use weir_wasm::chain::GuestStatus;

use super::count;
use super::target::Target;
use crate::agent::control::{FaultStatus, FlowStatus, Request, Status};
use crate::flow::EventCounts;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let status: Status = arguments.target.connect()?.ask(&Request::Status)?;
    let mut out = io::stdout().lock();
    if arguments.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&status)?)?);
    }
    let (identity, uptime) = (&status.identity, span(status.uptime_seconds));
    writeln!(out, "{}: up for {uptime}, process {}, {}", identity.agent, identity.pid, identity.files.join(" "))?;
    if let Some(FaultStatus { message, seconds }) = &status.refused_reload {
        writeln!(out, "  reload    refused {} ago: {}", span(*seconds), indented(message))?;
    }
    Ok(status.flows.iter().try_for_each(|flow| write_flow(flow, &mut out))?)
}

fn write_flow(flow: &FlowStatus, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}: {}", flow.name, if flow.faults.is_empty() { "running" } else { "FAILING" })?;
    flow.faults.iter().try_for_each(|fault| write_fault(fault, out))?;
    let EventCounts { read, written, dropped, rejected, files, .. } = flow.tally;
    let [read, written, dropped, rejected] = [read, written, dropped, rejected].map(HumanCount);
    let files = count(files, "file");
    writeln!(
        out,
        "  events    {read} read, {written} written, {dropped} dropped, {rejected} rejected; {files} closed"
    )?;
    let backlog = flow.backlog.map_or("unknown: a source is busy".to_owned(), |it| HumanCount(it).to_string());
    writeln!(out, "  backlog   {backlog}")?;
    flow.unfinished_lines.iter().try_for_each(|line| writeln!(out, "  waiting   {}", indented(line)))?;
    flow.held
        .iter()
        .try_for_each(|(folder, why)| writeln!(out, "  held      {}: {}", indented(folder), indented(why)))?;
    for (sink, fields) in &flow.extra_fields {
        let fields = fields.iter().map(|(path, count)| format!("{} ({})", super::plain(path), HumanCount(*count)));
        writeln!(out, "  extra     {sink} has no column for {}", Vec::from_iter(fields).join(", "))?;
    }
    flow.guests.iter().try_for_each(|guest| write_guest(guest, out))?;
    flow.on_trial.iter().try_for_each(|change| writeln!(out, "  on trial  {}", indented(change)))?;
    flow.counters.iter().try_for_each(|(name, count)| writeln!(out, "  counter   {name}: {}", HumanCount(*count)))
}

fn write_guest(guest: &GuestStatus, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  guest     {}: {} ({:.12})", guest.name, indented(&guest.module), guest.digest)?;
    let swap = guest.history.last().map(|last| {
        let probation = if guest.on_probation { ", and on probation" } else { "" };
        format!("swapped in at {} by {}{probation}; {} in all", last.at, last.by, count(guest.swaps, "swap"))
    });
    let notes = [
        swap,
        guest.overridden.then(|| format!("it runs in place of what is configured: {}", guest.configured)),
        guest.earlier.as_ref().map(|digest| match guest.earlier_differs_in_settings_only {
            true => format!("weir rollback {} keeps the module, and changes only its settings", guest.name),
            false => format!("weir rollback {} goes back to {digest:.12}", guest.name),
        }),
        guest
            .refused
            .as_ref()
            .map(|it| format!("refused {} ({:.12}) at {}: {}", it.module, it.digest, it.at, it.reason)),
        guest.fault.clone(),
    ];
    notes.iter().flatten().try_for_each(|note| writeln!(out, "            {}", indented(note)))
}

fn write_fault(fault: &FaultStatus, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  fault     for {}: {}", span(fault.seconds), indented(&fault.message))
}

/// Indents a message and escapes its control characters, since the message may quote any file name.
fn indented(message: &str) -> String {
    message.split("\n  ").map(|line| super::plain(line.trim())).collect::<Vec<_>>().join("\n            ")
}

fn span(seconds: u64) -> humantime::Duration {
    Duration::from_secs(if seconds < 3600 { seconds } else { seconds - seconds % 60 }).into()
}

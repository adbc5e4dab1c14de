//! `weir expire`, which deletes a table's old partitions.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use indicatif::HumanCount;
use weir_storage::manifest::now;

use super::{Outcome, Wait, print, rewriter, shown, shown_time};
use crate::cli::table_choice::TableChoice;
use crate::cli::{count, table};
use crate::repair::{Expiry, ExpiryReport, Letters, Rewriter};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableChoice,
    /// The partitions that ended longer ago than this, such as 90d [default: hdfs.retention]
    #[arg(long, value_name = "DURATION", value_parser = age)]
    older_than: Option<Duration>,
    /// Delete them, for good. Without this, it only lists them
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    wait: Wait,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "write a number and its unit, such as 90d, 6months or 2y")
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (planned, table) = arguments.table.open_with_agent()?;
    let sink = table.only_sink()?;
    let partitioning = sink.partitioning.as_ref().filter(|it| it.has_periods()).with_context(|| {
        format!(
            "the partitions of {} have no dates\n  help: only an hdfs sink with a date in its path can expire, as with dt=%{{eventDate}}",
            table.root
        )
    })?;
    let age = arguments.older_than.or(partitioning.retention);
    let age = age.context("nothing says how old they must be\n  help: pass --older-than, or set hdfs.retention")?;
    let horizon = now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
    let rewriter = Rewriter { deletes_originals: true, wait: arguments.wait.wait, ..rewriter(&table, sink) };
    let letters = &|| Letters::of(&planned.flows, &table);
    let report = Expiry { rewriter: &rewriter, letters, horizon, applies: arguments.apply }.run();
    rewriter.progress.finish_and_clear();
    let (report, applied) = (report?, arguments.apply);
    print(arguments.json, &Outcome { applied, report: &report }, |out| write(&report, horizon, applied, out))
}

fn write(report: &ExpiryReport, horizon: i64, is_applied: bool, out: &mut dyn Write) -> io::Result<()> {
    let ExpiryReport { partitions, originals, letters } = report;
    if partitions.is_empty() && originals + letters == 0 {
        return writeln!(out, "No partition ended before {} UTC.", shown_time(horizon));
    }
    let rows = partitions.iter().map(|it| {
        let [events, files] = [it.summary.events, it.summary.files].map(|number| HumanCount(number).to_string());
        vec![shown(&it.partition), events, files, ByteSize(it.summary.bytes).to_string()]
    });
    writeln!(out, "These ended before {} UTC:", shown_time(horizon))?;
    table::write(&["PARTITION", "EVENTS", "FILES", "SIZE"], rows.collect(), out)?;
    let events = count(partitions.iter().map(|it| it.summary.events).sum(), "event");
    let (originals, letters) = (count(*originals, "original"), count(*letters, "dead letter"));
    let all = format!("{} with {events}, {originals} and {letters}", count(partitions.len() as u64, "partition"));
    match is_applied {
        true => writeln!(out, "\nDeleted {all}. Agents now drop the events that come for those partitions."),
        false => writeln!(out, "\nThis would delete {all}. To do it, add --apply."),
    }
}

//! `weir redo`, which reads again what some versions of a chain have read, and replaces what they wrote.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanCount;
use weir_storage::table::Table;

use super::{Common, Outcome, Wait, notify_after, print, shown, write_examples, write_left_alone};
use crate::cli::{count, plain, table};
use crate::repair::{Redo, RedoReport, Rewriter};

#[derive(clap::Args)]
pub struct Arguments {
    /// The numbers that `weir versions` shows
    #[arg(value_name = "VERSION", required = true, value_delimiter = ',')]
    versions: Vec<usize>,
    #[command(flatten)]
    common: Common,
    /// If the source no longer has all of it, redo the rest
    #[arg(long)]
    partial: bool,
    /// Go on although the chain no longer has a mask that those events have passed
    #[arg(long)]
    unmask: bool,
    /// Replace the rows. Without this, it only shows the difference
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    wait: Wait,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { versions, common, partial, unmask, apply, wait } = arguments;
    let (planned, table) = common.table.open_with_agent()?;
    // All the sinks of a root share its manifest, whatever folders they make.
    let table = Table { sinks: planned.table_sinks().filter(|sink| sink.root == table.root).collect(), ..table };
    let rewriter = Rewriter { wait: wait.wait, ..common.rewriter(&table, &table.sinks[0]) };
    let interceptor = &|name: &str| planned.interceptor(name);
    let redo = Redo {
        rewriter: &rewriter,
        flows: &planned.flows,
        interceptor,
        versions,
        is_partial: *partial,
        unmasks: *unmask,
        applies: *apply,
    };
    let mut report = RedoReport::default();
    let ended = redo.run(&mut report);
    rewriter.progress.finish_and_clear();
    if ended.is_err() && report.left_out == 0 {
        return notify_after(ended, &table, *apply);
    }
    let printed = print(common.json, &Outcome { applied: *apply && ended.is_ok(), report: &report }, |out| {
        write_missing(&report, out)?;
        if ended.is_ok() { write(&report, arguments, out) } else { Ok(()) }
    });
    notify_after(ended.and(printed), &table, *apply)
}

fn write_missing(report: &RedoReport, out: &mut dyn Write) -> io::Result<()> {
    report.missing.iter().try_for_each(|missing| writeln!(out, "missing: {}", plain(&missing.to_string())))?;
    write_left_alone(&report.left_alone, out)?;
    match report.left_out {
        0 => Ok(()),
        events => writeln!(
            out,
            "With those that were read together with them, {} cannot be redone.\n",
            count(events, "event")
        ),
    }
}

fn write(report: &RedoReport, arguments: &Arguments, out: &mut dyn Write) -> io::Result<()> {
    if report.read == 0 && report.old_files == 0 {
        return writeln!(out, "There is nothing {} to redo.", if report.left_out > 0 { "else" } else { "left" });
    }
    if let Some(difference) = &report.difference {
        write_examples(&difference.examples, out)?;
        let cells = |partition, numbers: [u64; 2]| {
            [shown(partition)].into_iter().chain(numbers.map(|it| HumanCount(it).to_string())).collect()
        };
        let rows = difference.partitions.iter().map(|it| cells(&it.partition, [it.before, it.after]));
        table::write(&["PARTITION", "ROWS NOW", "AFTER"], rows.collect(), out)?;
        let [same, moved, added, removed] =
            [difference.same, difference.moved, difference.added, difference.removed].map(HumanCount);
        writeln!(
            out,
            "\nRows: {same} same, {moved} moved, {added} added, {removed} removed. A changed row counts as both."
        )?;
    }
    let [written, dropped, rejected, expired] =
        [report.written, report.dropped, report.rejected, report.expired].map(HumanCount);
    let expired = if expired.0 > 0 { format!(", {expired} for expired partitions") } else { String::new() };
    writeln!(
        out,
        "{} read again: {written} written, {dropped} dropped, {rejected} rejected{expired}.",
        count(report.read, "event")
    )?;
    let old = format!("{} and {}", count(report.old_rows, "row"), count(report.old_letters, "dead letter"));
    for sink in &report.other_tables {
        writeln!(
            out,
            "The same events feed the table of {0}, which needs a redo of its own, with --sink {0}.",
            plain(sink)
        )?;
    }
    match arguments.apply {
        true => writeln!(out, "They have replaced {old}. {}", arguments.common.fate_of_originals()),
        false => writeln!(out, "They would replace {old}. To do it, add --apply."),
    }
}

//! `weir repartition`, which moves a table's events to the partitions where they now belong.

use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::HumanCount;

use super::{Common, Outcome, Partitions, notify_after, shown};
use crate::cli::{count, table};
use crate::repair::{Changes, Pass, PassReport, Placer};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    partitions: Partitions,
    /// The interceptors that say where events belong, with commas between: r1.i1, or i1 where that is unique
    #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
    through: Vec<String>,
    /// Move them. Without this, it only shows what would move
    #[arg(long)]
    apply: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let common = &arguments.common;
    let (planned, table) = common.table.open_with_agent()?;
    let (chain, sink) = (planned.chain_of(&arguments.through, &table)?, table.only_sink()?);
    let folders = sink.folders.as_ref().with_context(|| {
        format!(
            "the sink puts all events in {}\n  help: give hdfs.path an escape, such as dt=%{{eventDate}}",
            table.root
        )
    })?;
    let (rewriter, mut report) = (arguments.partitions.rewriter(common, &table, sink), PassReport::default());
    let (files, contents) = rewriter.files(&arguments.partitions.selection(&table), arguments.apply)?;
    let pass =
        Pass { rewriter: &rewriter, transform: &Placer::new(&rewriter, &chain, folders), applies: arguments.apply };
    let ended = pass.run(&files, &contents, Changes::default(), &mut report);
    rewriter.progress.finish_and_clear();
    let ended = ended.and_then(|_| {
        report.left_alone.sort();
        let outcome = Outcome { applied: arguments.apply, report: &report };
        common.show(&outcome, &report.left_alone, |out| write(&report, arguments, out))
    });
    notify_after(ended, &table, arguments.apply)
}

fn write(
    PassReport { effects: report, old_files, new_files, .. }: &PassReport,
    arguments: &Arguments,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (moved, events) = (HumanCount(report.moved), count(report.events, "event"));
    let (old, new) = (count(*old_files, "file"), HumanCount(*new_files));
    if report.moves.is_empty() {
        writeln!(out, "Nothing moves, of {events}.")?;
    } else {
        let rows = report
            .moves
            .iter()
            .map(|((from, to), events)| vec![shown(from), shown(to), HumanCount(*events).to_string()]);
        table::write(&["FROM", "TO", "EVENTS"], rows.collect(), out)?;
        let fate = arguments.common.fate_of_originals();
        match arguments.apply {
            true => writeln!(out, "\nMoved {moved} of {events}, replacing {old} with {new}. {fate}")?,
            false => writeln!(out, "\n{moved} of {events} would move, out of {old}. To move them, add --apply.")?,
        }
    }
    if report.unplaced > 0 {
        writeln!(
            out,
            "The path needs a header or a time that is missing from {}, or leads to an expired partition.",
            count(report.unplaced, "event")
        )?;
    }
    Ok(())
}

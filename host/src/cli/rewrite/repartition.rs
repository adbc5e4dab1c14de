//! `weir repartition`, which moves a table's events to the partitions where they now belong.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use indicatif::HumanCount;
use weir_wasm::chain::Chain;

use super::{Common, Outcome, notify_after, shown};
use crate::cli::load::Planned;
use crate::cli::{count, table};
use crate::repair::{Repartition, Repartitioned};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// The interceptors that say where events belong, with commas between: r1.i1, or i1 where that is unique
    #[arg(long, value_name = "NAME", required = true, value_delimiter = ',')]
    through: Vec<String>,
    /// Move them. Without this, it only shows what would move
    #[arg(long)]
    apply: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let common = &arguments.common;
    let (planned, table) = common.open_with_agent()?;
    let (chain, sink) = (chain(&planned, &arguments.through)?, table.only_sink()?);
    let folders = sink.folders.as_ref().with_context(|| {
        format!(
            "the sink puts all events in {}\n  help: give hdfs.path an escape, such as dt=%{{eventDate}}",
            table.root
        )
    })?;
    let rewriter = common.rewriter(&table, sink);
    let (files, contents) = common.files(&rewriter, arguments.apply)?;
    let repartition = Repartition { chain: &chain, folders, applies: arguments.apply };
    let report = repartition.run(&rewriter, &files, &contents);
    rewriter.progress.finish_and_clear();
    let ended = report.and_then(|mut report| {
        report.left_alone.sort();
        let outcome = Outcome { applied: arguments.apply, report: &report };
        common.show(&outcome, &report.left_alone, |out| write(&report, arguments, out))
    });
    notify_after(ended, &table, arguments.apply)
}

fn chain(planned: &Planned, wanted: &[String]) -> Result<Chain> {
    let chains: Vec<_> = planned.flows.iter().flat_map(|flow| &flow.sources).map(|source| &source.chain).collect();
    let known: Vec<_> = chains.iter().flat_map(|chain| chain.describe()).map(|guest| guest.name).collect();
    let full_name = |name: &String| {
        let name = name.trim();
        let is_meant = |full: &&String| *full == name || full.split_once('.').is_some_and(|(_, short)| short == name);
        match known.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            _ if known.is_empty() => bail!("the agent has no interceptor\n  help: add one, in a second -f file"),
            _ => bail!("{name:?} does not name one interceptor\n  help: write one of {}", known.join(", ")),
        }
    };
    Ok(Chain::picked_from(&chains, &wanted.iter().map(full_name).collect::<Result<Vec<_>>>()?))
}

fn write(report: &Repartitioned, arguments: &Arguments, out: &mut dyn Write) -> io::Result<()> {
    let (moved, events) = (HumanCount(report.moved), count(report.events, "event"));
    let (old, new) = (count(report.old_files, "file"), HumanCount(report.new_files));
    if report.moves.is_empty() {
        writeln!(out, "Nothing moves, of {events}.")?;
    } else {
        let rows =
            report.moves.iter().map(|it| vec![shown(&it.from), shown(&it.to), HumanCount(it.events).to_string()]);
        table::write(&["FROM", "TO", "EVENTS"], rows.collect(), out)?;
        let fate = arguments.common.fate_of_originals();
        match arguments.apply {
            true => writeln!(out, "\nMoved {moved} of {events}, replacing {old} with {new}. {fate}")?,
            false => writeln!(out, "\n{moved} of {events} would move, out of {old}. To move them, add --apply.")?,
        }
    }
    if report.unplaced > 0 {
        writeln!(out, "The path needs a header or a time that is missing from {}.", count(report.unplaced, "event"))?;
    }
    Ok(())
}

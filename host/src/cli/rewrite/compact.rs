//! `weir compact`, which merges the small files of a table's partitions.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use indicatif::HumanCount;

use super::{Common, Outcome, notify_after, shown};
use crate::cli::{count, table};
use crate::repair::{Compacted, Compaction};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// Merge files whose names start differently too, such as those of several hosts
    #[arg(long)]
    mix_prefixes: bool,
    /// Only show what would be merged
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (common, applies) = (&arguments.common, !arguments.dry_run);
    let table = common.table.open_alone()?;
    let rewriter = common.rewriter(&table, table.only_sink()?);
    let (files, contents) = common.files(&rewriter, applies)?;
    let compaction = Compaction { size: common.size, mixes_prefixes: arguments.mix_prefixes, applies };
    let mut report = Compacted::default();
    let ended = compaction.run(&rewriter, &files, &contents, &mut report);
    rewriter.progress.finish_and_clear();
    if ended.is_err() && report.partitions.is_empty() {
        return notify_after(ended, &table, applies);
    }
    report.left_alone.sort();
    let outcome = Outcome { applied: applies, report: &report };
    let shown = common.show(&outcome, &report.left_alone, |out| write(&report, arguments, out));
    notify_after(ended.and(shown), &table, applies)
}

fn write(report: &Compacted, arguments: &Arguments, out: &mut dyn Write) -> io::Result<()> {
    let Compacted { partitions, .. } = report;
    if partitions.is_empty() {
        let hint = if arguments.mix_prefixes { "" } else { " and prefix" };
        let small = ByteSize(arguments.common.size / 2);
        return writeln!(
            out,
            "There is nothing to merge: no partition has two files under {small} of one format{hint}."
        );
    }
    let rows = partitions.iter().map(|it| {
        let [events, old, new] = [it.events, it.old_files, it.new_files].map(|number| HumanCount(number).to_string());
        vec![shown(&it.partition), events, ByteSize(it.old_bytes).to_string(), old, new]
    });
    table::write(&["PARTITION", "EVENTS", "SIZE", "FILES", "INTO"], rows.collect(), out)?;
    let old = count(partitions.iter().map(|it| it.old_files).sum(), "file");
    let new = HumanCount(partitions.iter().map(|it| it.new_files).sum());
    match arguments.dry_run {
        true => writeln!(out, "\nThis would merge {old} into about {new}."),
        false => writeln!(out, "\nMerged {old} into {new}. {}", arguments.common.fate_of_originals()),
    }
}

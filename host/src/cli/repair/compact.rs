//! `weir compact`, which merges the small files of a table's partitions, and can convert its files to Parquet.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use indicatif::HumanCount;
use weir_storage::table::TableSink;

use super::{Common, Outcome, Partitions, notify_after, shown};
use crate::cli::{count, table};
use crate::repair::{Compacted, Compaction, Conversion, Rewriter};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    partitions: Partitions,
    /// Merge files whose names start differently too, such as those of several hosts
    #[arg(long)]
    mix_prefixes: bool,
    /// Also rewrite every file that is not Parquet with the sink's present schema, however large it is
    #[arg(long, value_name = "FORMAT", value_parser = ["parquet"], ignore_case = true)]
    to: Option<String>,
    /// Only show what would be merged
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (common, applies) = (&arguments.common, !arguments.dry_run);
    // Rows need the sources too, since their `event-time` says how times are read.
    let table = if arguments.to.is_some() { common.table.open_with_agent()?.1 } else { common.table.open_alone()? };
    let sink = table.only_sink()?;
    let conversion = arguments.to.as_ref().map(|_| conversion(sink)).transpose()?;
    let rewriter = Rewriter { conversion, ..arguments.partitions.rewriter(common, &table, sink) };
    let (files, contents) = rewriter.files(&arguments.partitions.selection(&table), applies)?;
    let compaction = Compaction { mixes_prefixes: arguments.mix_prefixes, applies };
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

fn conversion(sink: &TableSink) -> Result<Conversion> {
    let typed = sink.typed.as_ref().with_context(|| {
        format!(
            "the sink {} does not write Parquet, so there is no schema to convert to\n  \
             help: set its hdfs.fileType = Parquet and its parquet.schema, which `weir schema` can infer",
            sink.name
        )
    })?;
    // A guess would have the whole table rewritten, and then rewritten again.
    typed.spec()?;
    anyhow::ensure!(
        typed.known_readers().is_some(),
        "the metastore does not answer, and its release decides how files are written\n  \
         help: `weir check --connect` says why. To convert without the metastore, set parquet.readers"
    );
    Conversion::new(typed)
}

fn write(report: &Compacted, arguments: &Arguments, out: &mut dyn Write) -> io::Result<()> {
    let Compacted { partitions, .. } = report;
    if partitions.is_empty() && arguments.to.is_some() {
        return writeln!(
            out,
            "No {}file needs to be converted or merged.",
            if report.left_alone.is_empty() { "" } else { "other " }
        );
    }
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
    if let mismatched @ 1.. = partitions.iter().map(|it| it.mismatched).sum() {
        writeln!(out, "\nThe column extra gets {} that no column can take.", count(mismatched, "value"))?;
    }
    let (verb, done, about) = if arguments.to.is_some() {
        ("convert", "Converted", "no more than about")
    } else {
        ("merge", "Merged", "about")
    };
    match arguments.dry_run {
        true => writeln!(out, "\nThis would {verb} {old} into {about} {new}."),
        false => writeln!(out, "\n{done} {old} into {new}. {}", arguments.common.fate_of_originals()),
    }
}

//! The commands that repair a table, and the flags and the output that they share.

pub mod compact;
pub mod expire;
pub mod originals;
pub mod redo;
pub mod repartition;
pub mod rewrite;
pub mod versions;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use indicatif::{ProgressFinish, ProgressStyle};
use serde::Serialize;
use weir_storage::table::{Selection, Table, TableSink};

use super::table_choice::TableChoice;
use super::{count, plain};
use crate::repair::{Example, LeftAlone, Rewriter};

const SMALLEST_SIZE: ByteSize = ByteSize::kib(1);

/// The flags of every command that writes new files.
#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    table: TableChoice,
    /// About how large a new file may grow
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = size)]
    size: u64,
    /// Do not keep the files that are replaced
    #[arg(long)]
    delete_originals: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Partitions {
    /// Only these folders below the table's root, and those under them. `*` stands for any part of a name
    #[arg(value_name = "PARTITION")]
    partitions: Vec<String>,
    /// No Flume is writing to these partitions. Needed where its open files have their final names
    #[arg(long)]
    flume_stopped: bool,
}

#[derive(clap::Args)]
struct Wait {
    /// How long to wait for agents to publish the files that they have open
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    wait: Duration,
}

/// A command's report, and whether the changes were applied or only previewed.
#[derive(Serialize)]
struct Outcome<'a, T> {
    applied: bool,
    #[serde(flatten)]
    report: &'a T,
}

fn size(text: &str) -> Result<u64, String> {
    let size = text.parse().ok().filter(|size| *size >= SMALLEST_SIZE);
    size.map(|size: ByteSize| size.as_u64()).ok_or_else(|| "write 1KiB or more, with its unit, as in 256MiB".to_owned())
}

/// A rewriter that shows its progress.
pub fn rewriter<'a>(table: &'a Table, sink: &'a TableSink) -> Rewriter<'a> {
    let style = ProgressStyle::with_template("{prefix}{msg} {wide_bar} {percent:>3}%  {eta} left");
    let progress = super::logging::progress_bar().with_finish(ProgressFinish::AndClear);
    Rewriter { progress: progress.with_style(style.expect("the template is valid")), ..Rewriter::new(table, sink) }
}

/// Sends the pending partition notifications, whether or not the rewrite succeeded. If both fail, both errors are
/// reported.
fn notify_after(ended: Result<()>, table: &Table, applies: bool) -> Result<()> {
    let told = if applies { table.run_notifications() } else { Ok(()) };
    if let (Err(_), Err(error)) = (&ended, &told) {
        tracing::error!("{error:#}");
    }
    ended.and(told)
}

impl Partitions {
    fn selection(&self, table: &Table) -> Selection {
        Selection::new(&table.root, &self.partitions)
    }

    fn rewriter<'a>(&self, common: &Common, table: &'a Table, sink: &'a TableSink) -> Rewriter<'a> {
        let rewriter = common.rewriter(table, sink);
        Rewriter { flume_may_be_writing: rewriter.flume_may_be_writing && !self.flume_stopped, ..rewriter }
    }
}

impl Common {
    fn rewriter<'a>(&self, table: &'a Table, sink: &'a TableSink) -> Rewriter<'a> {
        Rewriter { size: self.size, deletes_originals: self.delete_originals, ..rewriter(table, sink) }
    }

    /// Prints the report, and fails if any file had to be left alone.
    fn show(
        &self,
        outcome: &Outcome<impl Serialize>,
        left_alone: &[LeftAlone],
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let printed = print(self.json, outcome, |out| write_left_alone(left_alone, out).and_then(|()| write(out)));
        if !left_alone.is_empty() {
            bail!("{} had to be left alone", count(left_alone.len() as u64, "file"));
        }
        printed
    }

    fn fate_of_originals(&self) -> &'static str {
        match self.delete_originals {
            true => "The originals are deleted.",
            false => "The originals are kept until `weir originals delete`.",
        }
    }
}

fn print(as_json: bool, report: &impl Serialize, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::stdout().lock();
    Ok(if as_json { writeln!(out, "{}", serde_json::to_string(report)?) } else { write(&mut out) }?)
}

fn write_left_alone(files: &[LeftAlone], out: &mut dyn Write) -> io::Result<()> {
    files.iter().try_for_each(|it| writeln!(out, "left alone: {}: {}", plain(&it.file), plain(&it.reason)))
}

fn write_examples(examples: &[Example], out: &mut dyn Write) -> io::Result<()> {
    let mut examples = Vec::from_iter(examples);
    examples.sort_by_key(|example| example.kind);
    for Example { kind, partition, event, outcome } in examples {
        writeln!(out, "{kind}: in {}\n  event    {}", shown(partition), plain(event))?;
        let label = match *kind {
            "moved" => "goes to",
            "rejected" => "reason",
            _ => "becomes",
        };
        outcome.iter().try_for_each(|outcome| writeln!(out, "  {label:<8} {}", plain(outcome)))?;
        writeln!(out)?;
    }
    Ok(())
}

fn shown(partition: &str) -> String {
    if partition.is_empty() { ".".to_owned() } else { plain(partition) }
}

fn shown_time(millis: i64) -> String {
    chrono::DateTime::from_timestamp_millis(millis).unwrap_or_default().format("%F %T").to_string()
}

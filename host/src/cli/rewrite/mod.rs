//! The commands that rewrite a table, and the code that `weir compact` and `weir repartition` share.

pub mod compact;
pub mod originals;
pub mod repartition;

use std::io::{self, Write};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use indicatif::{ProgressFinish, ProgressStyle};
use serde::Serialize;
use weir_core::failpoint::crash_point;
use weir_storage::manifest::ManifestContents;
use weir_storage::table::rewrites::area::RewriteArea;
use weir_storage::table::{File, Selection, Table, TableSink};

use super::load::Planned;
use super::table_choice::TableChoice;
use super::{count, plain};
use crate::repair::{LeftAlone, Rewriter};

const SMALLEST_SIZE: ByteSize = ByteSize::kib(1);

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    table: TableChoice,
    /// Only these folders below the table's root, and those under them. `*` stands for any part of a name
    #[arg(value_name = "PARTITION")]
    partitions: Vec<String>,
    /// About how large a new file may grow
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = size)]
    size: u64,
    /// Do not keep the files that are replaced
    #[arg(long)]
    delete_originals: bool,
    /// No Flume is writing to these partitions. Needed where its open files have their final names
    #[arg(long)]
    flume_stopped: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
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

/// Sends the pending partition notifications, whether or not the rewrite succeeded. If both fail, both errors are
/// reported.
fn notify_after(ended: Result<()>, table: &Table, applies: bool) -> Result<()> {
    let told = if applies { table.run_notifications() } else { Ok(()) };
    if let (Err(_), Err(error)) = (&ended, &told) {
        tracing::error!("{error:#}");
    }
    ended.and(told)
}

impl Common {
    /// Opens the table as the agent would, with its sources and with the guests that swaps have fixed. Only the agent's
    /// state folder has a record of those.
    fn open_with_agent(&self) -> Result<(Planned, Table)> {
        let (configuration, loaded) = (&self.table.configuration, self.table.configuration.load()?);
        let state = loaded.agent.as_ref().and_then(|agent| configuration.state_folder(&agent.name).ok());
        let planned = loaded.plan(state.as_deref().filter(|folder| folder.is_dir()))?.or_fail()?;
        let sinks = planned.flows.iter().flat_map(|flow| &flow.sinks).filter_map(|sink| sink.plan.table().cloned());
        let table = Table::find(sinks.collect(), &planned.context.hadoop, self.table.sink.as_deref())?;
        Ok((planned, table))
    }

    fn rewriter<'a>(&self, table: &'a Table, sink: &'a TableSink) -> Rewriter<'a> {
        let style = ProgressStyle::with_template("{prefix}{msg} {wide_bar} {percent:>3}%  {eta} left");
        let progress = super::logging::progress_bar().with_finish(ProgressFinish::AndClear);
        Rewriter {
            table,
            area: RewriteArea::of(&table.stores, &table.root),
            sink,
            size: self.size,
            conversion: None,
            flume_may_be_writing: !(sink.flume_marks_open_files || self.flume_stopped),
            deletes_originals: self.delete_originals,
            progress: progress.with_style(style.expect("the template is valid")),
        }
    }

    /// Lists the published files of the chosen partitions, and reads the manifest. A run that writes first recovers any
    /// unfinished rewrite.
    fn files(&self, rewriter: &Rewriter, applies: bool) -> Result<(Vec<File>, ManifestContents)> {
        if applies {
            rewriter.recover()?;
        } else if !rewriter.area.unfinished()?.is_empty() {
            tracing::warn!("a rewrite is unfinished, so some files are not in place. A run that writes will finish it");
        }
        let (table, selection) = (rewriter.table, Selection::new(&rewriter.table.root, &self.partitions));
        let partitions = table.partitions(&selection)?;
        selection.check(partitions.iter().map(|partition| partition.path.as_str()))?;
        crash_point("rewrite-after-listing");
        // Read the manifest after the listing, since a file enters the manifest before it is published.
        let contents = table.manifest().read()?;
        Ok((partitions.into_iter().flat_map(|partition| partition.published).collect(), contents))
    }

    /// Prints the report, and fails if any file had to be left alone.
    fn show(
        &self,
        outcome: &Outcome<impl Serialize>,
        left_alone: &[LeftAlone],
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut out = io::stdout().lock();
        let name = |out: &mut dyn Write, it: &LeftAlone| {
            writeln!(out, "left alone: {}: {}", plain(&it.file), plain(&it.reason))
        };
        let printed = match self.json {
            true => writeln!(out, "{}", serde_json::to_string(outcome)?),
            false => left_alone.iter().try_for_each(|file| name(&mut out, file)).and_then(|()| write(&mut out)),
        };
        if !left_alone.is_empty() {
            bail!("{} had to be left alone", count(left_alone.len() as u64, "file"));
        }
        Ok(printed?)
    }

    fn fate_of_originals(&self) -> &'static str {
        match self.delete_originals {
            true => "The originals are deleted.",
            false => "The originals are kept until `weir originals delete`.",
        }
    }
}

fn shown(partition: &str) -> String {
    if partition.is_empty() { ".".to_owned() } else { plain(partition) }
}

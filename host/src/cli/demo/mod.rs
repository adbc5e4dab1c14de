//! `weir demo`, which runs the reference job on generated logs, into a local folder, and then writes the same logs as a
//! typed table.

mod devices;
mod redo;
mod stream;
mod typed;
mod watch;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::HumanCount;
use serde_json::json;
use weir_core::text::escape::quoted;

use self::typed::TypedTable;
use super::load::Configuration;
use super::run::{Claim, Summary, run_flows};
use crate::agent::stop_on_signals;
use crate::flow::Mode;

const CONFIGURATION: &str = include_str!("agent.conf");

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty folder to work in, or that of an earlier demo [default: a new temporary one]
    dir: Option<PathBuf>,
    /// How many lines to generate
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    events: u64,
    /// Keep lines coming until Ctrl-C, serve the status page, and print commands for trying a swap
    #[arg(long, conflicts_with_all = ["events", "json"])]
    watch: bool,
    /// Ship bad settings to a running agent, roll them back, and mend the table with a redo
    #[arg(long, conflicts_with_all = ["watch", "json"])]
    redo: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let folder = match &arguments.dir {
        Some(folder) => std::path::absolute(folder)?,
        None => {
            tempfile::Builder::new().prefix("weir-demo-").tempdir().context("cannot make a temporary folder")?.keep()
        }
    };
    let set_up =
        |events| set_up(&folder, events).with_context(|| format!("cannot set up the demo in {}", folder.display()));
    if arguments.watch {
        return set_up(0).and_then(|_| watch::run(&folder));
    }
    if arguments.redo {
        return set_up(0).and_then(|_| redo::run(&folder, arguments.events / 2));
    }
    let stop = stop_on_signals()?;
    let drain = |file: PathBuf, state_dir: &str| {
        let state_dir = Some(folder.join(state_dir));
        let (planned, state) = Claim::on(&Configuration { state_dir, ..Configuration::of_file(file) })?.plan()?;
        planned.log_problems();
        planned.require_valid(false)?;
        let (summary, outcome) =
            run_flows(planned, state.as_ref(), Mode::Drain { give_up_after: Duration::from_secs(5) }, &stop)?;
        outcome.map(|()| summary)
    };
    let summary = drain(set_up(arguments.events)?, "state")?;
    // An agent sets `stop` when it ends, so only the count shows whether a signal has ended the first job.
    if summary.tally.read >= arguments.events {
        stop.store(false, Ordering::Relaxed);
        drain(typed::set_up(&folder)?, "typed-state")?;
    }

    let (partitions, typed) = (count_partitions(&folder.join("table"))?, TypedTable::read(&folder)?);
    let mut out = io::stdout().lock();
    if arguments.json {
        let result = json!({ "folder": folder, "summary": summary, "partitions": partitions, "typed": typed });
        return Ok(writeln!(out, "{result}")?);
    }
    Ok(show(&folder, &summary, &partitions, &typed, &mut out)?)
}

/// Puts the folder into a configuration's text.
fn for_folder(configuration: &str, folder: &Path) -> Result<String> {
    let text = folder.to_str().filter(|text| !text.contains(['%', '*']) && !text.contains(char::is_control));
    let text = text.context("its path has a character that a configuration cannot hold, such as % or *")?;
    Ok(configuration.replace("{folder}", &text.replace('\\', "\\\\").replace("${", "$${")))
}

/// Writes the configuration and the log. A second demo in the same folder appends lines, and so shows that only new
/// lines are read.
fn set_up(folder: &Path, events: u64) -> Result<PathBuf> {
    let (file, logs) = (folder.join("agent.conf"), folder.join("logs"));
    let configuration = for_folder(CONFIGURATION, folder)?;
    let is_in_use = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    if is_in_use && fs::read_to_string(&file).ok().as_ref() != Some(&configuration) {
        bail!("it holds other files\n  help: name a new or empty folder");
    }
    fs::create_dir_all(&logs)?;
    fs::write(&file, configuration)?;
    let mut log = BufWriter::new(File::options().append(true).create(true).open(logs.join("startup.log"))?);
    devices::write_log(events, &mut log)?;
    log.flush()?;
    Ok(file)
}

/// Lists the entries of a folder that Hive would see.
fn visible(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.into_iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with(['_', '.'])).collect())
}

/// Counts the lines in each partition by reading the published files.
fn count_partitions(table: &Path) -> io::Result<BTreeMap<String, u64>> {
    let mut partitions = BTreeMap::new();
    for partition in visible(table)? {
        let lines = partitions.entry(partition.file_name().to_string_lossy().into_owned()).or_default();
        for file in visible(&partition.path())? {
            let mut reader = BufReader::new(File::open(file.path())?);
            while reader.skip_until(b'\n')? > 0 {
                *lines += 1;
            }
        }
    }
    Ok(partitions)
}

fn show(
    folder: &Path,
    summary: &Summary,
    partitions: &BTreeMap<String, u64>,
    typed: &TypedTable,
    out: &mut dyn Write,
) -> io::Result<()> {
    const BAR: u64 = 40;
    writeln!(out, "Devices uploaded their logs just now: some days late, some cut short, some with a broken clock.")?;
    writeln!(out, "Weir filed each line under the day on which it happened, in {}:\n", folder.join("table").display())?;
    let most = partitions.values().copied().max().unwrap_or(0).max(1);
    for (name, &lines) in partitions {
        let bar = "█".repeat((lines * BAR).div_ceil(most) as usize);
        writeln!(out, "  {name:<14} {:>9}  {bar}", HumanCount(lines).to_string())?;
    }
    writeln!(out, "\n{}\n", summary.headline())?;
    typed.show(out)?;
    let file = quoted(&folder.join("agent.conf").to_string_lossy());
    writeln!(
        out,
        "Next:\n  weir check -f {file}\n  weir try -f {file} --live 3\n  weir demo --watch\n  weir demo --redo"
    )?;
    writeln!(out, "\nTo make a table of your own logs or topic:\n  weir init")
}

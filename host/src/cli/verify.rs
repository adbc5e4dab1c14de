//! `weir verify`, which checks a table's files against its manifest.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{HumanBytes, HumanCount, ProgressStyle};
use serde::Serialize;
use weir_storage::manifest::{Counts, GapKind};
use weir_storage::store::Location;
use weir_storage::table::Selection;
use weir_storage::table::verify::{Balance, Finding, GapFinding, Report, State, Verifier};

use super::table_choice::TableChoice;
use super::{count, plain};
use crate::topology::LogProblem;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these folders and those below them, such as dt=2024-05-01 or 'dt=2024-05-*'
    #[arg(value_name = "PARTITION")]
    partitions: Vec<String>,
    /// Compare only the files' lengths, and read no data
    #[arg(long)]
    quick: bool,
    /// Name the files that have no account, but take none for a fault
    #[arg(long)]
    allow_unknown: bool,
    /// Record that the missing files of these partitions were removed on purpose
    #[arg(long, requires = "partitions")]
    forget: bool,
    /// Take the files that another program wrote in these partitions into the accounts, in place of the missing ones
    #[arg(long, requires = "partitions", conflicts_with = "forget")]
    adopt: bool,
    /// Record that you know of the present gaps, repeats and stranded events. Later ones fail again
    #[arg(long)]
    acknowledge: bool,
    /// How long to wait for a rewrite that is exchanging files, before it is a fault
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    table: TableChoice,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    root: &'a Location,
    faults: u64,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let table = arguments.table.open_alone()?;
    if !table.store().exists(&table.root)? {
        bail!("{} does not exist\n  help: run the agent first, or pass the -c that it runs with", table.root);
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}  {eta} left");
    let progress = super::logging::progress_bar().with_style(style.expect("the template is valid"));
    let selection = Selection::new(&table.root, &arguments.partitions);
    let logs = super::logs_repair::logs_of(&arguments.table.configuration)?;
    let problems = logs.findings()?;
    let verifier = Verifier {
        table: &table,
        selection: &selection,
        reads_files: !arguments.quick,
        rewrite_timeout: arguments.wait,
        stranded: &Vec::from_iter(problems.iter().map(LogProblem::to_finding)),
        progress: &progress,
    };
    let report = arguments.adopt.then(|| adopt(&verifier)).transpose().and_then(|_| verifier.run());
    progress.finish_and_clear();
    let mut report = report?;
    if arguments.forget {
        verifier.forget(&mut report)?;
    }
    let is_open = |gap: &&GapFinding| !gap.is_acknowledged;
    let mut has_retired = arguments.forget || arguments.adopt;
    if arguments.acknowledge {
        has_retired |= report.gaps.iter().filter(is_open).any(|gap| gap.kind == GapKind::RemovedFile);
        let news = Vec::from_iter(report.gaps.iter().filter(is_open).map(|gap| plain(&gap.text)));
        verifier.acknowledge(&mut report)?;
        problems.iter().try_for_each(|it| logs.acknowledge(it))?;
        news.iter().for_each(|gap| tracing::info!("acknowledged: {gap}"));
    }
    let told = if has_retired { table.run_notifications() } else { Ok(()) };

    let is_fault = |state| state > State::Unknown || (state == State::Unknown && !arguments.allow_unknown);
    let bad_files: Vec<_> = report.findings.iter().map(|finding| finding.state).filter(|&it| is_fault(it)).collect();
    let bad_flows = report.flows.iter().filter(|flow| flow.fault.is_some()).count();
    let gaps = report.gaps.iter().filter(is_open).count();
    let faults = (bad_files.len() + bad_flows + gaps + report.unfinished_rewrites.len()) as u64;
    let mut out = BufWriter::new(io::stdout().lock());
    // A print error is returned last, so that a reader that leaves early, as `head` does, cannot turn a fault into
    // success.
    let printed = match arguments.json {
        true => writeln!(out, "{}", serde_json::to_string(&JsonReport { root: &table.root, faults, report: &report })?),
        false => write(&report, arguments.quick, faults, &mut out),
    };
    let printed = printed.and_then(|()| out.flush());
    if faults > 0 {
        told.unwrap_or_else(|error| tracing::error!("{error:#}"));
        let helps = BTreeSet::from_iter(bad_files).into_iter().map(help).chain((bad_flows > 0).then_some(TOTALS_HELP));
        let helps = helps.chain(report.unfinished_rewrites.first().map(|_| REWRITE_HELP));
        let helps = helps.chain((gaps > 0).then_some(GAP_HELP));
        let helps: String = helps.map(|help| format!("\n  help: {help}")).collect();
        bail!("{} has {}{helps}", table.root, count(faults, "fault"));
    }
    told?;
    Ok(printed?)
}

fn adopt(verifier: &Verifier) -> Result<()> {
    let (table, report) = (verifier.table, Verifier { reads_files: false, ..*verifier }.run()?);
    let missing = report.findings.iter().filter(|finding| finding.state == State::Missing);
    let missing = missing.map(|finding| finding.file.clone()).collect();
    let adopted = super::repair::rewriter(table, table.only_sink()?).adopt(verifier.selection, missing)?;
    let sum = |files: usize, events| format!("{} with {}", count(files as u64, "file"), count(events, "event"));
    let new = sum(adopted.files.len(), adopted.files.iter().map(|file| file.events).sum());
    tracing::info!("adopted {new}, in place of {}", sum(adopted.replaced.len(), adopted.replaced_events));
    Ok(())
}

const REWRITE_HELP: &str = "wait for an unfinished rewrite if it is running, and otherwise run its command again";
const GAP_HELP: &str = "recover what you can of a gap or remove a repeat, and then run `weir verify --acknowledge` to record that you know";
const TOTALS_HELP: &str = "restore any page that was removed from _weir/accounts";

fn help(state: State) -> &'static str {
    match state {
        State::Missing => "restore a missing file. If it was removed on purpose, run `weir verify --forget PARTITION`",
        State::Altered => "restore an altered file. Its account in _weir/accounts says where its events came from",
        State::Unreadable => "run as a user who may read the table, and on HDFS check for lost blocks with `hdfs fsck`",
        State::Repeated => "move a repeated file out of the table, since queries see its events twice",
        _ => "move an unknown file away, take it in with `weir verify --adopt PARTITION`, or pass --allow-unknown",
    }
}

fn write(report: &Report, is_quick: bool, faults: u64, out: &mut dyn Write) -> io::Result<()> {
    report.findings.iter().try_for_each(|finding| write_finding(finding, out))?;
    let (known, gaps): (Vec<_>, Vec<_>) = report.gaps.iter().partition(|gap| gap.is_acknowledged);
    gaps.iter().try_for_each(|gap| write_gap(gap, out))?;
    if !report.findings.is_empty() || !gaps.is_empty() {
        writeln!(out)?;
    }
    report.flows.iter().try_for_each(|flow| write_balance(flow, out))?;
    for command in &report.unfinished_rewrites {
        writeln!(out, "`weir {}` is unfinished, so queries miss some events.", plain(command))?;
    }
    let of_flume = report.findings.iter().filter(|finding| finding.state == State::Flume).count() as u64;
    for (files, why) in [
        (of_flume, "of Flume's, with no account"),
        (report.files_in_use, "in use"),
        (report.files_elsewhere, "booked in folders that this path does not make"),
    ] {
        if files > 0 {
            writeln!(out, "Not checked: {} {why}.", count(files, "file"))?;
        }
    }
    if !known.is_empty() {
        writeln!(out, "Acknowledged: {}, which --json lists.", count(known.len() as u64, "finding"))?;
    }
    let (files, events) = (count(report.files, "file"), count(report.events, "event"));
    let how = if is_quick { "length" } else { "length and checksum" };
    let matching = format!("by {how}: {files} with {events}, {}.", HumanBytes(report.bytes));
    match faults {
        0 => writeln!(out, "Sound {matching}"),
        _ => writeln!(out, "Matching {matching}\nNot sound: {}.", count(faults, "fault")),
    }
}

fn write_finding(Finding { state, file, events, detail }: &Finding, out: &mut dyn Write) -> io::Result<()> {
    let word = match state {
        State::Flume => "Flume's",
        State::OnItsWay => "on its way",
        State::InRewrite => "in rewrite",
        State::Forgotten => "forgotten",
        State::Unknown => "unknown",
        State::Repeated => "repeated",
        State::Unreadable => "unreadable",
        State::Altered => "altered",
        State::Missing => "missing",
    };
    let events = events.map(|events| format!(" ({})", count(events, "event"))).unwrap_or_default();
    let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    writeln!(out, "{word:<10}  {}", plain(&format!("{file}{events}{detail}")))
}

fn write_gap(gap: &GapFinding, out: &mut dyn Write) -> io::Result<()> {
    let word = match gap.kind {
        GapKind::Gap | GapKind::RemovedFile => "gap",
        GapKind::Repeat => "repeat",
        GapKind::StrandedFile | GapKind::StrandedChannel => "stranded",
    };
    let time = chrono::DateTime::from_timestamp_millis(gap.found_at).unwrap_or_default().format("%F %R UTC");
    let origin = if gap.source.is_empty() { String::new() } else { format!(" ({}, {time})", gap.source) };
    writeln!(out, "{word:<10}  {}", plain(&format!("{}{origin}", gap.text)))
}

fn write_balance(flow: &Balance, out: &mut dyn Write) -> io::Result<()> {
    let Counts { read, replayed, split, copied, written, dropped, rejected } = flow.counts;
    let sum = |terms: &[(u64, &str)]| {
        Vec::from_iter(terms.iter().map(|&(events, what)| format!("{} {what}", HumanCount(events)))).join(" + ")
    };
    let added = [(replayed, "replayed"), (split, "added by guests"), (copied, "copied to more channels")];
    let entered = Vec::from_iter([(read, "read")].into_iter().chain(added.into_iter().filter(|term| term.0 > 0)));
    let left = [(written, "written"), (dropped, "dropped"), (rejected, "rejected")];
    let sign = if flow.counts.entered() == flow.counts.left() { '=' } else { '≠' };
    writeln!(out, "{} (ledger {})\n  {} {sign} {}", plain(&flow.flow), plain(&flow.ledger), sum(&entered), sum(&left))?;
    if flow.booked != written || flow.fault.is_some() {
        let unbooked = flow.written_here.saturating_sub(flow.booked);
        let elsewhere = written.saturating_sub(flow.written_here);
        let places = [(flow.booked, "in booked files"), (unbooked, "not booked"), (elsewhere, "by other sinks")];
        writeln!(out, "  written: {}", sum(&places))?;
    }
    flow.fault.map_or(Ok(()), |fault| writeln!(out, "  fault: {fault}"))
}

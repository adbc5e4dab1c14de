//! `weir offsets`, which shows or resets the offsets of a Kafka source or channel.

use std::io::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;
use weir_storage::ledger::Snapshot;

use super::count;
use super::load::{Configuration, Planned};
use crate::connector::source::kafka::{Cluster, Commit, Kafka, Offsets, Partition, Position};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where the group is in each partition
    Show(Selection),
    /// Move the group. Its agents must be stopped, and adopt the new offsets when they start
    Reset {
        #[command(flatten)]
        selection: Selection,
        /// earliest, latest, an offset, a time such as 2024-03-09T16:00:00+08:00, committed to go on after all that was delivered, or ledger to go on from a ledger that is older than that
        #[arg(long, value_name = "WHERE")]
        to: Target,
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    configuration: Configuration,
    /// Only this source or channel
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this partition
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    Earliest,
    Latest,
    Committed,
    Ledger,
    Offset(i64),
    /// A time in milliseconds since the epoch.
    Time(i64),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            "committed" => Ok(Self::Committed),
            "ledger" => Ok(Self::Ledger),
            _ => (text.parse().map(Self::Offset).ok())
                .or_else(|| Some(Self::Time(text.parse::<chrono::DateTime<chrono::FixedOffset>>().ok()?.timestamp_millis())))
                .ok_or("write earliest, latest, committed, ledger, an offset, or a time with its zone, such as 2024-03-09T16:00:00Z"),
        }
    }
}

#[derive(Serialize)]
struct Row {
    source: String,
    topic: String,
    partition: i32,
    /// The offset from which the partition's next owner will resume.
    position: Option<i64>,
    committed: Option<i64>,
    earliest: i64,
    latest: i64,
    lag: Option<i64>,
    owner: Option<String>,
}

struct Selected<'a> {
    kafka: &'a Kafka,
    cluster: Cluster,
    partitions: Vec<Partition>,
    /// The ledger's state. Empty if the flow relies on Kafka's offsets alone, or if the ledger cannot be read.
    snapshot: Arc<Snapshot>,
}

pub fn run(command: &Command) -> Result<()> {
    let (Command::Show(selection) | Command::Reset { selection, .. }) = command;
    let planned = selection.configuration.plan_or_fail()?;
    let selected = select(&planned, selection)?;
    let mut out = io::stdout().lock();
    match *command {
        Command::Show(_) => {
            let rows = selected.iter().map(rows).collect::<Result<Vec<_>>>()?;
            Ok(show(&rows.into_iter().flatten().collect::<Vec<_>>(), selection.json, &mut out)?)
        }
        Command::Reset { to, dry_run, .. } => reset(&selected, to, dry_run, selection.json, &mut out),
    }
}

fn select<'a>(planned: &'a Planned, selection: &Selection) -> Result<Vec<Selected<'a>>> {
    let sources = planned
        .flows
        .iter()
        .flat_map(|flow| flow.sources.iter().filter_map(move |it| Some((flow, it.plan.as_kafka()?))));
    let mut selected = Vec::new();
    for (flow, kafka) in sources.filter(|(_, kafka)| selection.source.as_ref().is_none_or(|name| *name == kafka.name)) {
        let cluster = Cluster::of(kafka);
        let mut partitions =
            cluster.partitions().and_then(|layout| layout.require_all()).context(kafka.name.clone())?;
        partitions.retain(|it| selection.topic.as_ref().is_none_or(|topic| *topic == it.topic));
        partitions.retain(|it| selection.partition.is_none_or(|number| number == it.number));
        let ledger = flow.find_home(&flow.stores(&planned.context))?.ledger;
        let has_positions = if flow.shares_ledger() { ledger.exists() } else { Ok(false) };
        let snapshot = has_positions.and_then(|exists| exists.then(|| ledger.snapshot()).transpose());
        let warn = |error: &_| tracing::warn!("{}: only Kafka's offsets are known: {error}", kafka.name);
        let snapshot = snapshot.inspect_err(warn).ok().flatten().unwrap_or_default();
        selected.push(Selected { kafka, cluster, partitions, snapshot });
    }
    if selected.iter().all(|it| it.partitions.is_empty()) {
        bail!(
            "no partition of a Kafka source, or of a Kafka channel with a sink, is selected\n  help: `weir check` lists them, and check --topic and --partition"
        );
    }
    Ok(selected)
}

impl Selected<'_> {
    fn recorded(&self, partition: &Partition) -> Option<Position> {
        Position::recorded(self.snapshot.partitions(&self.kafka.name), partition)
    }

    /// How far each partition has been delivered. After a crash the ledger is ahead of Kafka.
    fn positions(&self) -> Result<Offsets> {
        let commits = self.cluster.commits(&self.partitions)?;
        let position = |partition: &Partition| {
            let commit = commits.get(partition);
            let is_outdated =
                |it: &Position| commit.is_some_and(|commit| commit.overrides(it) || commit.is_newer_than(it));
            let recorded = self.recorded(partition).filter(|position| !is_outdated(position));
            Some((partition.clone(), recorded.map(|it| it.next).or(commit.map(|commit| commit.offset))?))
        };
        Ok(self.partitions.iter().filter_map(position).collect())
    }
}

fn rows(selected @ Selected { kafka, cluster, partitions, snapshot }: &Selected) -> Result<Vec<Row>> {
    let (positions, commits) = (selected.positions()?, cluster.commits(partitions)?);
    let (starts, ends) = (cluster.earliest(partitions)?, cluster.latest(partitions)?);
    let row = |partition: &Partition| {
        let (commit, position) = (commits.get(partition), positions.get(partition).copied());
        Row {
            source: kafka.name.clone(),
            topic: partition.topic.clone(),
            partition: partition.number,
            position,
            committed: commit.map(|commit| commit.offset),
            earliest: starts[partition],
            latest: ends[partition],
            lag: position.map(|position| ends[partition] - position),
            owner: snapshot.owning_agent(&kafka.name, &partition.to_string()).map(str::to_owned),
        }
    };
    Ok(partitions.iter().map(row).collect())
}

fn show(rows: &[Row], as_json: bool, out: &mut dyn Write) -> io::Result<()> {
    if as_json {
        return writeln!(out, "{}", json!({ "partitions": rows }));
    }
    let number = |number: Option<i64>| number.map_or("-".to_owned(), |number| number.to_string());
    let cells = rows.iter().map(|row| {
        let numbers = [row.position, row.committed, Some(row.earliest), Some(row.latest), row.lag].map(number);
        let names = [row.source.clone(), format!("{}-{}", row.topic, row.partition)];
        names.into_iter().chain(numbers).chain([row.owner.clone().unwrap_or("-".to_owned())]).collect()
    });
    super::table::write(
        &["SOURCE", "PARTITION", "POSITION", "IN KAFKA", "EARLIEST", "LATEST", "LAG", "OWNER"],
        cells.collect(),
        out,
    )
}

/// Commits the new offsets. The commit's metadata names no ledger, which is what makes agents prefer these offsets to
/// their ledger's.
fn reset(selected: &[Selected], to: Target, is_dry_run: bool, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let planned = selected
        .iter()
        .map(|it| targets(it, to, is_dry_run).context(it.kafka.name.clone()))
        .collect::<Result<Vec<_>>>()?;
    let mut moves = Vec::new();
    for (one @ Selected { kafka, cluster, .. }, targets) in selected.iter().zip(planned) {
        let before = one.positions()?;
        if !is_dry_run && !targets.is_empty() {
            let metadata = format!("reset:{:016x}", fastrand::u64(..));
            let commit = |(it, &offset): (&Partition, _)| (it.clone(), Commit { offset, metadata: metadata.clone() });
            cluster.commit(&targets.iter().map(commit).collect())?;
        }
        moves.extend(targets.into_iter().map(|(it, to)| (&kafka.name, before.get(&it).copied(), it, to)));
    }
    if as_json {
        let moves = moves.iter().map(|(source, from, Partition { topic, number }, to)| {
            json!({ "source": source, "topic": topic, "partition": number, "from": from, "to": to })
        });
        return Ok(writeln!(out, "{}", json!({ "dryRun": is_dry_run, "partitions": moves.collect::<Vec<_>>() }))?);
    }
    for (source, from, partition, to) in &moves {
        writeln!(out, "{source}: {partition}: {} -> {to}", from.map_or("none".to_owned(), |from| from.to_string()))?;
    }
    Ok(writeln!(
        out,
        "{} {}",
        if is_dry_run { "Would reset" } else { "Reset" },
        count(moves.len() as u64, "partition")
    )?)
}

fn targets(selected: &Selected, to: Target, is_dry_run: bool) -> Result<Offsets> {
    let Selected { kafka, cluster, partitions, .. } = selected;
    let members = if is_dry_run { 0 } else { cluster.members()? };
    if members > 0 {
        let members = count(members as u64, "live member");
        bail!(
            "the group {:?} has {members}\n  help: stop its agents first. One that was killed counts until its session times out",
            kafka.group
        );
    }
    match to {
        Target::Earliest => cluster.earliest(partitions),
        Target::Latest => cluster.stable_ends(partitions),
        Target::Time(millis) => cluster.at_time(partitions, millis),
        Target::Committed => selected.positions(),
        Target::Ledger => {
            ensure!(
                !selected.snapshot.ledger_id().is_empty(),
                "the flow has no shared ledger that can be read\n  help: `weir check` says where it is looked for"
            );
            let mut targets = cluster.earliest(partitions)?;
            targets.extend(partitions.iter().filter_map(|it| Some((it.clone(), selected.recorded(it)?.next))));
            Ok(targets)
        }
        Target::Offset(offset) => {
            let (starts, ends) = (cluster.earliest(partitions)?, cluster.latest(partitions)?);
            if let Some(outside) = partitions.iter().find(|it| !(starts[it]..=ends[it]).contains(&offset)) {
                let (start, end) = (starts[outside], ends[outside]);
                bail!(
                    "{outside} has the offsets {start} to {end}, and not {offset}\n  help: pick partitions with --topic and --partition"
                );
            }
            Ok(partitions.iter().map(|partition| (partition.clone(), offset)).collect())
        }
    }
}

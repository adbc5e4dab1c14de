//! `weir partitions`, which lists a table's partitions or prints the statements that add them to Hive.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use weir_storage::manifest::{Dropped, VersionCounts};
use weir_storage::store::{Location, in_parallel};
use weir_storage::table::summary::{Summary, Touched, whole_digest};
use weir_storage::table::{Partition, PartitionStatus, Selection, Statements, Table};

use super::table_choice::TableChoice;
use super::{count, plain};

const BAR: u64 = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these folders and those below them, such as dt=2024-05-01 or 'dt=2024-05-*'
    #[arg(value_name = "PARTITION")]
    partitions: Vec<String>,
    /// Only what the module with this digest touched. Its first digits will do
    #[arg(long, value_name = "DIGEST")]
    guest: Option<String>,
    /// Print the statements that add the partitions to this table of Hive's
    #[arg(long, value_name = "TABLE", conflicts_with_all = ["json", "guest"])]
    sql: Option<String>,
    /// Hive's columns for the last folders of the path, where those are not written name=value
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', requires = "sql")]
    columns: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    table: TableChoice,
}

#[derive(Serialize)]
struct Overview<'a> {
    root: &'a Location,
    partitions: Vec<Row<'a>>,
    #[serde(flatten)]
    guest: Option<OfGuest<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OfGuest<'a> {
    guest: String,
    /// All that the chains with the guest have dropped and rejected. `weir versions` has the counts of each.
    dropped_events: u64,
    rejected_events: u64,
    /// The source ranges of which no event was kept. Only Weir 0.1.0 recorded those.
    dropped: Vec<&'a Dropped>,
}

#[derive(Serialize)]
struct Row<'a> {
    partition: &'a str,
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    standing: PartitionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    touched: Option<Touched>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let table = arguments.table.open_alone()?;
    let statements =
        arguments.sql.as_ref().map(|name| Statements::new(&table, name, &arguments.columns)).transpose()?;
    let selection = Selection::new(&table.root, &arguments.partitions);
    let mut partitions = table.partitions(&selection)?;
    selection.check(partitions.iter().map(|partition| partition.path.as_str()))?;
    partitions.retain(|partition| partition.files().next().is_some());

    let mut out = BufWriter::new(io::stdout().lock());
    match statements {
        Some(statements) => write_sql(statements, &partitions, &mut out)?,
        None => show(arguments, &table, &partitions, &mut out)?,
    }
    Ok(out.flush()?)
}

/// Writes all the statements or none, so that an error never sends half a script down a pipe.
fn write_sql(mut statements: Statements, partitions: &[Partition], out: &mut dyn Write) -> Result<()> {
    let mut script = String::new();
    for Partition { path, .. } in partitions {
        match statements.add(path)? {
            Some(statement) => script.extend([&statement, "\n"]),
            None => tracing::warn!(
                "{path:?} is left out, since Hive takes no statement for a partition with no value \
                 (help: run MSCK REPAIR TABLE, or set the header in an interceptor and run `weir repartition`)"
            ),
        }
    }
    Ok(out.write_all(script.as_bytes())?)
}

fn show(arguments: &Arguments, table: &Table, partitions: &[Partition], out: &mut dyn Write) -> Result<()> {
    // Read the manifest after the listing, since a file enters the manifest before it is published.
    let contents =
        if arguments.guest.is_some() { table.history(Vec::new())?.contents } else { table.manifest().read()? };
    let digest = arguments.guest.as_ref().map(|typed| whole_digest(&contents, typed)).transpose()?;
    let touched = |partition| digest.as_ref().and_then(|digest| Touched::of(partition, &contents, digest));
    let wanted = partitions.iter().map(|it| (it, touched(it))).filter(|(_, it)| it.is_some() == digest.is_some());
    let rows = in_parallel(wanted, |(partition, touched)| {
        let summary = Summary::of(partition, &contents);
        Ok(Row {
            partition: &partition.path,
            standing: PartitionStatus::of(table, partition, &summary)?,
            summary,
            touched,
        })
    });
    let mut rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
    rows.sort_by_key(|row| row.partition);
    let guest = digest.map(|guest| {
        let dropped = contents.dropped().filter(|range| range.lineage.guests.iter().any(|it| it.digest == guest));
        let (dropped, mut counts) = (Vec::from_iter(dropped), VersionCounts::default());
        let versions =
            contents.versions().into_iter().filter(|it| it.version.guests.iter().any(|it| it.digest == guest));
        versions.for_each(|summary| counts += summary.counts);
        let dropped_events = dropped.iter().map(|it| it.range.events).fold(counts.dropped, u64::saturating_add);
        OfGuest { dropped, dropped_events, rejected_events: counts.rejected, guest }
    });
    let overview = Overview { root: &table.root, partitions: rows, guest };
    match arguments.json {
        true => writeln!(out, "{}", serde_json::to_string(&overview)?)?,
        false => write(&overview, io::stdout().is_terminal(), out)?,
    }
    Ok(())
}

fn write(Overview { root, partitions, guest }: &Overview, has_bars: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut total = Summary::default();
    partitions.iter().for_each(|row| total.add(&row.summary));
    if !partitions.is_empty() {
        write_rows(partitions, guest.is_some(), has_bars, out)?;
        writeln!(out)?;
    }
    let (events, files) = (count(total.events, "event"), count(total.files, "file"));
    let partitions = count(partitions.len() as u64, "partition");
    writeln!(out, "{partitions} in {root}: {events}, {files}, {}", HumanBytes(total.bytes))?;
    if total.unknown_files > 0 {
        writeln!(out, "+? stands for the events of {} with no account.", count(total.unknown_files, "file"))?;
    }
    if total.files_in_use > 0 {
        writeln!(out, "The counts leave out {} in use.", count(total.files_in_use, "file"))?;
    }
    if let Some(OfGuest { guest, dropped, dropped_events, rejected_events }) =
        guest.as_ref().filter(|it| it.dropped_events + it.rejected_events > 0)
    {
        // Weir 0.1.0 counted a dropped event only if its whole batch was dropped.
        let (bound, events) = (if dropped.is_empty() { "" } else { "at least " }, count(*dropped_events, "event"));
        writeln!(
            out,
            "Chains with {guest:.12} also dropped {bound}{events}, and rejected {}.",
            HumanCount(*rejected_events)
        )?;
    }
    Ok(())
}

fn write_rows(rows: &[Row], has_guest: bool, has_bars: bool, out: &mut dyn Write) -> io::Result<()> {
    let numbers = ["EVENTS", "FILES", "SIZE", "LATE"].into_iter().chain(has_guest.then_some("TOUCHED"));
    let heading =
        Vec::from_iter(["PARTITION"].into_iter().chain(numbers).chain(has_bars.then_some("")).chain(["STATE"]));
    let most = rows.iter().map(|row| row.summary.events).max().unwrap_or(0).max(1);
    let cells = |Row { partition, summary, standing, touched }: &Row| {
        let mut cells = vec![
            if partition.is_empty() { ".".to_owned() } else { plain(partition) },
            format!("{}{}", HumanCount(summary.events), if summary.unknown_files > 0 { "+?" } else { "" }),
            HumanCount(summary.files).to_string(),
            HumanBytes(summary.bytes).to_string(),
            HumanCount(summary.late).to_string(),
        ];
        cells.extend(touched.as_ref().map(|touched| HumanCount(touched.events).to_string()));
        cells.extend(has_bars.then(|| "█".repeat(summary.events.saturating_mul(BAR).div_ceil(most) as usize)));
        cells.push(plain(&standing.to_string()));
        cells
    };
    let mut rows: Vec<_> = rows.iter().map(cells).collect();
    for column in 1..5 + usize::from(has_guest) {
        let width = rows.iter().map(|row| row[column].len()).fold(heading[column].len(), usize::max);
        rows.iter_mut().for_each(|row| row[column] = format!("{:>width$}", row[column]));
    }
    super::table::write(&heading, rows, out)
}

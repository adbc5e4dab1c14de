//! Says what `weir init` has found and written, and what to run next.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use weir_core::config::Zone;
use weir_core::text::escape::{self, plain, quoted};
use weir_parquet::schema::Schema;

use super::configuration::{Job, PARTITION_COLUMN};
use super::draft::Trial;
use super::format::Format;
use super::request::Request;
use crate::cli::count;

const MOST_COLUMNS_SHOWN: usize = 30;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    configuration: PathBuf,
    schema: PathBuf,
    table: &'a str,
    format: &'static str,
    time_field: Option<&'a str>,
    other_time_fields: Vec<String>,
    time_zone: Zone,
    columns: Vec<Value>,
    sample: Trial,
    notes: Vec<String>,
    next: [String; 3],
    query: String,
    #[serde(skip)]
    time: String,
    #[serde(skip)]
    column_lines: Vec<String>,
    #[serde(skip)]
    engine: &'static str,
}

impl<'a> Report<'a> {
    pub fn new(
        job: &'a Job,
        format: &Format,
        other_time_fields: Vec<String>,
        schema: &Schema,
        sample: Trial,
        notes: Vec<String>,
    ) -> Self {
        let (request, (engine, table)) = (job.request, table_in_sql(job.request));
        let file = quoted(&request.configuration_file().to_string_lossy());
        let sample_file = request.flags.sample.as_ref().filter(|file| file.is_file());
        let sample_file = sample_file.and_then(|file| std::path::absolute(file).ok());
        let tried = sample_file.map_or("--live 3".to_owned(), |file| quoted(&file.to_string_lossy()));
        Self {
            configuration: request.configuration_file(),
            schema: request.schema_file(),
            table: &request.table,
            format: format.name(),
            time_field: job.time.field(),
            other_time_fields,
            time_zone: request.zone,
            columns: schema.columns.iter().map(|it| json!({"name": it.name, "type": it.r#type.to_string()})).collect(),
            sample,
            notes,
            next: [
                format!("weir try -f {file} {tried}"),
                format!("weir run -f {file} --drain"),
                format!("weir run -f {file}"),
            ],
            query: format!("SELECT {PARTITION_COLUMN}, count(*) FROM {table} GROUP BY 1 ORDER BY 1;"),
            time: job.time.to_string(),
            column_lines: schema.columns.iter().map(|it| format!("{} {}", it.name, it.r#type)).collect(),
            engine,
        }
    }

    pub fn print(&self, as_json: bool) -> Result<()> {
        let mut out = io::stdout().lock();
        if as_json {
            return Ok(writeln!(out, "{}", escape::json(self)?)?);
        }
        self.lines().iter().try_for_each(|line| writeln!(out, "{}", plain(line)))?;
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        let Trial { events, rows, dropped, .. } = self.sample;
        let dropped = if dropped > 0 { format!(", and {dropped} dropped") } else { String::new() };
        let mut lines = vec![
            format!("Wrote {} and {}.", self.configuration.display(), self.schema.display()),
            String::new(),
            format!("  format   {}", self.format),
            format!("  sample   {}, which gave {}{dropped}", count(events, "event"), count(rows, "row")),
            format!("  time     {}, with days in {}", self.time, self.time_zone),
        ];
        if !self.other_time_fields.is_empty() {
            lines.push(format!("           --time-field could also be: {}", self.other_time_fields.join(", ")));
        }
        lines.push(format!("  table    {}, in Parquet, with a partition for each day", self.table));
        for (index, column) in self.column_lines.iter().take(MOST_COLUMNS_SHOWN).enumerate() {
            lines.push(format!("  {:<9}{column}", if index == 0 { "columns" } else { "" }));
        }
        let more = self.column_lines.len().saturating_sub(MOST_COLUMNS_SHOWN);
        lines.extend((more > 0).then(|| format!("           and {more} more")));
        lines.extend(self.notes.iter().flat_map(|note| [String::new(), note.clone()]));
        let [try_out, drain, run] = &self.next;
        let next = [
            ("See the rows that some events would give:", try_out),
            ("Deliver the events that are there now:", drain),
            (&*format!("Count the rows of each day, in {}:", self.engine), &self.query),
            ("Keep the table up to date:", run),
        ];
        lines.push(String::new());
        lines.extend(next.into_iter().flat_map(|(purpose, command)| [purpose.to_owned(), format!("  {command}")]));
        lines
    }
}

/// An engine that can read the table as it is, and the table in that engine's `FROM`.
fn table_in_sql(request: &Request) -> (&'static str, String) {
    let name = |name: &str| format!("`{}`", name.replace('`', "``"));
    match (&request.hive, request.table.strip_prefix("file:")) {
        (Some(hive), _) => ("Hive or Spark", format!("{}.{}", name(&hive.database), name(&hive.name))),
        (None, Some(folder)) => ("DuckDB", duckdb_table(folder.strip_prefix("//").unwrap_or(folder), PARTITION_COLUMN)),
        (None, None) => ("Spark", format!("parquet.{}", name(&request.table))),
    }
}

/// A local Parquet table as DuckDB's `FROM` names it. The glob leaves out `_weir`, where files are not yet published.
pub fn duckdb_table(folder: &str, partition_column: &str) -> String {
    let escape = |character| match character {
        '[' | '*' | '?' => format!("[{character}]"),
        '\'' => "''".to_owned(),
        _ => character.to_string(),
    };
    let folder = String::from_iter(folder.chars().map(escape));
    format!("read_parquet('{folder}/{partition_column}=*/*.parquet', hive_partitioning = true)")
}

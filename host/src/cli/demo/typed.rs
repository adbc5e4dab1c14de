//! The demo's second job, which reads the same logs into a Parquet table.
//!
//! It has a configuration of its own, so that `agent.conf` stays the reference job.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::Value;
use weir_parquet::file::Reader;
use weir_parquet::row::to_json_columns;

use super::{for_folder, visible};
use crate::cli::count;
use crate::cli::init::duckdb_table;

const CONFIGURATION: &str = include_str!("typed.conf");
const SCHEMA: &str = include_str!("typed.schema");
const PARTITION_COLUMN: &str = "event_date";

/// What the published files hold.
#[derive(Serialize)]
pub struct TypedTable {
    folder: PathBuf,
    rows: u64,
    bytes: u64,
    query: String,
    /// Each column of one row, with its type.
    #[serde(skip)]
    example: Vec<(String, Value)>,
}

/// Writes the job's files, and returns its configuration. The files of an earlier demo stay, since the user may have
/// added a column.
pub fn set_up(folder: &Path) -> anyhow::Result<PathBuf> {
    let file = folder.join("typed.conf");
    if !file.exists() {
        fs::write(folder.join("typed.schema"), SCHEMA)?;
        fs::write(&file, for_folder(CONFIGURATION, folder)?)?;
    }
    Ok(file)
}

impl TypedTable {
    pub fn read(demo: &Path) -> io::Result<Self> {
        let folder = demo.join("typed");
        let query = format!(
            "SELECT {PARTITION_COLUMN}, attr.area, count(*) AS starts FROM {} GROUP BY ALL ORDER BY ALL;",
            duckdb_table(&folder.to_string_lossy(), PARTITION_COLUMN)
        );
        let entries = if folder.exists() { visible(&folder)? } else { Vec::new() };
        let mut partitions = Vec::from_iter(entries.iter().map(fs::DirEntry::path));
        partitions.sort();
        let mut table = Self { folder, rows: 0, bytes: 0, query, example: Vec::new() };
        for partition in partitions {
            visible(&partition)?.iter().try_for_each(|file| table.add(File::open(file.path())?))?;
        }
        Ok(table)
    }

    fn add(&mut self, file: File) -> io::Result<()> {
        self.bytes += file.metadata()?.len();
        let (mut reader, mut first) = (Reader::open(file)?, None);
        while reader.read(|row| {
            self.rows += 1;
            first.get_or_insert_with(|| row.to_vec());
        })? {}
        if let Some(row) = first.filter(|_| self.example.is_empty()) {
            let schema = &reader.spec.schema;
            let columns = to_json_columns(&row, schema)?.into_iter().zip(&schema.columns);
            self.example =
                columns.map(|((name, value), column)| (format!("{name} {}", column.r#type), value)).collect();
        }
        Ok(())
    }

    pub fn show(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let (rows, bytes, folder) = (count(self.rows, "row"), ByteSize(self.bytes), self.folder.display());
        writeln!(out, "A second job, typed.conf, wrote the same lines as a typed table, in {folder}.")?;
        writeln!(out, "It has {rows} in {bytes} of Parquet. These are its columns, and one row:\n")?;
        self.example.iter().try_for_each(|(column, value)| writeln!(out, "  {column}\n    {value}"))?;
        writeln!(out, "\nCount the starts by day and area, in DuckDB:\n  {}\n", self.query)
    }
}

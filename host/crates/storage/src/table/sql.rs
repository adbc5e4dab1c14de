//! The statements that declare a table, and add its partitions, in Hive or Spark SQL.
//!
//! The shells of Hive and Spark split a script at `;` and expand `${…}` before they parse it, so both are escaped in
//! values.

use std::collections::HashMap;

use anyhow::{Result, bail};
use weir_parquet::schema::Schema;

use super::Table;
use super::layout::{DEFAULT_PARTITION, unescape};
use crate::store::Location;

pub struct Statements {
    table: String,
    root: String,
    /// The column of each folder level below the root, if the level has one.
    columns: Vec<Option<Column>>,
    /// For each set of column values that has been added, the folder that it came from.
    added: HashMap<String, String>,
}

struct Column {
    quoted: String,
    /// The column's folders are named `name=value`. Otherwise they are named by the bare value.
    is_in_path: bool,
}

impl Statements {
    /// `names`, if there are any, are the columns of the path's last folder levels.
    pub fn new(table: &Table, hive_table: &str, names: &[String]) -> Result<Self> {
        let shape = &table.only_sink()?.shape;
        let (levels, path) = (shape.columns(), table.root.join(&shape.folders));
        if levels.is_empty() {
            bail!(
                "all files are in one folder, so there are no partitions to add\n  \
                 help: declare the table with no PARTITIONED BY, and with LOCATION {}",
                literal(&url_of(&table.root))
            );
        }
        let Some(first_given) = levels.len().checked_sub(names.len()) else {
            bail!(
                "--columns has more names than {path} has folders with escapes\n  help: give at most {}",
                levels.len()
            );
        };
        let mut columns = Vec::new();
        for (depth, &(written, varies)) in levels.iter().enumerate() {
            let name = depth.checked_sub(first_given).map(|index| names[index].as_str()).or(written);
            let follows_a_column = columns.iter().any(Option::is_some);
            if name.is_none() && ((varies && follows_a_column) || (!follows_a_column && depth + 1 == levels.len())) {
                let example = Vec::from_iter((1..=levels.len()).map(|number| format!("column{number}"))).join(",");
                bail!(
                    "{path} has folders that are not written name=value, so Hive's columns are not known\n  \
                     help: name the last folders in their order, as with --columns {example}"
                );
            }
            let quoted = name.map(identifier).transpose()?;
            columns.push(quoted.map(|quoted| Column { quoted, is_in_path: written.is_some() }));
        }
        let parts: Result<Vec<_>> = hive_table.split('.').map(identifier).collect();
        Ok(Self { table: parts?.join("."), root: url_of(&table.root), columns, added: HashMap::new() })
    }

    /// The statement for one partition. `None` if a column's value is empty or is Hive's default partition, since Hive
    /// accepts neither in a statement.
    pub fn add(&mut self, partition: &str) -> Result<Option<String>> {
        let names: Vec<_> = partition.split('/').collect();
        let pair = |(column, name): (&Column, &&str)| {
            let value = if column.is_in_path { name.split_once('=')?.1 } else { name };
            (!["", DEFAULT_PARTITION].contains(&value))
                .then(|| format!("{}={}", column.quoted, literal(&unescape(value))))
        };
        let named = self.columns.iter().zip(&names).filter_map(|(column, name)| Some((column.as_ref()?, name)));
        let pairs = named.map(pair).collect::<Option<Vec<_>>>().filter(|_| names.len() == self.columns.len());
        let Some(values) = pairs.map(|pairs| pairs.join(", ")) else { return Ok(None) };
        if let Some(other) = self.added.insert(values.clone(), partition.to_owned()) {
            bail!(
                "{other:?} and {partition:?} would both be the partition ({values})\n  \
                 help: name one folder as an argument, or give every folder a column with --columns"
            );
        }
        let (table, location) = (&self.table, literal(&format!("{}/{partition}", self.root)));
        Ok(Some(format!("ALTER TABLE {table} ADD IF NOT EXISTS PARTITION ({values}) LOCATION {location};")))
    }
}

impl Table {
    /// The statement that declares the table, whose Parquet files have these columns.
    pub fn create_statement(&self, hive_table: &str, schema: &Schema) -> Result<String> {
        let name = hive_table.split('.').map(identifier).collect::<Result<Vec<_>>>()?.join(".");
        let keys = self.only_sink()?.partition_columns();
        let mut schema = schema.clone();
        schema.columns.retain(|column| !keys.iter().any(|key| key.eq_ignore_ascii_case(&column.name)));
        let keys = keys.into_iter().map(|key| Ok(identifier(key)? + " STRING")).collect::<Result<Vec<_>>>()?;
        let partitioned =
            if keys.is_empty() { String::new() } else { format!("PARTITIONED BY ({})\n", keys.join(", ")) };
        let (columns, location) = (schema.to_sql(), literal(&url_of(&self.root)));
        Ok(format!(
            "CREATE EXTERNAL TABLE {name} (\n{columns}\n)\n{partitioned}STORED AS PARQUET\nLOCATION {location};"
        ))
    }
}

/// Hadoop reads a location as a path, so nothing in the URL is percent-encoded. A proxy user is left out.
pub(super) fn url_of(root: &Location) -> String {
    let (scheme, authority) = root.site().split_once("://").unwrap_or(("file", ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{host}{}", root.path().trim_end_matches('/'))
}

fn identifier(name: &str) -> Result<String> {
    let name = name.trim();
    let bare = name.strip_prefix('`').and_then(|name| name.strip_suffix('`')).unwrap_or(name);
    if bare.is_empty() || !bare.chars().all(|it| it.is_alphanumeric() || "_-".contains(it)) {
        bail!("{name:?} cannot name a table or a column\n  help: use letters, digits and _, as in ods.start_log");
    }
    Ok(format!("`{bare}`"))
}

fn literal(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\0'..='\x1f' | '\x7f' | '\'' | '"' | '\\' | ';' | '$' | '`' => format!("\\{:03o}", u32::from(character)),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    });
    format!("'{}'", String::from_iter(escaped))
}

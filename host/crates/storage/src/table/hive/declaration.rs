//! Creates a sink's Hive table and changes its columns, unless an existing table does not describe the sink's files.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

use super::columns::{merged, without_nested_changes};
use super::formats::FileFormat;
use super::{AvroRecords, HiveTable};
use crate::format::avro::EVENT_SCHEMA;
use crate::hive::{Client, Column, Definition, Refusal, Table};
use crate::store::{Access, Store};
use crate::table::TableSink;
use crate::table::sql::url_of;

/// How often a change is tried. The metastore may refuse one of two agents that change a table at once.
const TRIES: usize = 2;
const ALLOW_TYPE_CHANGES: &str = " (help: set hive.metastore.disallow.incompatible.col.type.changes = false in the \
    metastore's hive-site.xml, or drop the external table, which Weir then creates again with all its partitions)";
const OTHER_TABLE: &str = "help: name a new table in hive.table, which Weir creates";

pub struct Declaration<'a> {
    pub sink: &'a TableSink,
    pub hive: &'a HiveTable,
}

impl Declaration<'_> {
    /// The columns of a new table, and its Avro schema if it has one. Fails if the table cannot be created.
    fn of_new_table(&self, client: &mut Client) -> Result<(Vec<Column>, Option<String>)> {
        let name = &self.hive.metastore.table;
        ensure!(
            client.has_database()?,
            "the metastore has no database {} (help: create it, or correct hive.database)",
            name.database
        );
        Ok(match (&self.sink.typed, FileFormat::of(self.sink.format), &self.hive.avro) {
            (Some(typed), ..) => (merged(Vec::new(), typed.schema()?, &self.hive.keys.names)?, None),
            (_, FileFormat::Avro, AvroRecords::Events) => {
                let columns = vec![Column::new("headers", "map<string,string>"), Column::new("body", "binary")];
                (columns, Some(EVENT_SCHEMA.to_owned()))
            }
            // Hive takes the columns from the Avro schema.
            (_, FileFormat::Avro, AvroRecords::Bodies(Some(fetch))) => (Vec::new(), Some(fetch()?)),
            (_, FileFormat::Avro, AvroRecords::Bodies(None)) => bail!(
                "there is no table {name}, and only the events name their Avro schema (help: create the table, or \
                 set serializer.schemaURL)"
            ),
            _ => (vec![Column::new("line", "string")], None),
        })
    }

    /// Returns the new table, which another agent may have created first.
    pub fn create(&self, client: &mut Client, store: &dyn Store) -> Result<Table> {
        let ((columns, avro_schema), name) = (self.of_new_table(client)?, &self.hive.metastore.table);
        store.make_folder(&self.sink.root, Access::Everyone)?;
        let outcome = client.create_table(Definition {
            columns,
            partition_keys: self.hive.keys.names.iter().map(|name| Column::new(name, "string")).collect(),
            format: FileFormat::of(self.sink.format).classes(),
            location: &url_of(&self.sink.root),
            parameters: avro_schema.iter().map(|schema| ("avro.schema.literal", schema.as_str())).collect(),
        });
        let refusal = Refusal::of(outcome)?;
        if refusal.is_none() {
            tracing::info!("{}: the Hive table {name} is created", self.sink.name);
        }
        let failure = || refusal.map_or_else(|| anyhow!("it is dropped at once"), Error::new);
        client.table()?.ok_or_else(failure).with_context(|| format!("cannot create the Hive table {name}"))
    }

    /// Adds the columns, fields and width that the table lacks. Returns the table as it is then, and the reason if it
    /// still lacks some.
    pub fn update(&self, client: &mut Client, mut table: Table) -> Result<(Table, Option<Error>)> {
        let (name, mut refusal) = (&self.hive.metastore.table, None);
        for _ in 0..TRIES {
            let Some(columns) = self.new_columns(&table)? else { return Ok((table, None)) };
            refusal = Refusal::of(client.change_columns(table.with_columns(&columns)))?;
            // Hive 2 takes any change inside a struct for an incompatible type. The other changes need not wait.
            let plain = without_nested_changes(&table.columns(), columns);
            if refusal.is_none()
                || (plain != table.columns()
                    && Refusal::of(client.change_columns(table.with_columns(&plain)))?.is_none())
            {
                tracing::info!("{}: the Hive table {name} has new or wider columns", self.sink.name);
            }
            // The table is read again, because another agent's change may have replaced this one.
            table = client.table()?.with_context(|| format!("the Hive table {name} is dropped"))?;
        }
        let cause = refusal.map_or("the metastore does not keep them".to_owned(), |refusal| refusal.to_string());
        let help = if cause.contains("incompatible") { ALLOW_TYPE_CHANGES } else { "" };
        let failure = self.new_columns(&table)?.map(|_| anyhow!("cannot change the columns of {name}: {cause}{help}"));
        Ok((table, failure))
    }

    /// The columns that an existing table needs, if they differ from those that it has. Fails if the table does not
    /// describe the sink's files. The columns of a table of lines or of Avro are the user's affair.
    fn new_columns(&self, table: &Table) -> Result<Option<Vec<Column>>> {
        let schema = self.sink.typed.as_ref().map(|typed| typed.schema()).transpose()?;
        let changed = self.check(table).and_then(|()| {
            let Some(schema) = schema else { return Ok(None) };
            let columns = Some(merged(table.columns(), schema, &self.hive.keys.names)?);
            let columns = columns.filter(|columns| *columns != table.columns());
            let is_of_spark = table.parameter("spark.sql.sources.provider").is_some_and(|it| it != "hive");
            ensure!(
                columns.is_none() || !is_of_spark,
                "it lacks some of the sink's columns, and Spark keeps the columns of a table that was declared with \
                 USING (help: add the columns in Spark, or declare the table with STORED AS PARQUET)"
            );
            Ok(columns)
        });
        changed.map_err(|error| {
            error.context(format!("the Hive table {} does not fit the sink", self.hive.metastore.table))
        })
    }

    pub fn check(&self, table: &Table) -> Result<()> {
        let is_transactional = table.parameter("transactional").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let has_handler = table.parameter("storage_handler").or(table.parameter("table_type")).is_some();
        ensure!(
            !(table.location().is_empty() || is_transactional || has_handler || table.has_buckets()),
            "it is a view, is transactional, has buckets or has a storage handler ({OTHER_TABLE})"
        );
        let (own, location) = (&self.sink.root, self.hive.metastore.hadoop.locate(table.location()));
        ensure!(
            location.is_ok_and(|it| it.path() == own.path() && url_of(&it).eq_ignore_ascii_case(&url_of(own))),
            "its location is {}, and the sink writes to {} ({OTHER_TABLE}, or write that location in hdfs.path)",
            table.location(),
            url_of(own)
        );
        let (format, class) = (FileFormat::of(self.sink.format), table.input_format());
        ensure!(format.is_read_by(class), "it is read by {class}, and the sink writes {format} files ({OTHER_TABLE})");
        let keys = Vec::from_iter(table.partition_keys().iter().map(|key| key.name.to_lowercase()));
        ensure!(
            keys == self.hive.keys.names,
            "it is partitioned by ({}), and the sink's folders by ({}) ({OTHER_TABLE}, or set hive.partitionColumns)",
            keys.join(", "),
            self.hive.keys.names.join(", ")
        );
        Ok(())
    }
}

impl HiveTable {
    /// Says what an agent would do in the metastore, and changes nothing.
    pub fn report(&self, sink: &TableSink) -> Result<String> {
        let (declaration, name) = (Declaration { sink, hive: self }, &self.metastore.table);
        let (mut client, table) = self.metastore.open(&|| false)?;
        let state = match table {
            Some(table) => declaration.new_columns(&table)?.map_or("exists", |_| "will get new or wider columns"),
            None => declaration.of_new_table(&mut client).map(|_| "will be created")?,
        };
        let limit = sink.typed.as_ref().and_then(|typed| typed.limit_of_readers());
        let limit = limit.map(|limit| format!(". {limit}")).unwrap_or_default();
        Ok(format!("the Hive table {name} {state} at {}{limit}", client.server))
    }
}

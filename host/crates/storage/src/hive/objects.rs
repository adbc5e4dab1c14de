//! The metastore's tables and partitions. The numbers are the ids of fields in Hive's `hive_metastore.thrift`.

use super::TableName;
use super::thrift::{STRING, STRUCT, Struct, Value};

const STORAGE: i16 = 7;

/// A table as the metastore has it, with all its fields.
#[derive(Clone)]
pub struct Table(pub(super) Struct);

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// As the metastore writes it, such as `array<string>`.
    pub r#type: String,
    pub comment: Option<String>,
}

/// The Java classes with which Hive reads and writes a table's files.
pub struct StorageFormat {
    pub input_format: &'static str,
    pub output_format: &'static str,
    pub serde: &'static str,
    pub serde_parameters: &'static [(&'static str, &'static str)],
}

/// What `CREATE EXTERNAL TABLE` says.
pub struct Definition<'a> {
    pub columns: Vec<Column>,
    pub partition_keys: Vec<Column>,
    pub format: StorageFormat,
    pub location: &'a str,
    pub parameters: Vec<(&'a str, &'a str)>,
}

impl Table {
    pub(super) fn external(name: &TableName, owner: &str, definition: Definition) -> Self {
        let Definition { columns, partition_keys, format, location, mut parameters } = definition;
        let serde = Struct::default().with(2, format.serde).with(3, Value::map(format.serde_parameters));
        let storage = Struct::default()
            .with(1, list_of(&columns))
            .with(2, location)
            .with(3, format.input_format)
            .with(4, format.output_format)
            .with(6, -1) // No buckets.
            .with(7, serde)
            .with(8, Value::list(STRING, Vec::<Value>::new()))
            .with(9, Value::list(STRUCT, Vec::<Value>::new()))
            .with(10, Value::map(&[]));
        // Without this parameter the metastore makes a managed table, whose files `DROP TABLE` deletes.
        parameters.push(("EXTERNAL", "TRUE"));
        let table = Struct::default().with(1, &*name.table).with(2, &*name.database).with(3, owner);
        let table = table.with(STORAGE, storage).with(8, list_of(&partition_keys));
        Self(table.with(9, Value::map(&parameters)).with(12, "EXTERNAL_TABLE"))
    }

    /// In seconds since the epoch.
    pub fn created(&self) -> i64 {
        self.0.number(4)
    }

    pub fn columns(&self) -> Vec<Column> {
        columns_in(self.0.part(STORAGE).items(1))
    }

    pub fn with_columns(&self, columns: &[Column]) -> Self {
        Self(self.0.clone().with(STORAGE, self.0.part(STORAGE).clone().with(1, list_of(columns))))
    }

    pub fn partition_keys(&self) -> Vec<Column> {
        columns_in(self.0.items(8))
    }

    /// Empty for a view.
    pub fn location(&self) -> &str {
        self.0.part(STORAGE).text(2)
    }

    pub fn input_format(&self) -> &str {
        self.0.part(STORAGE).text(3)
    }

    pub fn has_buckets(&self) -> bool {
        self.0.part(STORAGE).number(6) > 0
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.0.items(9).chunks_exact(2).find(|pair| pair[0].text() == name).map(|pair| pair[1].text())
    }

    /// A partition with the table's columns and format.
    pub(super) fn partition(&self, values: &[String], location: &str) -> Struct {
        let partition = Struct::default().with(1, Value::list(STRING, values.iter().map(String::as_str)));
        let partition = partition.with(2, self.0.text(2)).with(3, self.0.text(1));
        partition.with(6, self.0.part(STORAGE).clone().with(2, location)).with(7, Value::map(&[]))
    }
}

impl Column {
    pub fn new(name: &str, r#type: &str) -> Self {
        Self { name: name.to_owned(), r#type: r#type.to_owned(), comment: None }
    }
}

fn columns_in(list: &[Value]) -> Vec<Column> {
    let column = |fields: &Struct| Column {
        comment: Some(fields.text(3).to_owned()).filter(|comment| !comment.is_empty()),
        ..Column::new(fields.text(1), fields.text(2))
    };
    list.iter().map(Value::fields).map(column).collect()
}

fn list_of(columns: &[Column]) -> Value {
    let fields = |column: &Column| {
        let fields = Struct::default().with(1, &*column.name).with(2, &*column.r#type);
        column.comment.iter().fold(fields, |fields, comment| fields.with(3, &**comment))
    };
    Value::list(STRUCT, columns.iter().map(fields))
}

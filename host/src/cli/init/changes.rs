//! The change streams of Maxwell, Canal and Debezium. Each changed row becomes one row of the table.
//!
//! If the stream has one table, that table's columns become a struct. If it has several, they become a map of strings,
//! which also fits the tables that the sample does not have.

use std::collections::BTreeSet;

use weir_parquet::fill::TimeRules;
use weir_parquet::infer::Inference;
use weir_parquet::schema::Type;
use weir_parse::json::Node;

use super::columns::Columns;
use super::configuration::Step;
use super::draft::Line;
use super::fields::{count_objects, for_each_object, member, text};

/// The header for the place of a row in Canal's message.
const ROW_INDEX: &str = "rowIndex";

#[derive(Clone, Copy, PartialEq)]
pub enum ChangeStream {
    Maxwell,
    Canal,
    Debezium {
        /// Whether messages are `{"schema": …, "payload": …}`.
        has_envelope: bool,
    },
}

fn has_all(object: Node, paths: &[&str]) -> bool {
    paths.iter().all(|path| member(object, path).is_some())
}

impl ChangeStream {
    /// Heartbeats and DDL may be most of a quiet stream, so a quarter of the messages is enough.
    pub fn recognise(sample: &[Line]) -> Option<Self> {
        let objects = count_objects(sample, |_| true);
        let streams = [Self::Canal, Self::Maxwell, Self::debezium(sample)];
        streams.into_iter().find(|stream| count_objects(sample, |it| stream.has_written(it)) * 4 >= objects.max(1))
    }

    pub fn debezium(sample: &[Line]) -> Self {
        Self::Debezium { has_envelope: count_objects(sample, |it| has_all(it, &["schema", "payload"])) > 0 }
    }

    fn has_written(self, message: Node) -> bool {
        match self {
            Self::Maxwell => {
                let kind = member(message, "type").map(|kind| text(kind.value())).unwrap_or_default();
                has_all(message, &["database", "table", "ts", "data"])
                    && ["insert", "update", "delete"].iter().any(|end| kind.ends_with(end))
            }
            Self::Canal => has_all(message, &["database", "table", "type", "isDdl", "es"]),
            Self::Debezium { .. } => {
                let change = member(message, "payload").unwrap_or(message);
                has_all(change, &["op", "source"]) && ["before", "after"].iter().any(|it| has_all(change, &[it]))
            }
        }
    }

    /// The time at which the database made the change. Debezium's is 0 in some snapshots, which have only `ts_ms`.
    pub fn time_field(self) -> &'static str {
        match self {
            Self::Maxwell => "ts",
            Self::Canal => "es",
            Self::Debezium { .. } => "source.ts_ms, ts_ms",
        }
    }

    /// The paths that may name the database, and those that may name the table.
    fn name_fields(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Maxwell | Self::Canal => (&["database"], &["table"]),
            Self::Debezium { .. } => (&["source.schema", "source.db"], &["source.table", "source.collection"]),
        }
    }

    pub fn steps(self, source_table: Option<&str>) -> Vec<Step> {
        let mut steps = Vec::new();
        if self == (Self::Debezium { has_envelope: true }) {
            let step =
                Step::new("payload", "reshape", "Take each change out of its envelope, which repeats the schema.");
            steps.push(step.with("template", "%{field:payload}").with("onError", "keep"));
        }
        let step =
            Step::new("tombstones", "filter", "Drop tombstones, which only follow a delete that has its own row.");
        steps.push(step.with("matches", r"^\s*(null)?\s*$").with("excludeEvents", true));
        let step = Step::new("changes", "filter", "Keep the changes of rows, and drop DDL and heartbeats.");
        steps.push(match self {
            Self::Maxwell => step.with("field", "type").with("equals", "insert, update, delete, bootstrap-insert"),
            Self::Canal => step.with("required", "data"),
            Self::Debezium { .. } => step.with("field", "op").with("equals", "c, u, d, r, t"),
        });
        if let Some(name) = source_table {
            let (database, table) = name.rsplit_once('.').map_or((None, name), |(it, table)| (Some(it), table));
            let only = |name, comment, paths: &[&str], value: &str| {
                Step::new(name, "filter", comment).with("field", paths.join(", ")).with("equals", value)
            };
            let (databases, tables) = self.name_fields();
            steps.extend(database.map(|it| only("database", "Drop the changes of other databases.", databases, it)));
            steps.push(only("table", "Drop the changes of other tables.", tables, table));
        }
        if self == Self::Canal {
            let step = Step::new("rows", "split", "Make an event of each row. Its old values are old[row_index].");
            steps.push(step.with("field", "data").with("keepParent", true).with("indexHeader", ROW_INDEX));
        }
        steps
    }

    /// Gives the columns that hold rows their types, which the envelope's fields alone cannot show.
    pub fn shape(self, columns: &mut Columns, events: &[Line], times: &TimeRules, notes: &mut Vec<String>) {
        let strings = || Type::Map(Type::String.into(), Type::String.into());
        let tables = self.tables(events);
        if let [first, _, ..] = &Vec::from_iter(&tables)[..] {
            let names = Vec::from_iter(tables.iter().take(10).map(String::as_str)).join(", ");
            notes.push(format!(
                "The sample has {} tables ({names}), so each row's values are a map of strings. For typed values, run \
                 weir init for each table, as with --source-table {first}.",
                tables.len()
            ));
        }
        let row = match self.row_type(events, times) {
            Some(Type::Struct(_)) if tables.len() > 1 => strings(),
            row => row.unwrap_or(Type::String),
        };
        match self {
            // `old` has only the values that changed. A struct could not tell "was null" from "did not change".
            Self::Maxwell => columns.set_all([("xoffset", Type::BigInt), ("data", row), ("old", strings())]),
            Self::Canal => {
                let old = Type::Array(strings().into());
                columns.set_all([("data", row), ("old", old), ("mysqlType", strings()), ("sqlType", strings())]);
                columns.add_header("row_index", Type::Int, ROW_INDEX);
            }
            Self::Debezium { .. } => columns.set_all([("before", row.clone()), ("after", row)]),
        }
    }

    fn tables(self, events: &[Line]) -> BTreeSet<String> {
        let (mut names, (databases, tables)) = (BTreeSet::new(), self.name_fields());
        for_each_object(events, |change| {
            let values =
                |paths: &'static [&str]| paths.iter().filter_map(|path| Some(text(member(change, path)?.value())));
            let parts = [databases, tables].into_iter().filter_map(|paths| values(paths).find(|it| !it.is_empty()));
            names.insert(Vec::from_iter(parts).join("."));
        });
        names
    }

    /// `None` if no row is an object, as with MongoDB, whose documents are strings.
    fn row_type(self, events: &[Line], times: &TimeRules) -> Option<Type> {
        let (mut inference, mut declared) = (Inference::new(times), std::collections::HashMap::new());
        for_each_object(events, |change| {
            let rows = ["data", "after", "before"].into_iter().filter_map(|name| member(change, name));
            rows.filter(|row| row.value()[0] == b'{').for_each(|row| _ = inference.add(row.value()));
            let types = member(change, "mysqlType").into_iter().flat_map(Node::children);
            declared.extend(types.map(|it| (weir_parquet::schema::identifier(&text(it.key())), text(it.value()))));
        });
        let mut fields = inference.schema()?.columns;
        for field in &mut fields {
            field.r#type = declared.get(&field.name).map_or(field.r#type.clone(), |name| type_of_mysql(name));
        }
        Some(Type::Struct(fields))
    }
}

/// Canal writes every value as a string, and each column's type beside it, such as `bigint(20) unsigned`.
fn type_of_mysql(name: &str) -> Type {
    let name = name.to_ascii_lowercase();
    match name.split(['(', ' ']).next().unwrap_or_default() {
        _ if name.contains("zerofill") => Type::String,
        "bigint" if name.contains("unsigned") => Type::Decimal { precision: 20, scale: 0 },
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Type::BigInt,
        "float" | "double" => Type::Double,
        "decimal" => name.find(')').and_then(|end| name[..=end].parse().ok()).unwrap_or(Type::String),
        "date" => Type::Date,
        "datetime" | "timestamp" => Type::Timestamp,
        _ => Type::String,
    }
}

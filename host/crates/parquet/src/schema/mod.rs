//! A table's columns, with Hive's types.

mod evolution;
mod parse;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

pub use self::parse::SchemaError;

/// How many structs, arrays and maps may be inside each other.
pub const MAX_DEPTH: usize = 32;
/// How many columns of plain values a schema may have, at all depths. Each needs buffers while a file is written.
pub const MAX_LEAVES: usize = 2000;

/// At least one column. Its stored form is a column list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Schema {
    pub columns: Vec<Field>,
}

/// A column, or a field of a struct. Any of them may be null.
#[derive(Clone, Debug, Eq)]
pub struct Field {
    pub name: String,
    pub r#type: Type,
    /// Only a metastore is told the comment. It is neither stored nor compared.
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Varchar(u16),
    Char(u16),
    Binary,
    Date,
    Timestamp,
    Array(Box<Type>),
    /// The keys are never structs, arrays or maps.
    Map(Box<Type>, Box<Type>),
    Struct(Vec<Field>),
}

/// The types that a single word names.
const PLAIN_TYPES: [(&str, Type); 11] = [
    ("BOOLEAN", Type::Boolean),
    ("TINYINT", Type::TinyInt),
    ("SMALLINT", Type::SmallInt),
    ("INT", Type::Int),
    ("BIGINT", Type::BigInt),
    ("FLOAT", Type::Float),
    ("DOUBLE", Type::Double),
    ("STRING", Type::String),
    ("BINARY", Type::Binary),
    ("DATE", Type::Date),
    ("TIMESTAMP", Type::Timestamp),
];

/// The form in which names are compared: in lower case, and with `_` for anything but a letter or a digit. So the field
/// `User-Agent` has the name of the column `user_agent`.
pub fn folded(name: &str) -> String {
    identifier(name).to_lowercase()
}

/// The name with `_` in place of each character that Hive allows in no field.
pub fn identifier(name: &str) -> String {
    name.chars().map(|it| if it.is_alphanumeric() { it } else { '_' }).collect()
}

impl Schema {
    /// The place of the column that has this name, as names are [compared](folded).
    pub fn position(&self, name: &str) -> Option<usize> {
        position(&self.columns, name)
    }

    /// The columns as `CREATE TABLE` needs them. Every name is quoted, since it may be a reserved word.
    pub fn to_sql(&self) -> String {
        self.lines("  ", Style::Sql)
    }

    /// The first column in which `is_meant` holds for a type, at any depth.
    pub fn column_with(&self, is_meant: impl Fn(&Type) -> bool) -> Option<&Field> {
        self.columns.iter().find(|column| column.r#type.leaves().into_iter().any(&is_meant))
    }

    fn lines(&self, indent: &str, style: Style) -> String {
        let line = |it: &Field| format!("{indent}{} {}", style.name(&it.name), Styled(&it.r#type, style));
        Vec::from_iter(self.columns.iter().map(line)).join(",\n")
    }
}

fn position(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| {
        let name = folded(name);
        fields.iter().position(|field| folded(&field.name) == name)
    })
}

impl Field {
    pub fn new(name: &str, r#type: Type) -> Self {
        Self { name: name.to_owned(), r#type, comment: None }
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.r#type) == (&other.name, &other.r#type)
    }
}

impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.r#type).hash(state);
    }
}

impl Type {
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// The type as a metastore stores it, such as `struct<uid:string,n:int>`.
    pub fn for_metastore(&self) -> String {
        Styled(self, Style::Metastore).to_string().to_lowercase()
    }

    /// The plain types inside this type, in the order of Parquet's columns.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Array(item) => item.leaves(),
            Self::Map(key, value) => [key.leaves(), value.leaves()].concat(),
            Self::Struct(fields) => fields.iter().flat_map(|field| field.r#type.leaves()).collect(),
            plain => vec![plain],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Sql,
    Metastore,
}

impl Style {
    fn name(self, name: &str) -> String {
        let is_bare = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if self == Self::Metastore || (self == Self::Plain && is_bare) { name.to_owned() } else { format!("`{name}`") }
    }
}

struct Styled<'a>(&'a Type, Style);

impl fmt::Display for Styled<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(r#type, style) = *self;
        let space = if style == Style::Metastore { "" } else { " " };
        match r#type {
            Type::Decimal { precision, scale } => write!(out, "DECIMAL({precision},{scale})"),
            Type::Varchar(length) => write!(out, "VARCHAR({length})"),
            Type::Char(length) => write!(out, "CHAR({length})"),
            Type::Array(item) => write!(out, "ARRAY<{}>", Self(item, style)),
            Type::Map(key, value) => write!(out, "MAP<{},{space}{}>", Self(key, style), Self(value, style)),
            Type::Struct(fields) => {
                for (index, Field { name, r#type, .. }) in fields.iter().enumerate() {
                    if index == 0 { out.write_str("STRUCT<") } else { write!(out, ",{space}") }?;
                    write!(out, "{}:{space}{}", style.name(name), Self(r#type, style))?;
                }
                out.write_char('>')
            }
            plain => PLAIN_TYPES.iter().filter(|(_, it)| it == plain).try_for_each(|(word, _)| out.write_str(word)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Styled(self, Style::Plain).fmt(out)
    }
}

/// Writes the column list, with a column on each line.
impl fmt::Display for Schema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.lines("", Style::Plain))
    }
}

impl From<Schema> for String {
    fn from(schema: Schema) -> Self {
        schema.to_string()
    }
}

impl TryFrom<String> for Schema {
    type Error = SchemaError;

    fn try_from(text: String) -> Result<Self, SchemaError> {
        text.parse()
    }
}

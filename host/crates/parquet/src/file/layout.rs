//! How a schema is laid out in Parquet: the types, the nesting and the writer's settings.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{Type as Node, TypePtr};

use super::{Codec, FileSpec, Readers};
use crate::schema::{Field, Type};

/// The footer's key for the file's spec. The number is the version of the spec's format.
pub const SPEC_KEY: &str = "weir.spec.1";
/// The memory that the dictionaries of all columns may take together, and as much again for their open pages.
const COLUMN_BUDGET: usize = 16 << 20;

/// The nesting of a value. Parquet stores only the leaves, which are numbered in the order of the schema.
pub enum Shape {
    Leaf(usize),
    Struct {
        fields: Vec<Shape>,
        leaves: Range<usize>,
    },
    /// An array, whose items have one part, or a map, whose items have two.
    List {
        parts: Vec<Shape>,
        leaves: Range<usize>,
    },
}

impl Shape {
    pub fn leaves(&self) -> Range<usize> {
        match self {
            &Self::Leaf(index) => index..index + 1,
            Self::Struct { leaves, .. } | Self::List { leaves, .. } => leaves.clone(),
        }
    }
}

/// Where a value is, in the terms of Parquet's definition and repetition levels.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    /// The definition level that says that the value is null.
    pub null: i16,
    /// How many lists are around the value.
    pub lists: i16,
}

impl Levels {
    pub fn in_struct(self) -> Self {
        Self { null: self.null + 1, ..self }
    }

    /// The level in between says that the list is empty.
    pub fn in_list(self) -> Self {
        Self { null: self.null + 2, lists: self.lists + 1 }
    }
}

impl FileSpec {
    pub(super) fn shapes(&self) -> Vec<Shape> {
        let mut next_leaf = 0;
        self.schema.columns.iter().map(|column| shape(&column.r#type, &mut next_leaf)).collect()
    }

    pub(super) fn message(&self) -> Result<TypePtr> {
        Node::group_type_builder("schema").with_fields(self.fields(&self.schema.columns)?).build().map(Arc::new)
    }

    pub(super) fn properties(&self) -> WriterProperties {
        let leaves: usize = self.schema.columns.iter().map(|column| column.r#type.leaves().len()).sum();
        let (share, is_current) = ((COLUMN_BUDGET / leaves).min(1 << 20), self.readers == Readers::Current);
        let metadata = [
            (SPEC_KEY, serde_json::to_string(self).expect("a spec has no map")),
            // Spark and Hive take these keys to mean that the calendar is Gregorian in all years. Without its key,
            // Spark fails any query that meets a time before 1582, such as Go's zero time.
            ("org.apache.spark.version", "3.1.0".to_owned()),
            ("writer.date.proleptic", "true".to_owned()),
        ];
        WriterProperties::builder()
            .set_compression(match self.codec {
                Codec::Zstd => Compression::ZSTD(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
                Codec::Gzip => Compression::GZIP(Default::default()),
                Codec::None => Compression::UNCOMPRESSED,
            })
            .set_dictionary_enabled(is_current)
            .set_dictionary_page_size_limit(share)
            .set_data_page_size_limit(share)
            .set_statistics_enabled(if is_current { EnabledStatistics::Page } else { EnabledStatistics::None })
            .set_offset_index_disabled(!is_current)
            .set_key_value_metadata(Some(metadata.map(|(key, value)| KeyValue::new(key.to_owned(), value)).into()))
            .build()
    }

    fn fields(&self, fields: &[Field]) -> Result<Vec<TypePtr>> {
        // Hive 1 looks for its own spelling of a name, which is in lower case.
        let name = |it: &Field| if self.readers == Readers::Hive1 { it.name.to_lowercase() } else { it.name.clone() };
        fields.iter().map(|field| self.node(&name(field), &field.r#type, Repetition::OPTIONAL)).collect()
    }

    fn node(&self, name: &str, r#type: &Type, repetition: Repetition) -> Result<TypePtr> {
        let group = |name, repetition, logical, fields| {
            let group = Node::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
            group.with_fields(fields).build().map(Arc::new)
        };
        let (logical, inner, parts) = match r#type {
            Type::Struct(fields) => return group(name, repetition, None, self.fields(fields)?),
            Type::Array(item) => (LogicalType::List, "list", vec![self.node("element", item, Repetition::OPTIONAL)?]),
            Type::Map(key, value) => {
                let key = self.node("key", key, Repetition::REQUIRED)?;
                (LogicalType::Map, "key_value", vec![key, self.node("value", value, Repetition::OPTIONAL)?])
            }
            plain => return self.leaf(name, plain, repetition),
        };
        group(name, repetition, Some(logical), vec![group(inner, Repetition::REPEATED, None, parts)?])
    }

    fn leaf(&self, name: &str, r#type: &Type, repetition: Repetition) -> Result<TypePtr> {
        let of = |physical, logical| Node::primitive_type_builder(name, physical).with_logical_type(logical);
        let leaf = match *r#type {
            Type::Boolean => of(Physical::BOOLEAN, None),
            Type::TinyInt => of(Physical::INT32, Some(LogicalType::integer(8, true))),
            Type::SmallInt => of(Physical::INT32, Some(LogicalType::integer(16, true))),
            Type::Int => of(Physical::INT32, None),
            Type::BigInt => of(Physical::INT64, None),
            Type::Float => of(Physical::FLOAT, None),
            Type::Double => of(Physical::DOUBLE, None),
            // Hive before 3 reads a decimal only in this form.
            Type::Decimal { precision, scale } => {
                of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale.into(), precision.into())))
                    .with_length((10_u128.pow(precision.into()).ilog2() + 2).div_ceil(8) as i32)
                    .with_precision(precision.into())
                    .with_scale(scale.into())
            }
            Type::Date => of(Physical::INT32, Some(LogicalType::Date)),
            Type::Timestamp if self.readers == Readers::Hive1 => of(Physical::INT96, None),
            Type::Timestamp => of(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
            Type::Binary => of(Physical::BYTE_ARRAY, None),
            _ => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        leaf.with_repetition(repetition).build().map(Arc::new)
    }
}

fn shape(r#type: &Type, next_leaf: &mut usize) -> Shape {
    let first = *next_leaf;
    let mut shapes = |types: &[&Type]| Vec::from_iter(types.iter().map(|r#type| shape(r#type, next_leaf)));
    match r#type {
        Type::Struct(fields) => {
            let fields = shapes(&Vec::from_iter(fields.iter().map(|field| &field.r#type)));
            Shape::Struct { fields, leaves: first..*next_leaf }
        }
        Type::Array(item) => Shape::List { parts: shapes(&[item]), leaves: first..*next_leaf },
        Type::Map(key, value) => Shape::List { parts: shapes(&[key, value]), leaves: first..*next_leaf },
        _ => {
            *next_leaf += 1;
            Shape::Leaf(first)
        }
    }
}

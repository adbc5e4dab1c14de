//! A sink's table in the Hive metastore.
//!
//! Weir adds a table, columns, fields, wider types and partitions, and drops only the partitions that have expired.
//! Every step can be repeated, and can race with another agent's. A table that does not describe the sink's files is
//! never changed.
//!
//! [`declaration`] creates and changes the table, with the help of [`columns`], [`formats`] and [`partition_keys`].
//! A [`Registration`] then adds partitions.

mod columns;
mod declaration;
mod formats;
mod partition_keys;
mod registration;

use std::sync::Arc;

use anyhow::Result;
use weir_core::config::{Invalid, Section};

pub(super) use self::columns::schema_of;
pub use self::partition_keys::PartitionKeys;
pub use self::registration::Registration;
use super::layout::Shape;
use crate::format::{Format, Serializer};
use crate::hive::Metastore;

/// What the records of an Avro file are.
pub enum AvroRecords {
    Events,
    /// Bodies, with the function that fetches their schema if the sink names one.
    Bodies(Option<Box<dyn Fn() -> Result<String> + Send + Sync>>),
}

pub struct HiveTable {
    pub metastore: Arc<Metastore>,
    keys: PartitionKeys,
    avro: AvroRecords,
}

impl HiveTable {
    /// `names` is what [`PartitionKeys::read_names`] has read. Returns `None` if Hive could not read the sink's files.
    pub fn new(
        keys: &mut Section,
        metastore: Arc<Metastore>,
        names: Option<String>,
        (shape, format): (&Shape, Format),
        avro: AvroRecords,
    ) -> Option<Self> {
        if matches!(format, Format::Stream { serializer: Serializer::Avro(_), codec: Some(_) }) {
            let help = "set hdfs.fileType = DataStream, and compress with serializer.compressionCodec";
            keys.error(Metastore::TABLE, Invalid::new("Hive cannot read Avro inside a compressed stream", help));
            return None;
        }
        Some(Self { metastore, keys: PartitionKeys::of(keys, shape, names.as_deref())?, avro })
    }

    pub fn partition_columns(&self) -> &[String] {
        &self.keys.names
    }
}

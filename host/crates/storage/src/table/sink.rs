//! What a sink says about the table that it writes.
//!
//! This is all that listing, verifying and rewriting a table need, so those jobs do not depend on any sink's code.

use std::sync::Arc;

use super::hive::HiveTable;
use super::layout::{Folders, Shape};
use super::partition::Partitioning;
use super::typed::Typed;
use crate::format::Format;
use crate::store::{HdfsOptions, Location};

pub struct TableSink {
    pub name: String,
    /// The fixed part of the sink's path.
    pub root: Location,
    /// The sink's whole path, with its escapes.
    pub path: String,
    pub shape: Shape,
    /// Sorts events into the table's folders. `None` if all events go to one folder.
    pub folders: Option<Folders>,
    pub format: Format,
    /// Present if the format is Parquet.
    pub typed: Option<Arc<Typed>>,
    /// Present if the table's partitions can have periods and markers.
    pub partitioning: Option<Partitioning>,
    /// Present if the sink keeps a table in the Hive metastore.
    pub hive: Option<HiveTable>,
    /// Whether Flume, given the sink's keys, would name an open file differently from a closed one.
    pub flume_marks_open_files: bool,
    pub hdfs_options: HdfsOptions,
}

impl TableSink {
    pub fn has_expired(&self, partition: &str) -> bool {
        self.partitioning.as_ref().is_some_and(|partitioning| partitioning.has_expired(partition))
    }

    /// The names of the path's folders that are written `name=…`.
    pub fn partition_columns(&self) -> Vec<&str> {
        self.shape.columns().into_iter().filter_map(|(name, _)| name).collect()
    }
}

//! The tables that a configuration writes, as anyone who can read them finds them.
//!
//! A table is the folders under one root that its sinks' paths could make. Whatever else the root holds is passed by.

mod conceal;
mod listing;
mod selection;
mod sql;
mod standing;
pub mod summary;
mod telling;
pub mod verify;

use std::sync::Arc;

use anyhow::{Result, bail};

pub use self::conceal::conceal;
pub use self::listing::{File, Partition};
pub use self::selection::Selection;
pub use self::sql::Statements;
pub use self::standing::Standing;
pub use self::telling::Call;
use crate::accounts::Book;
use crate::component::Context;
use crate::sink::{Description, PathValues, Shape, SinkPlan};
use crate::store::{Hdfs, HdfsOptions, Location, Store, Stores};

pub struct Table {
    pub root: Location,
    pub stores: Stores,
    /// At least one.
    pub sinks: Vec<TableSink>,
}

pub struct TableSink {
    pub name: String,
    pub plan: Arc<dyn SinkPlan>,
    pub shape: Shape,
}

impl Table {
    /// The one that `sink` writes, with any other sinks that have its folders. With no name there must be only one root.
    pub fn find(sinks: Vec<Arc<dyn SinkPlan>>, context: &Context, sink: Option<&str>) -> Result<Self> {
        let (mut found, mut choices) = (Vec::new(), String::new());
        for plan in sinks {
            if let (Description { name, writes, files: Some(files), .. }, Some(shape)) = (plan.describe(), plan.shape())
            {
                choices += &format!("\n    --sink {name}  ({writes})");
                found.push((files.root, TableSink { name, plan, shape }));
            }
        }
        let chosen = found.iter().find(|(_, it)| sink.is_none_or(|name| it.name == name));
        let (root, folders) = match (chosen, sink) {
            (Some((root, it)), _) => (root.clone(), it.shape.folders.clone()),
            (None, Some(name)) if !found.is_empty() => {
                bail!("no sink named {name:?} writes a table\n  help: choose one of these{choices}")
            }
            (None, _) => {
                bail!("the agent writes no table\n  help: name a configuration with an hdfs or file_roll sink")
            }
        };
        if sink.is_none() && found.iter().any(|(other, _)| *other != root) {
            bail!("the agent writes several tables\n  help: choose one{choices}");
        }
        found.retain(|(other, it)| *other == root && (sink.is_none() || it.shape.folders == folders));
        let sinks: Vec<_> = found.into_iter().map(|(_, sink)| sink).collect();
        let options = sinks.iter().map(|sink| sink.plan.hdfs_options()).reduce(HdfsOptions::merge).unwrap_or_default();
        Ok(Self { root, stores: Stores::new(Hdfs::new(context.hadoop.clone(), &options)), sinks })
    }

    pub fn store(&self) -> &dyn Store {
        self.stores.of(&self.root)
    }

    pub fn book(&self) -> Book {
        Book::of(&self.stores, &self.root)
    }

    /// The first that could write in this folder below the root. `None` if the folder is no partition of this table.
    pub fn sink_of(&self, partition: &str) -> Option<&TableSink> {
        self.sinks.iter().find(|sink| sink.shape.is_partition(partition))
    }

    /// For work that needs one path. It fails if the sinks make different folders.
    pub fn only_sink(&self) -> Result<&TableSink> {
        let first = &self.sinks[0];
        if let Some(other) = self.sinks.iter().find(|sink| sink.shape.folders != first.shape.folders) {
            let (first, other, root) = (&first.name, &other.name, &self.root);
            bail!("{first} and {other} make different folders in {root}\n  help: choose one, as with --sink {first}");
        }
        Ok(first)
    }

    /// What a file's path below the root says of its events, by the sink whose path explains most of it.
    pub fn values_of(&self, file: &str) -> PathValues {
        let readings = self.sinks.iter().rev().map(|sink| sink.shape.values(file));
        readings.max_by_key(|values| values.headers.len() + usize::from(values.time.is_some())).unwrap_or_default()
    }
}

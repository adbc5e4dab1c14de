//! A table as any reader finds it: its layout, partitions, markers and rewrites, and the means to verify it.
//!
//! A table is the folders under one root that its sinks' paths could make. Whatever else the root holds is ignored.

mod hide_metadata;
mod history;
pub mod hive;
pub mod layout;
mod listing;
mod notices;
mod notifications;
mod outbox;
pub mod partition;
pub mod rewrites;
mod schema_history;
mod selection;
mod sink;
mod sql;
mod status;
pub mod summary;
pub mod typed;
pub mod verify;

use std::sync::Arc;

use anyhow::{Result, bail};

pub use self::hide_metadata::hide_metadata;
pub use self::history::{History, UnpublishedFile};
use self::layout::PathValues;
pub use self::listing::{File, Partition};
pub use self::notices::Notices;
pub use self::notifications::QueuedCall;
use self::partition::{Folder, Marking};
pub use self::selection::Selection;
pub use self::sink::TableSink;
pub use self::sql::Statements;
pub use self::status::PartitionStatus;
use crate::manifest::{Manifest, ManifestContents};
use crate::store::{HadoopConf, Hdfs, HdfsOptions, Location, Store, Stores};

#[derive(Clone)]
pub struct Table {
    pub root: Location,
    pub stores: Stores,
    /// The sinks that write the table. There is at least one.
    pub sinks: Vec<Arc<TableSink>>,
}

impl Table {
    /// The table that the sink `name` writes, together with any other sinks that make the same folders. Without a name,
    /// all the sinks must have one root.
    pub fn find(mut sinks: Vec<Arc<TableSink>>, hadoop: &Arc<HadoopConf>, name: Option<&str>) -> Result<Self> {
        let choices: String = sinks.iter().map(|sink| format!("\n    --sink {}  ({})", sink.name, sink.path)).collect();
        let chosen = match (sinks.iter().find(|sink| name.is_none_or(|name| sink.name == name)), name) {
            (Some(chosen), _) => chosen.clone(),
            (None, Some(name)) if !sinks.is_empty() => {
                bail!("no sink named {name:?} writes a table\n  help: choose one of these{choices}")
            }
            (None, _) => {
                bail!("the agent writes no table\n  help: name a configuration with an hdfs or file_roll sink")
            }
        };
        if name.is_none() && sinks.iter().any(|sink| sink.root != chosen.root) {
            bail!("the agent writes several tables\n  help: choose one{choices}");
        }
        sinks.retain(|sink| sink.root == chosen.root && (name.is_none() || sink.shape.folders == chosen.shape.folders));
        let options = sinks.iter().map(|sink| sink.hdfs_options.clone()).reduce(HdfsOptions::merge).unwrap_or_default();
        Ok(Self { root: chosen.root.clone(), stores: Stores::new(Hdfs::new(hadoop.clone(), &options)), sinks })
    }

    /// The tables that these sinks write. Sinks share a table if they make the same folders under one root.
    pub fn all(sinks: impl Iterator<Item = Arc<TableSink>>, stores: &Stores) -> Vec<Self> {
        let mut tables = Vec::<Self>::new();
        for sink in sinks {
            match tables.iter_mut().find(|it| it.root == sink.root && it.sinks[0].shape.folders == sink.shape.folders) {
                Some(table) => table.sinks.push(sink),
                None => tables.push(Self { root: sink.root.clone(), stores: stores.clone(), sinks: vec![sink] }),
            }
        }
        tables
    }

    pub fn store(&self) -> &dyn Store {
        self.stores.of(&self.root)
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::of(&self.stores, &self.root)
    }

    /// The first sink that could write in this folder below the root. `None` if the folder is not a partition of this
    /// table.
    pub fn sink_of(&self, partition: &str) -> Option<&TableSink> {
        self.sinks.iter().map(Arc::as_ref).find(|sink| sink.shape.is_partition(partition))
    }

    /// The sink whose path describes the whole table. Fails if the sinks make different folders.
    pub fn only_sink(&self) -> Result<&TableSink> {
        let first = &self.sinks[0];
        if let Some(other) = self.sinks.iter().find(|sink| sink.shape.folders != first.shape.folders) {
            let (first, other, root) = (&first.name, &other.name, &self.root);
            bail!("{first} and {other} make different folders in {root}\n  help: choose one, as with --sink {first}");
        }
        Ok(first)
    }

    /// Brings up to date the markers that these partitions have.
    pub fn revise_markers<'a>(&self, partitions: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut contents = ManifestContents::default();
        for partition in partitions {
            let Some(partitioning) = self.sink_of(partition).and_then(|sink| sink.partitioning.as_ref()) else {
                continue;
            };
            let folder = Folder::new(&self.stores, partitioning, partition);
            if folder.marker()?.is_some()
                && let Marking::Waits(reason) = folder.mark(&mut contents)?
            {
                bail!("the marker of {partition:?} cannot be revised: {reason}");
            }
        }
        Ok(())
    }

    /// Whether a partition has expired, according to [`Self::read_notices`] and `hdfs.retention`.
    pub fn has_expired(&self, partition: &str) -> bool {
        self.sink_of(partition).is_some_and(|sink| sink.has_expired(partition))
    }

    /// What a file's path below the root says of its events, according to the sink whose template explains most of the
    /// path.
    pub fn values_of(&self, file: &str) -> PathValues {
        let readings = self.sinks.iter().rev().map(|sink| sink.shape.values(file));
        readings.max_by_key(|values| values.headers.len() + usize::from(values.time.is_some())).unwrap_or_default()
    }
}

//! The part that the `hdfs` and `file_roll` sinks share: encoding events, and opening, rolling and syncing files.
//!
//! Every file is written in a staging folder, and reported to the checkpoint by `prepare`. The ledger publishes a file
//! only after a checkpoint has recorded the file as closed, so queries see each event exactly once.
//!
//! A batch passes through these steps:
//!
//! 1. `sorter` routes each event to a file, by the sink's [`FileLayout`] and by the event's Avro schema (`schemas`). For
//!    Parquet, `rows` first makes a typed row of the event. If `open_files` has too many files open, the event waits in
//!    `deferred`.
//! 2. `output` encodes the events of one file into frames, and `compressors` compresses the frames.
//! 3. `rolling` says when the file must close, and `closer` closes the file in the background.

mod closer;
mod compressors;
mod deferred;
mod open_files;
mod output;
mod rolling;
mod rows;
mod schema_rules;
mod schemas;
mod serializer;
mod sorter;

use std::sync::Arc;

use weir_core::event::{Batch, Lineage};
use weir_storage::format::{FileSchema, Format};
use weir_storage::ledger::Writer;
use weir_storage::store::Location;
use weir_storage::table::layout::route::Route;

pub use self::compressors::Frames;
pub use self::rolling::{PublishWithin, Rolling};
pub use self::rows::Rows;
pub use self::schema_rules::{SchemaKeys, SchemaRules};
use self::schemas::Schemas;
pub use self::serializer::serializer;
pub use self::sorter::{Sorted, Sorter};
use super::Sink;

/// Decides which file each event goes to. The `hdfs` and `file_roll` sinks each implement this trait.
pub trait FileLayout: Sync {
    /// Groups the batch's events by bucket, and leaves out those of expired partitions. A bucket is the start of a
    /// file's path under the root. `now` is in milliseconds since the epoch.
    fn route(&self, batch: &Batch, now: i64) -> Vec<Route>;

    /// Returns the path under the root at which a new file will be published. `name_millis` is the time for the name,
    /// and `serial` is digits that no other file has.
    fn final_name(&self, bucket: &str, name_millis: i64, serial: &str) -> String;

    /// When the period of the bucket's table partition ends, in milliseconds since the epoch, if the partition has a
    /// period.
    fn period_end(&self, _bucket: &str) -> Option<i64> {
        None
    }
}

/// What the events of one file have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileKey {
    pub bucket: String,
    pub schema: Option<FileSchema>,
    /// Each version of each source's chain has files of its own, so that a redo can replace them whole.
    lineage: Option<Arc<Lineage>>,
}

/// The settings of a sink that writes files. The running sink, which implements [`Sink`], is `open_files::OpenFiles`.
pub struct FileSink {
    pub name: String,
    pub root: Location,
    pub rolling: Rolling,
    pub format: Format,
    /// Present if bodies are written as Avro datums.
    pub schema_rules: Option<SchemaRules>,
    /// Present if the format is Parquet.
    pub rows: Option<Rows>,
}

impl FileSink {
    /// Implements [`super::SinkPlan::start`].
    pub fn start<'a>(&'a self, layout: &'a dyn FileLayout, writer: &Arc<Writer>) -> Box<dyn Sink + 'a> {
        Box::new(open_files::OpenFiles::new(self, layout, writer.clone()))
    }

    /// Implements [`super::SinkPlan::sorter`].
    pub fn sorter<'a>(&'a self, layout: &'a dyn FileLayout) -> Sorter<'a> {
        Sorter::new(self, layout, None)
    }

    /// Implements [`super::SinkPlan::destinations`], given the batch's routes.
    pub fn destinations(&self, batch: &Batch, routes: Vec<Route>) -> Vec<Result<String, String>> {
        let mut schemas = self.schema_rules.as_ref().map(Schemas::new);
        let mut misfits = self.rows.as_ref().map(|rows| rows.refusals(batch)).unwrap_or_default();
        let mut destinations = vec![Ok(String::new()); batch.len()];
        for route in routes {
            let destination = route.bucket.map(|bucket| self.root.join(&bucket).to_string());
            for event in route.events.into_iter().map(|event| event as usize) {
                let refusal = schemas.as_mut().and_then(|schemas| schemas.foreseeable_refusal(batch, event));
                let refusal = refusal.or_else(|| misfits.get_mut(event)?.take());
                destinations[event] = refusal.map_or_else(|| destination.clone(), Err);
            }
        }
        destinations
    }

    /// Checks that the configured Avro schema can be read, and that a Parquet schema fits the table.
    pub fn probe(&self) -> anyhow::Result<()> {
        self.rows.iter().try_for_each(|rows| rows.typed.spec().map(drop))?;
        self.schema_rules.as_ref().map_or(Ok(()), SchemaRules::probe)
    }
}

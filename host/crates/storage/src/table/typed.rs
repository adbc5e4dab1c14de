//! A Parquet sink's columns: what its keys declare, and how that fits the files which the table has already.
//!
//! A schema is recorded in the table before the first file that has it is begun. From then on, only a schema that can
//! read that file is accepted.

use std::sync::{Arc, OnceLock};

use anyhow::{Error, Result};
use weir_core::fault::Fatal;
use weir_parquet::file::{Codec, FileSpec, Readers};
use weir_parquet::fill::{Mapping, TimeFormat, TimeRules};
use weir_parquet::schema::Schema;

use super::schema_history::{Numbered, SchemaHistory};
use crate::store::{Location, Stores};

/// What a sink's keys say about its Parquet files.
pub struct TypedKeys {
    /// The declared columns, and those that the mapping adds.
    pub schema: Schema,
    /// Its rules for times hold until [`Typed::settle`] replaces them.
    pub mapping: Mapping,
    pub has_zone: bool,
    pub has_time_format: bool,
    pub readers: Readers,
    pub codec: Option<Codec>,
}

pub struct Typed {
    sink: String,
    root: Location,
    stores: Stores,
    keys: TypedKeys,
    /// Set once the sink's sources are known.
    times: OnceLock<TimeRules>,
    /// Set once the schema has been found to fit the table. The schema then holds for as long as the sink runs, even if
    /// another agent adds columns.
    accepted: OnceLock<Schema>,
}

impl Typed {
    pub fn new(sink: &str, root: &Location, stores: Stores, keys: TypedKeys) -> Self {
        let (times, accepted) = Default::default();
        Self { sink: sink.to_owned(), root: root.clone(), stores, keys, times, accepted }
    }

    /// Reads times as the sink's sources do, where no key says otherwise. Returns false if the sources have different
    /// zones, and no key chooses one.
    pub fn settle(&self, of_sources: &[TimeRules]) -> bool {
        let mut rules = self.keys.mapping.times.clone();
        let Some(first) = of_sources.first() else { return true };
        if !self.keys.has_zone {
            rules.zone = first.zone;
        }
        if !self.keys.has_time_format {
            let is_shared = of_sources.iter().all(|other| other.format == first.format);
            rules.format = if is_shared { first.format.clone() } else { TimeFormat::Auto };
        }
        self.times.get_or_init(|| rules);
        self.keys.has_zone || of_sources.iter().all(|other| other.zone == first.zone)
    }

    pub fn mapping(&self) -> Mapping {
        Mapping { times: self.times.get().unwrap_or(&self.keys.mapping.times).clone(), ..self.keys.mapping.clone() }
    }

    /// The columns that the sink fills. The table is not read, so a file may have them in another order.
    pub fn columns(&self) -> Result<Schema> {
        Ok(self.keys.schema.clone())
    }

    /// Whether two sinks with the same keys make the same rows. A schema's file or a source's zone may have changed.
    pub fn makes_rows_like(&self, other: &Self) -> bool {
        self.keys.schema == other.keys.schema && self.mapping() == other.mapping()
    }

    /// The spec of new files. The error is [`Fatal`] if the schema would break the table's readers.
    pub fn spec(&self) -> Result<Arc<FileSpec>> {
        let (schema, readers) = (self.accepted()?.clone(), self.keys.readers);
        Ok(Arc::new(FileSpec { schema, readers, codec: self.keys.codec.unwrap_or(readers.usual_codec()) }))
    }

    /// Records the schema in the table. Call this before a file of [`Self::spec`] is written.
    pub fn record(&self) -> Result<()> {
        let (own, history) = (self.accepted()?, SchemaHistory::of(&self.stores, &self.root));
        loop {
            let next = match history.latest()? {
                Some(latest) if own.evolve(&latest.schema).is_ok() => return Ok(()),
                Some(Numbered { number, schema }) => {
                    Numbered { number: number + 1, schema: self.evolve(&schema, own)? }
                }
                None => Numbered { number: 1, schema: own.clone() },
            };
            if history.add(&next)? {
                return Ok(());
            }
        }
    }

    fn accepted(&self) -> Result<&Schema> {
        if let Some(schema) = self.accepted.get() {
            return Ok(schema);
        }
        let mut schema = self.columns()?;
        if let Some(Numbered { schema: earlier, .. }) = SchemaHistory::of(&self.stores, &self.root).latest()? {
            schema = self.evolve(&earlier, &schema)?;
            if let Some(column) = earlier.first_widened(&schema) {
                tracing::warn!(
                    "{}: the column {} becomes wider. Spark before 4 cannot read the table's older files as that type \
                     (help: rewrite them with `weir compact --to parquet`)",
                    self.sink,
                    column.name
                );
            }
        }
        Ok(self.accepted.get_or_init(|| schema))
    }

    fn evolve(&self, earlier: &Schema, wanted: &Schema) -> Result<Schema> {
        earlier.evolve(wanted).map_err(|cause| {
            Error::new(Fatal(format!(
                "{}: the schema would break the readers of {}: {cause}\n  \
                 help: a column can be added or widened, and nothing else. Keep this one as it was, and fill a new \
                 column with parquet.column.<name>. Or write to a new table",
                self.sink, self.root
            )))
        })
    }
}

//! A Parquet sink's columns: what its keys or its Hive table declare, and how that fits the table's files.
//!
//! A schema is recorded in the table before the first file that has it is begun. From then on, only a schema that can
//! read that file is accepted.

use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use parking_lot::Mutex;
use weir_core::fault::Fatal;
use weir_parquet::file::{Codec, FileSpec, Readers};
use weir_parquet::fill::{Mapping, TimeFormat, TimeRules};
use weir_parquet::schema::{Schema, Type};

use super::hive::schema_of;
use super::schema_history::{Numbered, SchemaHistory};
use crate::hive::Metastore;
use crate::store::{Location, Stores};

/// A failure to find the columns is remembered for this long, because a trial asks for them with each batch.
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// What a sink's keys say about its Parquet files.
pub struct TypedKeys {
    /// The declared columns, and those that the mapping adds. `None` if the Hive table declares the columns.
    pub schema: Option<Schema>,
    /// Its rules for times hold until [`Typed::settle`] replaces them.
    pub mapping: Mapping,
    pub has_zone: bool,
    pub has_time_format: bool,
    /// `None` if the release of the metastore decides.
    pub readers: Option<Readers>,
    pub codec: Option<Codec>,
}

pub struct Typed {
    sink: String,
    root: Location,
    stores: Stores,
    keys: TypedKeys,
    metastore: Option<Arc<Metastore>>,
    /// The columns of the Hive table, or when and why they were last not found. They are read once for each reload.
    of_hive: Mutex<Option<Result<Schema, (Instant, String)>>>,
    release_asked: Once,
    limit_reported: Once,
    /// Set once the sink's sources are known.
    times: OnceLock<TimeRules>,
    /// Set once the schema has been found to fit the table. The schema then holds for as long as the sink runs, even if
    /// another agent adds columns.
    accepted: OnceLock<Schema>,
}

impl Typed {
    pub fn new(
        sink: &str,
        root: &Location,
        stores: Stores,
        keys: TypedKeys,
        metastore: Option<Arc<Metastore>>,
    ) -> Self {
        let (of_hive, times, accepted) = Default::default();
        let (sink, root, release_asked, limit_reported) = (sink.to_owned(), root.clone(), Once::new(), Once::new());
        Self { sink, root, stores, keys, metastore, of_hive, release_asked, limit_reported, times, accepted }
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

    /// Whether a file declares the columns, and not the Hive table.
    pub fn is_declared(&self) -> bool {
        self.keys.schema.is_some()
    }

    /// The columns that the sink fills. A file may have them in another order. The error is [`Fatal`] if the metastore
    /// has answered, and has no columns to give.
    pub fn columns(&self) -> Result<Schema> {
        let (None, Some(metastore)) = (&self.keys.schema, &self.metastore) else {
            return self.keys.schema.clone().ok_or_else(|| anyhow!("{}: Parquet needs a schema", self.sink));
        };
        let mut known = self.of_hive.lock();
        match &*known {
            Some(Ok(schema)) => return Ok(schema.clone()),
            Some(Err((asked, cause))) if asked.elapsed() < ASK_AGAIN => return Err(anyhow!("{cause}")),
            _ => {}
        }
        let found = self.columns_in(metastore);
        *known = match &found {
            Ok(schema) => Some(Ok(schema.clone())),
            Err(error) if error.is::<Fatal>() => None,
            Err(error) => Some(Err((Instant::now(), format!("{error:#}")))),
        };
        found
    }

    /// Falls back on the table's latest recorded schema, so that a metastore that is down stops no events.
    fn columns_in(&self, metastore: &Metastore) -> Result<Schema> {
        let (sink, name) = (&self.sink, &metastore.table);
        let refuse = |cause: &str, help: &str| {
            Error::new(Fatal(format!("{sink}: the Hive table {name} gives no columns: {cause}\n  help: {help}")))
        };
        let recorded = SchemaHistory::of(&self.stores, &self.root).latest().map(|it| it.map(|it| it.schema));
        // This answer tells the release too, so a silent metastore is waited for only once.
        self.release_asked.call_once(|| ());
        let declared = match (metastore.look_up(), recorded) {
            (Ok(Some(table)), recorded) => {
                let help = "name another table in hive.table, or declare the columns in parquet.schema";
                let mut schema = schema_of(&table).map_err(|cause| refuse(&cause.to_string(), help))?;
                // Files may have a column with a partition column's name, which Hive does not list.
                let keys = table.partition_keys();
                let recorded = recorded?.into_iter().flat_map(|it| it.columns);
                schema
                    .columns
                    .extend(recorded.filter(|it| keys.iter().any(|key| key.name.eq_ignore_ascii_case(&it.name))));
                schema
            }
            (Ok(None), recorded) => recorded?.ok_or_else(|| {
                refuse("it does not exist", "create it, or set parquet.schema, which `weir schema` can infer")
            })?,
            (Err(error), Ok(Some(schema))) => {
                tracing::warn!("{sink}: {error:#}. Until the next reload, the columns are those of the newest files");
                schema
            }
            (Err(error), _) => {
                let cause = format!("{error:#}, and {} has no schema of earlier files", self.root);
                return Err(anyhow!(
                    "the columns are not known: {cause} (help: start the metastore, or set parquet.schema)"
                ));
            }
        };
        self.keys.mapping.complete(&declared).map_err(|what| refuse(&what.cause, &what.help))
    }

    /// Whether this sink makes the same rows as `next`, which has the same keys. A schema's file, a Hive table or a
    /// source's zone may have changed. Columns that cannot be read now are taken to be unchanged.
    pub fn makes_rows_like(&self, next: &Self) -> bool {
        let has_same_columns = match next.columns() {
            Ok(columns) => self.columns().is_ok_and(|own| own == columns),
            Err(error) => !error.is::<Fatal>(),
        };
        has_same_columns && self.mapping() == next.mapping()
    }

    /// The readers that new files are for, if a key or the metastore has said so by now. Makes no call.
    pub fn known_readers(&self) -> Option<Readers> {
        let is_old = self.metastore.as_ref().map_or(Some(false), |metastore| metastore.is_old());
        self.keys.readers.or(is_old.map(|is_old| if is_old { Readers::Hive1 } else { Readers::Current }))
    }

    /// The spec of new files. The error is [`Fatal`] if the schema would break the table's readers.
    pub fn spec(&self) -> Result<Arc<FileSpec>> {
        let schema = self.schema()?.clone();
        if let (None, Some(metastore)) = (self.known_readers(), &self.metastore) {
            // A failure is reported by the task that keeps the Hive table up to date.
            self.release_asked.call_once(|| drop(metastore.look_up()));
        }
        if let Some(limit) = self.limit_of_readers() {
            self.limit_reported.call_once(|| tracing::warn!("{}: {limit}", self.sink));
        }
        // While the release of the metastore is not known, files are written so that every release reads them.
        let readers = self.known_readers().unwrap_or(Readers::Hive1);
        Ok(Arc::new(FileSpec { schema, readers, codec: self.keys.codec.unwrap_or(readers.usual_codec()) }))
    }

    /// What Hive 1.1 will fail to read, if the files are for Hive 1. The keys are refused for this only where they
    /// say all of it themselves, since a flow must not stop at what a metastore tells it later.
    pub fn limit_of_readers(&self) -> Option<String> {
        const OTHERWISE: &str = "or set parquet.readers = current if only newer programs read the table";
        let schema = self.accepted.get().filter(|_| self.known_readers() == Some(Readers::Hive1))?;
        match schema.column_with(|it| *it == Type::Date) {
            Some(column) => Some(format!(
                "Hive 1.1 reads no DATE from Parquet, and the column {} has one (help: declare it as STRING or \
                 TIMESTAMP, {OTHERWISE})",
                column.name
            )),
            None => (self.keys.codec == Some(Codec::Zstd))
                .then(|| format!("Hive 1 cannot read zstd (help: remove hdfs.codeC, {OTHERWISE})")),
        }
    }

    /// Records the schema in the table. Call this before a file of [`Self::spec`] is written.
    pub fn record(&self) -> Result<()> {
        let (own, history) = (self.schema()?, SchemaHistory::of(&self.stores, &self.root));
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

    /// The columns of new files, in their order. The error is [`Fatal`] if they would break the table's readers.
    pub fn schema(&self) -> Result<&Schema> {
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

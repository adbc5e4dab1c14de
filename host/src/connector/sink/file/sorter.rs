//! Decides for each event which file takes it, and in which form. A running sink and `weir redo` both use this.

use std::sync::Arc;

use anyhow::Result;
use weir_core::event::{Batch, DeadLetter};
use weir_storage::ledger::Writer;
use weir_storage::table::layout::route::Route;

use super::rows::RowMaker;
use super::schemas::{EventSchemas, Schemas};
use super::{FileKey, FileLayout, FileSink};

pub struct Sorter<'a> {
    pub sink: &'a FileSink,
    pub layout: &'a dyn FileLayout,
    /// Without a writer, nothing is recorded in the table.
    writer: Option<Arc<Writer>>,
    schemas: Option<Schemas<'a>>,
    /// For Parquet, from the first batch on.
    row_maker: Option<RowMaker<'a>>,
}

pub struct Sorted {
    /// The batch with the records that the files will hold, if those are not the bodies.
    pub rows: Option<Batch>,
    pub files: Vec<(FileKey, Vec<u32>)>,
    pub refused: Vec<DeadLetter>,
    /// How many events are dropped, because their partitions have expired.
    pub expired: u64,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(sink: &'a FileSink, layout: &'a dyn FileLayout, writer: Option<Arc<Writer>>) -> Self {
        Self { sink, layout, writer, schemas: sink.schema_rules.as_ref().map(Schemas::new), row_maker: None }
    }

    /// `now` is in milliseconds since the epoch.
    pub fn sort(&mut self, batch: &Batch, now: i64) -> Result<Sorted> {
        let (rows, schemas) = self.type_events(batch)?;
        let mut sorted = Sorted { rows, files: Vec::new(), refused: Vec::new(), expired: batch.len() as u64 };
        for Route { bucket, events } in self.layout.route(batch, now) {
            sorted.expired -= events.len() as u64;
            for (schema, events) in schemas.runs(&events) {
                match (&bucket, schema.map(Result::as_ref).transpose()) {
                    (Ok(bucket), Ok(schema)) => {
                        let (bucket, schema, lineage) = (bucket.clone(), schema.cloned(), batch.lineage().cloned());
                        sorted.files.push((FileKey { bucket, schema, lineage }, events.to_vec()));
                    }
                    (Err(reason), _) | (_, Err(reason)) => {
                        let refuse = |&event| batch.refuse(event as usize, &self.sink.name, reason.clone());
                        sorted.refused.extend(events.iter().map(refuse));
                    }
                }
            }
        }
        Ok(sorted)
    }

    /// The size at which files roll, in bytes of records. For Parquet it follows how well the rows compress.
    pub(super) fn roll_size(&self) -> Option<u64> {
        self.row_maker.as_ref().map_or(self.sink.rolling.bytes, RowMaker::row_bytes_in_file)
    }

    fn type_events(&mut self, batch: &Batch) -> Result<(Option<Batch>, EventSchemas)> {
        let Some(rows) = &self.sink.rows else {
            let schemas = self.schemas.as_mut().map(|schemas| schemas.of_each_event(batch));
            return Ok((None, schemas.transpose()?.unwrap_or_default()));
        };
        let row_maker = match &mut self.row_maker {
            Some(row_maker) => row_maker,
            none => none.insert(rows.start(self.writer.as_ref(), self.sink.rolling.bytes)?),
        };
        row_maker.make(batch).map(|(rows, schemas)| (Some(rows), schemas))
    }
}

//! Turns a Parquet sink's events into typed rows, before they are routed to files.
//!
//! An event that does not fit is refused here, so it becomes a dead letter of the same checkpoint. A row that reaches a
//! spool can always be converted.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use anyhow::Result;
use parking_lot::Mutex;
use weir_core::event::{Batch, Packed};
use weir_parquet::file::{FileSpec, SizeEstimate};
use weir_parquet::fill::{ExtraFields, Filler};
use weir_storage::format::FileSchema;
use weir_storage::ledger::Writer;
use weir_storage::table::typed::Typed;

use super::schemas::EventSchemas;

/// The sources wait while closed spools of this size are still to be converted.
const MOST_TO_CONVERT: u64 = 2 << 30;
const FIELDS_SHOWN: usize = 10;

/// The part of a Parquet sink that outlasts a rewind.
pub struct Rows {
    pub typed: Arc<Typed>,
    extra_fields: Mutex<ExtraFields>,
    mismatches: AtomicU64,
    writer: Mutex<Weak<Writer>>,
}

/// The part of a Parquet sink that lives as long as its writer.
pub struct RowMaker<'a> {
    rows: &'a Rows,
    filler: Filler,
    spec: Arc<FileSpec>,
    is_recorded: bool,
    /// The size that files should have, if they roll by size.
    file_bytes: Option<(u64, SizeEstimate)>,
}

impl Rows {
    pub fn new(typed: Arc<Typed>) -> Self {
        Self { typed, extra_fields: Mutex::default(), mismatches: AtomicU64::new(0), writer: Mutex::default() }
    }

    /// For each event, why it would be refused. Nothing is refused while the columns are not known.
    pub(super) fn refusals(&self, batch: &Batch) -> Vec<Option<String>> {
        let mut refusals = Vec::with_capacity(batch.len());
        if let Ok(columns) = self.typed.columns() {
            Filler::new(&columns, &self.typed.mapping()).fill(batch, |row| refusals.push(row.err()));
        }
        refusals
    }

    pub fn extra_fields(&self) -> Vec<(String, u64)> {
        self.extra_fields.lock().commonest(FIELDS_SHOWN)
    }

    /// How many values and bodies have become nulls under `parquet.onMismatch = keep`.
    pub fn mismatches(&self) -> u64 {
        self.mismatches.load(Ordering::Relaxed)
    }

    pub fn pressure(&self) -> Option<String> {
        let is_behind = self.writer.lock().upgrade()?.bytes_to_convert() > MOST_TO_CONVERT;
        is_behind.then(|| "closed files are waiting to be converted to Parquet".to_owned())
    }

    pub(super) fn start(&self, writer: Option<&Arc<Writer>>, file_bytes: Option<u64>) -> Result<RowMaker<'_>> {
        *self.writer.lock() = writer.map(Arc::downgrade).unwrap_or_default();
        let (spec, file_bytes) = (self.typed.spec()?, writer.and(file_bytes));
        Ok(RowMaker {
            rows: self,
            filler: Filler::new(&spec.schema, &self.typed.mapping()),
            is_recorded: writer.is_none(),
            file_bytes: file_bytes.map(|bytes| (bytes, SizeEstimate::new(&spec, bytes))),
            spec,
        })
    }
}

impl RowMaker<'_> {
    /// Returns the batch with rows in place of its bodies, and each event's schema or why the event is refused.
    pub fn make(&mut self, batch: &Batch) -> Result<(Batch, EventSchemas)> {
        // The metastore may have been down when the first files were begun.
        if self.rows.typed.known_readers().is_some_and(|readers| readers != self.spec.readers) {
            self.spec = self.rows.typed.spec()?;
            self.file_bytes = self.file_bytes.as_ref().map(|&(bytes, _)| (bytes, SizeEstimate::new(&self.spec, bytes)));
        }
        let room =
            Packed::from_parts(Vec::with_capacity(batch.bodies().bytes().len()), Vec::with_capacity(batch.len()));
        let (mut rows, mut results) = (room.unwrap_or_default(), EventSchemas::default());
        let schema = FileSchema::Parquet(self.spec.clone());
        self.filler.fill(batch, |row| {
            rows.push(row.as_ref().map_or(&[], |row| row));
            results.push(row.map(|_| &schema));
        });
        self.rows.extra_fields.lock().take_from(self.filler.extra_fields());
        self.rows.mismatches.fetch_add(self.filler.take_mismatches(), Ordering::Relaxed);
        // A schema that no event has fitted is not recorded, so it can still be mended in any way.
        if !self.is_recorded && !rows.bytes().is_empty() {
            self.rows.typed.record()?;
            self.is_recorded = true;
        }
        if let Some((_, estimate)) = &mut self.file_bytes {
            estimate.add(rows.bytes())?;
        }
        Ok((batch.with_bodies(rows), results))
    }

    /// How many bytes of rows make a file of the wanted size.
    pub fn row_bytes_in_file(&self) -> Option<u64> {
        self.file_bytes.as_ref().map(|(bytes, estimate)| (*bytes as f64 * estimate.shrinking()) as u64)
    }
}

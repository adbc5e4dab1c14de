//! Turns the records of a file back into events for guests, and changed events into records again.

use std::io;

use weir_core::event::{Batch, Column, Event, Origin, Packed};
use weir_parquet::fill::{Filler, Mapping, Restorer};
use weir_storage::format::read::Kind;
use weir_storage::format::{FileSchema, Format, Wrapping};
use weir_storage::table::TableSink;
use weir_storage::table::layout::PathValues;
use weir_wasm::chain::Chain;

pub struct Restoring {
    format: Format,
    /// For a Parquet table: how its rows were made, and the paths by which the guests name fields.
    rows: Option<(Mapping, Vec<String>)>,
}

impl Restoring {
    pub fn new(chain: &Chain, sink: &TableSink) -> Self {
        let settings = chain.describe().into_iter().flat_map(|guest| guest.settings);
        let paths = settings.filter(|(key, _)| key.ends_with("field") || key.ends_with("fields")).map(|it| it.1);
        Self { format: sink.format, rows: sink.typed.as_ref().map(|typed| (typed.mapping(), paths.collect())) }
    }

    /// Each event's offset is its index in the batch.
    pub fn events(&self, kind: &Kind, records: &Packed) -> io::Result<Batch> {
        let (Some(FileSchema::Parquet(spec)), Some((mapping, paths))) = (&kind.schema, &self.rows) else {
            return Ok(Wrapping::of(kind, self.format).events(records));
        };
        let (mut restorer, mut batch) =
            (Restorer::new(&spec.schema, mapping, paths), Batch::numbered(Packed::default()));
        for (offset, row) in (0..).zip(records.iter()) {
            let Event { headers, body } = restorer.event(row)?;
            let event = batch.push(&body, Origin { stream: 0, offset });
            headers.iter().for_each(|(name, value)| batch.header_mut(name).set(event, value));
        }
        Ok(batch)
    }

    /// Adds the headers that the file's path gives, unless the records hold their own.
    pub fn add_headers(&self, batch: &mut Batch, kind: &Kind, values: &PathValues) {
        for (name, value) in &values.headers {
            if Wrapping::of(kind, self.format) == Wrapping::None && batch.header(name).is_none() {
                batch.set_header(Column::constant(name, value, batch.len()));
            }
        }
    }

    /// The record of each of these events in a file of this kind, or why the event does not fit there.
    pub fn records(&self, kind: &Kind, batch: &Batch, events: &[u32]) -> Vec<Result<Vec<u8>, String>> {
        if let (Some(FileSchema::Parquet(spec)), Some((mapping, _))) = (&kind.schema, &self.rows) {
            let mut rows = Vec::new();
            Filler::new(&spec.schema, mapping).fill(&batch.select(events), |row| rows.push(row.map(Vec::from)));
            return rows;
        }
        let checked = |record: &[u8]| match &kind.schema {
            Some(FileSchema::Avro(schema)) if schema.datum_length(record) != Some(record.len()) => {
                Err("it is no longer a record of the file's Avro schema".to_owned())
            }
            _ => Ok(record.to_vec()),
        };
        Wrapping::of(kind, self.format).records(batch, events).iter().map(checked).collect()
    }
}

//! Turns the records of any file into rows of the table's present schema, for `compact --to parquet`.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use weir_core::event::{Column, Packed};
use weir_parquet::file::FileSpec;
use weir_parquet::fill::{Filler, Mapping};
use weir_parquet::row;
use weir_storage::format::avro::EVENT_SCHEMA;
use weir_storage::format::read::{Kind, Records};
use weir_storage::format::{FileSchema, Format, Wrapping};
use weir_storage::table::layout::PathValues;
use weir_storage::table::typed::Typed;

pub struct Conversion {
    spec: Arc<FileSpec>,
    mapping: Mapping,
    pub kind: Kind,
}

/// The conversion of one file.
pub struct FileConversion<'a> {
    conversion: &'a Conversion,
    from: Kind,
    path_values: PathValues,
    filler: Filler,
    /// How many records have been converted.
    done: u64,
    /// How many values have become nulls, because they did not fit.
    pub mismatches: u64,
}

impl Conversion {
    pub fn new(typed: &Typed) -> Result<Self> {
        let spec = typed.spec()?;
        let kind = Kind { format: Format::Parquet, schema: Some(FileSchema::Parquet(spec.clone())) };
        Ok(Self { spec, mapping: typed.mapping(), kind })
    }

    /// `None` if files of this kind need no conversion.
    pub(super) fn of_file(&self, from: &Kind, path_values: PathValues) -> Option<FileConversion<'_>> {
        let filler = || Filler::new(&self.spec.schema, &self.mapping);
        (*from != self.kind).then(|| FileConversion {
            conversion: self,
            from: from.clone(),
            path_values,
            filler: filler(),
            done: 0,
            mismatches: 0,
        })
    }
}

impl FileConversion<'_> {
    /// Fails if a record does not fit. A rewrite makes no dead letters, so the whole file must then stay as it is.
    pub fn convert(&mut self, records: &Records) -> io::Result<Records> {
        let values = match &self.from.schema {
            Some(FileSchema::Parquet(old)) => self.upgrade(old, &records.values)?,
            Some(FileSchema::Avro(schema)) if schema.text() != EVENT_SCHEMA => {
                return Err(io::Error::other("its Avro records have a schema of their own, and are not lines of JSON"));
            }
            _ => self.fill(&records.values)?,
        };
        Ok(Records { values, keys: Vec::new() })
    }

    fn upgrade(&self, old: &FileSpec, rows: &Packed) -> io::Result<Packed> {
        let (new, mut upgraded, mut row) = (&self.conversion.spec.schema, Packed::default(), Vec::new());
        let evolved = old.schema.evolve(new).map_err(|cause| format!("it does not fit the sink's schema: {cause}"));
        if evolved.map_err(io::Error::other)? != *new {
            return Err(io::Error::other("its columns are in another order than the table's"));
        }
        for old_row in rows.iter() {
            row.clear();
            row::upgrade(old_row, &old.schema, new, &mut row)?;
            upgraded.push(&row);
        }
        Ok(upgraded)
    }

    fn fill(&mut self, records: &Packed) -> io::Result<Packed> {
        let mut batch = Wrapping::of(&self.from, Format::Parquet).events(records);
        for (name, value) in &self.path_values.headers {
            batch.set_header(Column::constant(name, value, batch.len()));
        }
        let (mut rows, mut refusal) = (Packed::default(), None);
        self.filler.fill(&batch, |row| {
            self.done += 1;
            match row {
                Ok(row) => rows.push(row),
                Err(reason) => _ = refusal.get_or_insert_with(|| format!("in event {}, {reason}", self.done)),
            }
        });
        self.mismatches += self.filler.take_mismatches();
        if self.mismatches > 0 && self.conversion.mapping.extra.is_none() {
            refusal = Some("it has values that do not fit, and with parquet.extra = off they would be lost".to_owned());
        }
        refusal.map_or(Ok(rows), |reason| Err(io::Error::other(reason)))
    }
}

//! Reads the rows of a Parquet file. Parquet is read from its end, so the file is first copied to a temporary file.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::input::Input;
use super::{Decoder, Records};
use crate::format::FileSchema;

pub struct Rows(weir_parquet::file::Reader);

pub fn copy_of(mut input: Input) -> io::Result<File> {
    let explain = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot copy it to a temporary file (help: check TMPDIR): {error}"))
    };
    let mut copy = tempfile::tempfile().map_err(explain)?;
    io::copy(&mut input, &mut copy).map_err(explain)?;
    Ok(copy)
}

impl Rows {
    pub fn open(input: Input) -> io::Result<Self> {
        weir_parquet::file::Reader::open(copy_of(input)?).map(Self)
    }

    pub fn schema(&self) -> FileSchema {
        FileSchema::Parquet(Arc::new(self.0.spec.clone()))
    }
}

impl Decoder for Rows {
    fn read_into(&mut self, records: &mut Records) -> io::Result<bool> {
        self.0.read(|row| records.values.push(row))
    }
}

//! Writes rows as one Parquet file.
//!
//! Parquet stores a row group column after column, so each column is encoded and compressed in memory until the group
//! ends. A writer therefore holds one compressed row group, however many rows it is given.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::errors::Result;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};

use super::FileSpec;
use super::layout::{Levels, Shape};
use super::leaf::Leaf;
use super::shred::Shredder;

/// A row group ends at the first of these limits.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: u64 = 48 << 20;
/// Pages that refer to a dictionary are not counted in bytes until the group ends. Each value takes up to two bytes.
const GROUP_VALUES: usize = 24 << 20;
/// Rows go to the columns in steps of this size, which stay in a core's cache.
const STEP_BYTES: usize = 128 << 10;

pub struct Writer<W: Write + Send> {
    file: SerializedFileWriter<W>,
    shapes: Vec<Shape>,
    leaves: Vec<Leaf>,
    /// The bytes of the rows that are in `leaves`.
    step_bytes: usize,
    group: Group,
}

#[derive(Default)]
struct Group {
    columns: Vec<(ColumnWriter<'static>, Chunk)>,
    rows: usize,
    values: usize,
}

/// The pages of one column of the open row group.
#[derive(Clone)]
struct Chunk(Arc<Mutex<TrackedWrite<Vec<u8>>>>);

impl Chunk {
    fn take(&self) -> Result<Bytes> {
        mem::replace(&mut *self.0.lock(), TrackedWrite::new(Vec::new())).into_inner().map(Bytes::from)
    }
}

impl PageWriter for Chunk {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        SerializedPageWriter::new(&mut self.0.lock()).write_page(page)
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

impl<W: Write + Send> Writer<W> {
    pub fn new(spec: &FileSpec, out: W) -> io::Result<Self> {
        let file = SerializedFileWriter::new(out, spec.message()?, spec.properties().into())?;
        let leaves = file.schema_descr().columns().iter().map(|column| Leaf::new(column)).collect();
        Ok(Self { file, shapes: spec.shapes(), leaves, step_bytes: 0, group: Group::default() })
    }

    /// Appends any number of whole rows that are laid end to end, and returns how many there were.
    pub fn write(&mut self, block: &Bytes) -> io::Result<u64> {
        let (mut rest, mut count) = (&block[..], 0);
        while !rest.is_empty() {
            if self.group.rows == 0 {
                self.begin_group();
            }
            let mut shredder = Shredder { rest, block, leaves: &mut self.leaves };
            shredder.take(&self.shapes, Levels::default(), 0)?;
            self.step_bytes += rest.len() - shredder.rest.len();
            rest = shredder.rest;
            self.group.rows += 1;
            count += 1;
            if self.step_bytes >= STEP_BYTES || self.group.rows == GROUP_ROWS {
                let bytes = self.encode()?;
                if bytes >= GROUP_BYTES || self.group.rows >= GROUP_ROWS || self.group.values >= GROUP_VALUES {
                    self.end_group()?;
                }
            }
        }
        Ok(count)
    }

    /// Writes the last row group and the footer. Returns the output, and how many bytes of it are not the footer.
    pub fn finish(mut self) -> io::Result<(W, u64)> {
        if self.group.rows > 0 {
            self.encode()?;
            self.end_group()?;
        }
        let data_bytes = self.file.bytes_written() as u64;
        Ok((self.file.into_inner()?, data_bytes))
    }

    fn begin_group(&mut self) {
        let properties = self.file.properties();
        for (column, leaf) in self.file.schema_descr().columns().iter().zip(&mut self.leaves) {
            let chunk = Chunk(Arc::new(Mutex::new(TrackedWrite::new(Vec::new()))));
            let writer = get_column_writer(column.clone(), properties.clone(), Box::new(chunk.clone()));
            self.group.columns.push((writer, chunk));
            // A dictionary is found full only after a step, so it can have a step's strings too many.
            let has_dictionary = properties.dictionary_enabled(column.path());
            leaf.begin_group(if has_dictionary { properties.dictionary_page_size_limit() + STEP_BYTES } else { 0 });
        }
    }

    /// Moves the rows from the leaves into the columns. Returns the bytes that the group has encoded so far.
    fn encode(&mut self) -> Result<u64> {
        self.step_bytes = 0;
        self.group.values += self.leaves.iter().map(|leaf| leaf.definitions.len()).sum::<usize>();
        self.leaves.iter_mut().zip(&mut self.group.columns).map(|(leaf, (column, _))| leaf.write(column)).sum()
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (column, chunk) in mem::take(&mut self.group).columns {
            let closed = column.close()?;
            group.append_column(&chunk.take()?, closed)?;
        }
        group.close().map(drop)
    }
}

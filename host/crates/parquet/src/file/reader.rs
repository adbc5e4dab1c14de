//! Reads the rows of a Parquet file that Weir has written.

use std::fs::File;
use std::io;

use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::FileSpec;
use super::assemble::Assembler;
use super::layout::{Levels, SPEC_KEY, Shape};
use super::leaf::Leaf;
use crate::row::damaged;

/// Rows are read in steps of about this many bytes, judging by the average row of their group.
const STEP_BYTES: usize = 256 << 10;
const MOST_STEP_ROWS: usize = 1024;

pub struct Reader {
    pub spec: FileSpec,
    file: SerializedFileReader<File>,
    shapes: Vec<Shape>,
    leaves: Vec<Leaf>,
    next_group: usize,
    columns: Vec<ColumnReader>,
    /// How many rows of the present group are still to be read, and how many to read at a time.
    rows_left: usize,
    step_rows: usize,
}

/// The number of rows in any program's Parquet file.
pub fn count_rows(file: File) -> io::Result<u64> {
    u64::try_from(SerializedFileReader::new(file)?.metadata().file_metadata().num_rows()).map_err(|_| damaged())
}

impl Reader {
    pub fn open(file: File) -> io::Result<Self> {
        let file = SerializedFileReader::new(file)?;
        let metadata = file.metadata().file_metadata();
        let mut pairs = metadata.key_value_metadata().into_iter().flatten();
        let spec = pairs.find(|pair| pair.key == SPEC_KEY).and_then(|pair| pair.value.as_deref());
        let spec = spec.and_then(|text| serde_json::from_str::<FileSpec>(text).ok());
        // Another program may have copied the footer's keys into a file that it has laid out in its own way.
        let is_own = |spec: &FileSpec| spec.message().is_ok_and(|it| it.get_fields() == metadata.schema().get_fields());
        let spec = spec.filter(is_own).ok_or_else(|| io::Error::other("it is Parquet that another program wrote"))?;
        let leaves = metadata.schema_descr().columns().iter().map(|column| Leaf::new(column)).collect();
        Ok(Self {
            shapes: spec.shapes(),
            spec,
            file,
            leaves,
            next_group: 0,
            columns: Vec::new(),
            rows_left: 0,
            step_rows: 0,
        })
    }

    /// Calls `take` with each of the next few rows. Returns false at the end of the file.
    pub fn read(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<bool> {
        while self.rows_left == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            self.begin_group()?;
        }
        let rows = self.rows_left.min(self.step_rows);
        for (leaf, column) in self.leaves.iter_mut().zip(&mut self.columns) {
            if leaf.read(column, rows)? != rows {
                return Err(damaged());
            }
        }
        let (mut assembler, mut row) = (Assembler::new(&self.leaves), Vec::new());
        for _ in 0..rows {
            row.clear();
            assembler.put(&self.shapes, Levels::default(), &mut row)?;
            take(&row);
        }
        self.rows_left -= rows;
        Ok(true)
    }

    fn begin_group(&mut self) -> io::Result<()> {
        let group = self.file.get_row_group(self.next_group)?;
        self.columns = (0..self.leaves.len()).map(|index| group.get_column_reader(index)).collect::<Result<_, _>>()?;
        self.rows_left = usize::try_from(group.metadata().num_rows()).map_err(|_| damaged())?;
        // A dictionary can make a group far smaller than its rows, so the sizes before encoding count too.
        let unencoded = group.metadata().columns().iter().filter_map(|it| it.unencoded_byte_array_data_bytes());
        let bytes = unencoded.fold(0, i64::saturating_add).max(group.metadata().total_byte_size()) as usize;
        self.step_rows = (STEP_BYTES / (bytes / self.rows_left.max(1)).max(1)).clamp(1, MOST_STEP_ROWS);
        self.next_group += 1;
        Ok(())
    }
}

//! The values of one Parquet column for a few rows, and their conversion from and to the codes of a row.

use std::io;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReader;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{FixedLenByteArray, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::strings::Strings;
use crate::row::{damaged, integer, put_bytes, put_code, put_integer, take_bytes};

/// An `INT96` counts Julian days, and the nanoseconds of the day.
const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
const MICROS_IN_DAY: i128 = 86_400_000_000;

enum Values {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Strings),
    Fixed(Vec<FixedLenByteArray>),
}

pub struct Leaf {
    /// The two levels of each value, and of each null or empty list at any depth above the leaf.
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    /// The definition level of a value that is not null.
    pub present: i16,
    /// The bytes of a decimal.
    width: usize,
    values: Values,
}

/// Runs `$body` with the column's reader or writer and the values, whichever type they have. The variants of `$kind` are
/// given in the order of [`Values`].
macro_rules! with_typed {
    ($pair:expr, $kind:ident [$bool:ident $int32:ident $int64:ident $int96:ident $float:ident $double:ident $bytes:ident
        $fixed:ident], |$column:ident, $all:ident| $body:expr) => {
        match $pair {
            ($kind::$bool($column), Values::Bool($all)) => $body,
            ($kind::$int32($column), Values::Int32($all)) => $body,
            ($kind::$int64($column), Values::Int64($all)) => $body,
            ($kind::$int96($column), Values::Int96($all)) => $body,
            ($kind::$float($column), Values::Float($all)) => $body,
            ($kind::$double($column), Values::Double($all)) => $body,
            ($kind::$bytes($column), Values::Bytes(Strings { all: $all, .. })) => $body,
            ($kind::$fixed($column), Values::Fixed($all)) => $body,
            _ => Err(ParquetError::General("a column has another type than its schema says".to_owned())),
        }
    };
}

impl Leaf {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let values = match column.physical_type() {
            Physical::BOOLEAN => Values::Bool(Vec::new()),
            Physical::INT32 => Values::Int32(Vec::new()),
            Physical::INT64 => Values::Int64(Vec::new()),
            Physical::INT96 => Values::Int96(Vec::new()),
            Physical::FLOAT => Values::Float(Vec::new()),
            Physical::DOUBLE => Values::Double(Vec::new()),
            Physical::BYTE_ARRAY => Values::Bytes(Strings::default()),
            Physical::FIXED_LEN_BYTE_ARRAY => Values::Fixed(Vec::new()),
        };
        let (present, width) = (column.max_def_level(), column.type_length().clamp(1, 16) as usize);
        Self { definitions: Vec::new(), repetitions: Vec::new(), present, width, values }
    }

    #[inline]
    pub fn push_levels(&mut self, definition: i16, repetition: i16) {
        self.definitions.push(definition);
        self.repetitions.push(repetition);
    }

    /// Starts a row group whose dictionaries hold up to this many bytes each.
    pub fn begin_group(&mut self, dictionary_bytes: usize) {
        if let Values::Bytes(strings) = &mut self.values {
            strings.begin(dictionary_bytes);
        }
    }

    /// Adds the value that has this code. Any bytes of the value are taken off the row, which is a part of `block`.
    #[inline]
    pub fn push_value(&mut self, code: u128, row: &mut &[u8], block: &Bytes) -> io::Result<()> {
        match &mut self.values {
            Values::Bytes(strings) => strings.push(take_bytes(row, code)?, block),
            Values::Bool(all) => all.push(code != 0),
            Values::Int32(all) => all.push(integer(code) as i32),
            Values::Int64(all) => all.push(integer(code) as i64),
            Values::Float(all) => all.push(f32::from_bits(code as u32)),
            Values::Double(all) => all.push(f64::from_bits(code as u64)),
            Values::Fixed(all) => all.push(integer(code).to_be_bytes()[16 - self.width..].to_vec().into()),
            Values::Int96(all) => {
                let (day, nanos) =
                    (integer(code).div_euclid(MICROS_IN_DAY), integer(code).rem_euclid(MICROS_IN_DAY) * 1000);
                let mut time = Int96::new();
                time.set_data(nanos as u32, (nanos >> 32) as u32, (day + JULIAN_DAY_OF_EPOCH) as u32);
                all.push(time);
            }
        }
        Ok(())
    }

    /// Appends the value at `index`, where nulls are not counted.
    pub fn put_value(&self, index: usize, row: &mut Vec<u8>) -> io::Result<()> {
        let put = match &self.values {
            Values::Bytes(Strings { all, .. }) => all.get(index).map(|it| put_bytes(row, it.data())),
            Values::Bool(all) => all.get(index).map(|&it| put_integer(row, it.into())),
            Values::Int32(all) => all.get(index).map(|&it| put_integer(row, it.into())),
            Values::Int64(all) => all.get(index).map(|&it| put_integer(row, it.into())),
            Values::Float(all) => all.get(index).map(|it| put_code(row, it.to_bits().into())),
            Values::Double(all) => all.get(index).map(|it| put_code(row, it.to_bits().into())),
            Values::Fixed(all) => all.get(index).map(|it| {
                let sign = it.data().first().map_or(0, |first| i128::from(first.cast_signed() >> 7));
                let unscaled = it.data().iter().fold(sign, |sum, &byte| sum << 8 | i128::from(byte));
                put_integer(row, unscaled.max(-i128::MAX));
            }),
            Values::Int96(all) => all.get(index).map(|it| {
                let [low, high, day] = [0, 1, 2].map(|part| i128::from(it.data()[part]));
                put_integer(row, (day - JULIAN_DAY_OF_EPOCH) * MICROS_IN_DAY + (high << 32 | low) / 1000);
            }),
        };
        put.ok_or_else(damaged)
    }

    /// Moves the values into the column. Returns how many bytes the column has encoded so far.
    pub fn write(&mut self, column: &mut ColumnWriter) -> Result<u64> {
        let (definitions, repetitions) = (Some(&*self.definitions), Some(&*self.repetitions));
        let written = with_typed!((column, &mut self.values), ColumnWriter [
            BoolColumnWriter Int32ColumnWriter Int64ColumnWriter Int96ColumnWriter FloatColumnWriter
            DoubleColumnWriter ByteArrayColumnWriter FixedLenByteArrayColumnWriter
        ], |column, all| {
            column.write_batch(all, definitions, repetitions)?;
            all.clear();
            Ok(column.get_total_bytes_written())
        });
        self.definitions.clear();
        self.repetitions.clear();
        written
    }

    /// Replaces the values with those of the column's next rows. Returns how many rows there were.
    pub fn read(&mut self, column: &mut ColumnReader, rows: usize) -> Result<usize> {
        self.definitions.clear();
        self.repetitions.clear();
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        with_typed!((column, &mut self.values), ColumnReader [
            BoolColumnReader Int32ColumnReader Int64ColumnReader Int96ColumnReader FloatColumnReader
            DoubleColumnReader ByteArrayColumnReader FixedLenByteArrayColumnReader
        ], |column, all| {
            all.clear();
            Ok(column.read_records(rows, definitions, repetitions, all)?.0)
        })
    }
}

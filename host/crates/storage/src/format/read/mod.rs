//! Reads the files that Weir and Flume write, a block at a time.
//!
//! Records are returned as they are stored, so rewriting them with their file's [`Kind`] changes nothing that a query
//! sees. A truncated or unsupported file gives an error, which may come after some of its records.

mod avro;
pub(super) mod input;
mod lines;
mod lzop;
mod parquet;
mod sequence_file;
#[cfg(test)]
mod tests;
pub(super) mod unpack;

use std::io::{self, BufRead, BufReader};

use weir_core::event::{Batch, Packed};

use self::input::{Input, damage, peek};
use super::{Codec, Encoder, FileSchema, Format, Serializer, Text};

const LINES: Serializer = Serializer::Text(Text { with_headers: false, with_newline: true });

/// A file's format and schema. Records can be copied between files of the same kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub format: Format,
    /// The schema, if this is an Avro or a Parquet file.
    pub schema: Option<FileSchema>,
}

impl Kind {
    /// Makes an encoder for a file of this kind. The encoder takes records as the bodies of a batch.
    pub fn encoder(&self) -> Box<dyn Encoder> {
        self.format.encoder(self.schema.as_ref())
    }
}

/// Records from a file: lines without their line feeds, a SequenceFile's values, Avro datums, or typed rows.
#[derive(Debug, Default, PartialEq)]
pub struct Records {
    pub values: Packed,
    /// A SequenceFile's keys, one for each value. Empty for other formats.
    pub keys: Vec<i64>,
}

impl Records {
    /// Copies the records at the given indices, in that order.
    pub fn select(&self, records: &[u32]) -> Self {
        let keys = records.iter().filter_map(|&record| self.keys.get(record as usize).copied());
        Self { values: self.values.select(records), keys: keys.collect() }
    }

    fn is_full(&self) -> bool {
        self.values.bytes().len() >= Batch::TARGET_BYTES || self.values.len() >= Batch::MAX_EVENTS
    }
}

trait Decoder {
    /// Adds at least one record to `records`. Returns false at the end of the file.
    fn read_into(&mut self, records: &mut Records) -> io::Result<bool>;
}

/// Reads a file to its end, and counts its records. Unlike a [`Reader`], this takes any program's Parquet.
pub fn count<'a>(file: impl BufRead + 'a, name: &str, table: Format) -> io::Result<u64> {
    let (start, file) = peek(Box::new(file), 4)?;
    if start == weir_parquet::file::MAGIC {
        return weir_parquet::file::count_rows(parquet::copy_of(file)?);
    }
    if start.starts_with(b"ORC") {
        return Err(damage("it is an ORC file"));
    }
    let (mut reader, mut count) = (Reader::open(file, name, table)?, 0);
    while let Some(records) = reader.next_records()? {
        count += records.values.len() as u64;
    }
    Ok(count)
}

pub struct Reader<'a> {
    pub kind: Kind,
    decoder: Box<dyn Decoder + 'a>,
}

impl<'a> Reader<'a> {
    /// Detects the file's format. SequenceFiles, Avro and Parquet files are recognised by their first bytes. For any
    /// other file, the codec comes from the extension of `name`, as in Hadoop, or else from the table's format. A file
    /// is read as text only if the table's format is text, or is Parquet, which the table may have changed to.
    pub fn open(file: impl BufRead + 'a, name: &str, table: Format) -> io::Result<Self> {
        let (start, file) = peek(Box::new(file), 4)?;
        if start.is_empty() {
            let format = match table {
                Format::Stream { serializer: Serializer::Text(_), codec } => {
                    Format::Stream { serializer: LINES, codec }
                }
                Format::Parquet => Format::Stream { serializer: LINES, codec: None },
                other => other,
            };
            return Ok(Self::new(format, None, lines::Lines::new(file)));
        }
        if start == sequence_file::MAGIC {
            let decoder = sequence_file::Entries::open(file)?;
            return Ok(Self::new(decoder.format(), None, decoder));
        }
        if start == weir_parquet::file::MAGIC && table == Format::Parquet {
            let rows = parquet::Rows::open(file)?;
            return Ok(Self::new(Format::Parquet, Some(rows.schema()), rows));
        }
        let of_table = table.codec().filter(|_| matches!(table, Format::Stream { .. }));
        let codec = Codec::of_file(name).or(of_table).filter(|_| start != super::avro::MAGIC);
        let file: Input = match codec {
            Some(codec) => Box::new(BufReader::with_capacity(64 * 1024, (codec.unpack)(file)?)),
            None => file,
        };
        let (start, file) = peek(file, 4)?;
        if start == super::avro::MAGIC {
            let (decoder, compression, schema) = avro::Datums::open(file)?;
            return Ok(Self::new(
                Format::Stream { serializer: Serializer::Avro(compression), codec },
                Some(FileSchema::Avro(schema)),
                decoder,
            ));
        }
        match table {
            _ if start == weir_parquet::file::MAGIC && name.ends_with(Format::Parquet.extension()) => {
                Err(damage("it is a Parquet file, and the sink's files are not"))
            }
            Format::Stream { serializer: Serializer::Text(_), .. } | Format::Parquet => {
                Ok(Self::new(Format::Stream { serializer: LINES, codec }, None, lines::Lines::new(file)))
            }
            Format::Stream { .. } => Err(damage("it is not an Avro file, as the sink's files are")),
            Format::SequenceFile { .. } => Err(damage("it is not a SequenceFile, as the sink's files are")),
        }
    }

    fn new(format: Format, schema: Option<FileSchema>, decoder: impl Decoder + 'a) -> Self {
        Self { kind: Kind { format, schema }, decoder: Box::new(decoder) }
    }

    /// Returns about a batch of records, or `None` at the end of the file.
    pub fn next_records(&mut self) -> io::Result<Option<Records>> {
        let mut records = Records::default();
        while !records.is_full() && self.decoder.read_into(&mut records)? {}
        Ok(Some(records).filter(|records| !records.values.is_empty()))
    }
}

//! The formats of output files: text, Avro, SequenceFile and Parquet, with their codecs.
//!
//! A file is a sequence of frames, followed by its format's ending. A file that is cut after any frame and given that
//! ending is valid. Recovery relies on this guarantee when it cuts a file back to a checkpoint.
//!
//! # Adding a format
//!
//! 1. Add a variant of [`Format`] for a container that does its own compression, as SequenceFile does. Add a variant of
//!    [`Serializer`] instead if the `file_roll` sink should offer the format too, as it offers Avro.
//! 2. Implement [`Encoder`], and return the encoder from [`Format::encoder`].
//! 3. Add a decoder in [`read`], and let [`read::Reader::open`] recognise the format. `compact` and `repartition` read
//!    files in this way.
//! 4. Let a key choose the format. In `host/src/connector/sink`, `hdfs/keys.rs` reads `hdfs.fileType` for a `Format`,
//!    and `file/serializer.rs` reads `serializer` for a `Serializer`.
//!
//! A columnar file cannot be cut, because its footer depends on its contents. The frames of a Parquet file are
//! therefore those of its [`spool`], which is converted once it is closed. ORC would go the same way.

pub mod avro;
mod codec;
mod compressed;
mod frame;
mod lzo;
mod lzop;
pub mod read;
mod sequence_file;
pub mod spool;
mod text;
mod wrapping;

use std::sync::Arc;

use weir_core::event::Batch;
use weir_parquet::file::FileSpec;

pub use codec::{Codec, CodecChoice};
pub use frame::Frame;
pub use sequence_file::ValueClass;
pub use text::Text;
pub use wrapping::Wrapping;

/// The approximate size of a frame, before compression.
pub const FRAME_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    SequenceFile { values: ValueClass, codec: Option<Codec> },
    Stream { serializer: Serializer, codec: Option<Codec> },
    Parquet,
}

/// What one file's records follow, if they are not just bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileSchema {
    /// Each record is a datum of this schema.
    Avro(Arc<avro::Schema>),
    /// Each record is a typed row.
    Parquet(Arc<FileSpec>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Serializer {
    Text(Text),
    Avro(avro::Compression),
}

impl Format {
    /// Hadoop's codec, if the format uses one.
    pub fn codec(self) -> Option<Codec> {
        match self {
            Self::SequenceFile { codec, .. } | Self::Stream { codec, .. } => codec,
            Self::Parquet => None,
        }
    }

    /// How the names of files end, unless a key says otherwise.
    pub fn extension(self) -> &'static str {
        if self == Self::Parquet { ".parquet" } else { self.codec().map_or("", |codec| codec.extension) }
    }

    /// Whether the file holds a time for each event, as the keys of a SequenceFile do.
    pub fn stores_time(self) -> bool {
        matches!(self, Self::SequenceFile { .. })
    }

    /// The bytes that follow a file's last frame. The ledger's comments call these bytes the end mark.
    pub fn ending(self) -> &'static [u8] {
        self.codec().map_or(&[], |codec| codec.ending)
    }

    /// Makes the encoder for one new file. With a `schema`, an Avro file holds the bodies as datums. Without one, it
    /// holds whole events. A Parquet file must have a schema.
    pub fn encoder(self, schema: Option<&FileSchema>) -> Box<dyn Encoder> {
        let schema = match schema {
            Some(FileSchema::Parquet(spec)) => return Box::new(spool::Spool::new(spec)),
            Some(FileSchema::Avro(schema)) => Some(&**schema),
            None => None,
        };
        match self {
            Self::Parquet => unreachable!("a Parquet file is given its spec"),
            Self::SequenceFile { values, codec } => Box::new(sequence_file::SequenceFile::new(values, codec)),
            Self::Stream { serializer, codec } => {
                let plain: Box<dyn Encoder> = match serializer {
                    Serializer::Text(text) => Box::new(text::Lines::new(text)),
                    Serializer::Avro(compression) => Box::new(avro::Writer::new(compression, schema)),
                };
                match codec {
                    Some(codec) => Box::new(compressed::Compressed::new(plain, codec)),
                    None => plain,
                }
            }
        }
    }
}

/// Turns the events of one file into frames. The first frame must include the file's header, if the format has one.
pub trait Encoder: Send {
    /// Reserves room for `events` events whose bodies total `bytes`, so that the buffer is not copied as it grows.
    fn reserve(&mut self, events: usize, bytes: usize);

    /// Appends one event of the batch. `time` is in milliseconds since the epoch.
    fn append(&mut self, batch: &Batch, event: usize, time: i64);

    /// The number of bytes appended since the last frame, before compression. Returns 0 only if no frame needs to be
    /// written.
    fn buffered(&self) -> usize;

    /// Returns all that has been appended since the last frame. A checkpoint calls this however little is buffered,
    /// and recovery may cut the file after any frame.
    fn take_frame(&mut self) -> Frame;
}

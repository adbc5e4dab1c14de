//! What output files hold.
//!
//! A file is a run of frames and then its format's ending, and is valid with that ending after any frame.
//! That is what lets recovery cut it at a checkpoint.

pub mod avro;
mod codec;
mod compressed;
mod frame;
mod lzo;
mod lzop;
pub mod read;
mod sequence_file;
mod text;

use weir_core::event::Batch;

pub use codec::{Codec, CodecChoice};
pub use frame::Frame;
pub use sequence_file::ValueClass;
pub use text::Text;

/// About how much a frame holds, before compression.
pub const FRAME_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    SequenceFile { values: ValueClass, codec: Option<Codec> },
    Stream { serializer: Serializer, codec: Option<Codec> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Serializer {
    Text(Text),
    Avro(avro::Compression),
}

impl Format {
    pub fn codec(self) -> Option<Codec> {
        let (Self::SequenceFile { codec, .. } | Self::Stream { codec, .. }) = self;
        codec
    }

    pub fn stores_time(self) -> bool {
        matches!(self, Self::SequenceFile { .. })
    }

    /// What follows a file's last frame.
    pub fn ending(self) -> &'static [u8] {
        self.codec().map_or(&[], |codec| codec.ending)
    }

    /// The encoder for one new file. An Avro file holds bodies that are datums of `schema`, or else whole events.
    pub fn encoder(self, schema: Option<&avro::Schema>) -> Box<dyn Encoder> {
        match self {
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

pub trait Encoder: Send {
    /// Makes room for events whose bodies have these bytes in all, so that none is copied twice.
    fn reserve(&mut self, events: usize, bytes: usize);

    /// `time` is in milliseconds since the epoch.
    fn append(&mut self, batch: &Batch, event: usize, time: i64);

    /// The bytes held since the last frame, before any compression. It is 0 only if no frame is due.
    fn buffered(&self) -> usize;

    fn take_frame(&mut self) -> Frame;
}

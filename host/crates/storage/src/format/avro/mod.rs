//! Avro container files. A file has a header with the schema, and then blocks of datums. Each block ends with the
//! file's sync marker.

pub mod binary;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use std::io;

use apache_avro::Codec;

pub use reader::{Block, Container, MAX_HEADER_BYTES, ReadError};
pub use schema::Schema;
pub use writer::{EVENT_SCHEMA, Writer, put_event, write_block, write_header};

/// This header and the next two are how a Flume event names the schema of its body.
pub const URL_HEADER: &str = "flume.avro.schema.url";
pub const LITERAL_HEADER: &str = "flume.avro.schema.literal";
pub const HASH_HEADER: &str = "flume.avro.schema.hash";

pub const MAGIC: &[u8] = b"Obj\x01";
pub const SCHEMA_KEY: &str = "avro.schema";
const CODEC_KEY: &str = "avro.codec";

pub type Marker = [u8; 16];

/// The codec that compresses a file's blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compression(Codec);

impl Default for Compression {
    fn default() -> Self {
        Self(Codec::Null)
    }
}

impl Compression {
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok().map(Self)
    }

    fn name(self) -> &'static str {
        self.0.into()
    }

    fn compress(self, block: &mut Vec<u8>) -> io::Result<()> {
        self.0.compress(block).map_err(io::Error::other)
    }
}

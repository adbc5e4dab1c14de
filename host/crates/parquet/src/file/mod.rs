//! Writes rows as a Parquet file, and reads the rows of such a file back exactly.

mod assemble;
mod estimate;
mod layout;
mod leaf;
mod reader;
mod shred;
mod strings;
mod writer;

use serde::{Deserialize, Serialize};

pub use self::estimate::SizeEstimate;
pub use self::reader::{Reader, count_rows};
pub use self::writer::Writer;
use crate::schema::Schema;

pub const MAGIC: &[u8] = b"PAR1";

/// All that decides how rows are stored. Each file has its spec in its footer, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileSpec {
    pub schema: Schema,
    pub readers: Readers,
    pub codec: Codec,
}

/// The oldest programs that must be able to read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Readers {
    #[serde(rename = "current")]
    Current,
    /// Hive 1.1 fails on statistics, on dictionaries, on zstd and on timestamps of 64 bits.
    #[serde(rename = "hive-1")]
    Hive1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Zstd,
    Snappy,
    Gzip,
    None,
}

impl Readers {
    pub fn usual_codec(self) -> Codec {
        if self == Self::Hive1 { Codec::Snappy } else { Codec::Zstd }
    }
}

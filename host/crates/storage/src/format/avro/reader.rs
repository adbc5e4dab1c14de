//! Reads an Avro container file, starting at any block.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};

use super::{CODEC_KEY, Compression, MAGIC, Marker, SCHEMA_KEY, Schema, binary};

pub const MAX_HEADER_BYTES: u64 = 2 * Schema::MAX_BYTES as u64;
const MAX_BLOCK_BYTES: u64 = 256 << 20;
/// How many more datums than bytes a block may have. Only a schema that holds no data has datums of zero bytes.
const MAX_EMPTY_DATUMS: u64 = 1 << 20;
/// The most bytes that a block's count and size take.
const BLOCK_HEAD_BYTES: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Reading failed, and a retry may succeed.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damage(String),
}

pub struct Container {
    pub metadata: BTreeMap<String, Vec<u8>>,
    pub schema: Schema,
    pub first_block: u64,
    pub compression: Compression,
    marker: Marker,
}

pub struct Block {
    pub count: u64,
    pub datums: Vec<u8>,
    /// The file offset at which the next block starts.
    pub end: u64,
}

impl Container {
    pub fn open(file: &mut (impl Read + Seek)) -> Result<Self, ReadError> {
        // Nearly every header is short, so try a small read first.
        let mut parsed = None;
        for length in [16 * 1024, MAX_HEADER_BYTES] {
            file.rewind()?;
            parsed = parse_header(&read_up_to(file, length)?);
            if parsed.is_some() {
                break;
            }
        }
        let (metadata, marker, first_block) = parsed.ok_or_else(|| damage("it does not start as an Avro file does"))?;
        let schema = Schema::parse(metadata.get(SCHEMA_KEY).map_or(&[], Vec::as_slice));
        let schema = schema.map_err(|cause| damage(format!("its schema is not valid: {cause}")))?;
        let codec = metadata.get(CODEC_KEY).map_or("null".into(), |name| String::from_utf8_lossy(name));
        let compression =
            Compression::named(&codec).ok_or_else(|| damage(format!("Weir has no codec {codec:.20?}")))?;
        Ok(Self { metadata, schema, first_block, compression, marker })
    }

    pub fn block_at(&self, file: &mut (impl Read + Seek), start: u64) -> Result<Block, ReadError> {
        file.seek(SeekFrom::Start(start))?;
        self.next_block(file, start)
    }

    /// Reads one block, and nothing beyond its end. `start` is the file's current offset.
    pub fn next_block(&self, file: &mut impl Read, start: u64) -> Result<Block, ReadError> {
        let head = block_head(file)?;
        let mut rest = &head[..];
        let [Some(count), Some(size)] = [(); 2].map(|()| u64::try_from(binary::long(&mut rest)?).ok()) else {
            return Err(damage("a block does not start as one should"));
        };
        if size > MAX_BLOCK_BYTES {
            return Err(damage(format!("a block claims {size} bytes, and the limit is {MAX_BLOCK_BYTES}")));
        }
        let (start, length) = (start + head.len() as u64, size + size_of::<Marker>() as u64);
        let mut datums = read_up_to(file, length)?;
        if datums.get(size as usize..) != Some(&self.marker) {
            return Err(damage("a block is cut short, or does not end with the file's marker"));
        }
        datums.truncate(size as usize);
        let unpacked = self.compression.0.decompress(&mut datums);
        unpacked.map_err(|error| damage(format!("a block does not decompress: {error}")))?;
        if count > datums.len() as u64 + MAX_EMPTY_DATUMS {
            return Err(damage("a block claims more datums than it can hold"));
        }
        Ok(Block { count, datums, end: start + length })
    }
}

fn parse_header(bytes: &[u8]) -> Option<(BTreeMap<String, Vec<u8>>, Marker, u64)> {
    let (mut rest, mut metadata) = (bytes.strip_prefix(MAGIC)?, BTreeMap::new());
    binary::items(&mut rest, |rest| {
        metadata.insert(String::from_utf8_lossy(binary::bytes(rest)?).into_owned(), binary::bytes(rest)?.to_vec());
        Some(())
    })?;
    let (marker, rest) = rest.split_first_chunk()?;
    Some((metadata, *marker, (bytes.len() - rest.len()) as u64))
}

/// Reads the bytes of a block's count and size. Each is a `long`, which ends in a byte under 0x80.
fn block_head(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while head.len() < BLOCK_HEAD_BYTES && head.iter().filter(|&&byte| byte < 0x80).count() < 2 {
        if file.take(1).read_to_end(&mut head)? == 0 {
            break;
        }
    }
    Ok(head)
}

/// Reads up to `length` bytes. The buffer grows with the bytes that arrive, so a false length cannot exhaust memory.
fn read_up_to(file: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(64 * 1024) as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn damage(cause: impl Into<String>) -> ReadError {
    ReadError::Damage(cause.into())
}

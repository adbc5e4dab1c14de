//! Decompression for each codec. Concatenated frames are read as one stream, and a truncated frame is an error.

use std::io::{self, BufRead, Cursor, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::input::{Input, be32, cut_short, damage, fill, is_at_end, within_limit};

pub type Unpack = for<'a> fn(Input<'a>) -> Unpacked<'a>;
type Unpacked<'a> = io::Result<Box<dyn Read + 'a>>;

/// No block of Snappy, LZ4 or LZO expands by more than this factor.
const MOST_GROWTH: usize = 256;

pub fn gzip(input: Input) -> Unpacked {
    Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input)))
}

pub fn bzip2(input: Input) -> Unpacked {
    Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(input)))
}

pub fn zstandard(input: Input) -> Unpacked {
    Ok(Box::new(zstd::Decoder::with_buffer(input)?))
}

pub fn zlib(input: Input) -> Unpacked {
    Ok(Box::new(Zlib { input, stream: None }))
}

pub fn snappy(input: Input) -> Unpacked {
    hadoop_blocks(input, |packed, raw| snap::raw::Decoder::new().decompress(packed, raw).ok())
}

pub fn lz4(input: Input) -> Unpacked {
    hadoop_blocks(input, |packed, raw| lz4_flex::block::decompress_into(packed, raw).ok())
}

pub fn lzo(input: Input) -> Unpacked {
    hadoop_blocks(input, expand_lzo)
}

pub fn lzop(mut input: Input) -> Unpacked {
    let header = super::lzop::Header::read(&mut input)?;
    Ok(Box::new(Blocks::new(move || header.next_block(&mut input))))
}

/// Decompresses a block into the start of a buffer, and returns the decompressed length.
type Expand = fn(&[u8], &mut [u8]) -> Option<usize>;

pub(super) fn expand_lzo(packed: &[u8], raw: &mut [u8]) -> Option<usize> {
    lzokay::decompress::decompress(packed, raw).ok()
}

pub(super) fn expanded(expand: Expand, packed: &[u8], at_most: usize) -> io::Result<Vec<u8>> {
    let mut raw = vec![0; at_most.min(packed.len().saturating_mul(MOST_GROWTH))];
    let length = expand(packed, &mut raw).ok_or_else(|| damage("a block does not decompress"))?;
    raw.truncate(length);
    Ok(raw)
}

/// Reads Hadoop's block framing. A block has its uncompressed length, and then as many length-prefixed compressed
/// chunks as it takes to reach that length.
fn hadoop_blocks(mut input: Input, expand: Expand) -> Unpacked {
    let (mut left, mut packed) = (0, Vec::new());
    Ok(Box::new(Blocks::new(move || {
        while left == 0 {
            if is_at_end(&mut input)? {
                return Ok(None);
            }
            left = within_limit(be32(&mut input)?)?;
        }
        let length = be32(&mut input)?;
        fill(&mut packed, &mut input, length)?;
        expanded(expand, &packed, left).inspect(|raw| left -= raw.len()).map(Some)
    })))
}

struct Blocks<F> {
    /// Produces the next block. `None` after the last block.
    next: Option<F>,
    block: Cursor<Vec<u8>>,
}

impl<F> Blocks<F> {
    fn new(next: F) -> Self {
        Self { next: Some(next), block: Cursor::default() }
    }
}

impl<F: FnMut() -> io::Result<Option<Vec<u8>>>> Read for Blocks<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while is_at_end(&mut self.block)?
            && let Some(next) = &mut self.next
        {
            match next()? {
                Some(block) => self.block = Cursor::new(block),
                None => self.next = None,
            }
        }
        self.block.read(buffer)
    }
}

struct Zlib<'a> {
    input: Input<'a>,
    /// `None` between two streams.
    stream: Option<Decompress>,
}

impl Read for Zlib<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let packed = self.input.fill_buf()?;
            let is_last = packed.is_empty();
            if buffer.is_empty() || (is_last && self.stream.is_none()) {
                return Ok(0);
            }
            let stream = self.stream.get_or_insert_with(|| Decompress::new(true));
            let before = (stream.total_in(), stream.total_out());
            let status = stream.decompress(packed, buffer, FlushDecompress::None)?;
            let (taken, made) = (stream.total_in() - before.0, stream.total_out() - before.1);
            self.input.consume(taken as usize);
            if status == Status::StreamEnd {
                self.stream = None;
            } else if taken == 0 && made == 0 {
                return Err(cut_short());
            }
            if made > 0 {
                return Ok(made as usize);
            }
        }
    }
}

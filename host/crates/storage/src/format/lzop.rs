//! Writes the container format of the `lzop` program: a header, blocks, and an end mark.
//!
//! Hadoop stops at the first end mark, and its indexer fails without an end mark, so a file has exactly one.

use std::io;

use super::codec::BLOCK_BYTES;
use super::lzo;

pub const END_MARK: &[u8] = &[0; 4];

pub const MAGIC: &[u8] = b"\x89LZO\0\r\n\x1a\n";
/// The versions of the writer, of its LZO library, and of the oldest reader that can open the file.
const VERSIONS: [u16; 3] = [0x1010, 0x2060, 0x0940];
/// LZO1X at lzop's usual level, which every reader knows.
const METHOD_AND_LEVEL: [u8; 2] = [1, 5];
const BLOCKS_HAVE_ADLER_32: u32 = 1;
const FILE_MODE: u32 = 0o100_644;

pub fn header() -> Vec<u8> {
    let (time_low, time_high, name_length) = (0, 0, 0);
    let mut fields = VERSIONS.map(u16::to_be_bytes).concat();
    fields.extend(METHOD_AND_LEVEL);
    fields.extend([BLOCKS_HAVE_ADLER_32, FILE_MODE, time_low, time_high].map(u32::to_be_bytes).concat());
    fields.push(name_length);
    [MAGIC, &fields, &adler2::adler32_slice(&fields).to_be_bytes()].concat()
}

pub fn blocks(raw: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    for block in raw.chunks(BLOCK_BYTES) {
        let packed = lzo::compress(block);
        // Equal lengths tell a reader that the block is stored uncompressed.
        let stored = if packed.len() < block.len() { &packed } else { block };
        let fields = [block.len() as u32, stored.len() as u32, adler2::adler32_slice(block)];
        out.extend(fields.map(u32::to_be_bytes).as_flattened());
        out.extend_from_slice(stored);
    }
    Ok(())
}

//! Reads the header and blocks of an `lzop` file.

use std::io;

use super::input::{Input, array, be32, damage, fill, is_at_end, within_limit};
use super::unpack::{expand_lzo, expanded};
use crate::format::lzop::MAGIC;

const RAW_ADLER_32: usize = 0x1;
const RAW_CRC_32: usize = 0x100;
const PACKED_CHECKSUMS: usize = 0x2 | 0x200;
/// The flags for an extra field, a multipart file and a filter, which Hadoop does not read.
const UNUSUAL: usize = 0x40 | 0x400 | 0x800;
/// Earlier headers have fewer fields.
const OLDEST_VERSION: u16 = 0x0940;

pub struct Header {
    flags: usize,
}

impl Header {
    pub fn read(input: &mut Input) -> io::Result<Self> {
        if array::<9>(input)? != MAGIC {
            return Err(damage("it does not start as an lzop file does"));
        }
        let version = u16::from_be_bytes(array(input)?);
        let _versions_method_and_level: [u8; 6] = array(input)?;
        let flags = be32(input)?;
        if version < OLDEST_VERSION || flags & UNUSUAL != 0 {
            return Err(damage("it uses features of lzop that Hadoop does not read"));
        }
        let _mode_and_time: [u8; 12] = array(input)?;
        let [name_length] = array(input)?;
        fill(&mut Vec::new(), input, name_length.into())?;
        let _checksum = be32(input)?;
        Ok(Self { flags })
    }

    pub fn next_block(&self, input: &mut Input) -> io::Result<Option<Vec<u8>>> {
        let raw_length = within_limit(be32(input)?)?;
        if raw_length == 0 {
            return if is_at_end(input)? { Ok(None) } else { Err(damage("it goes on after its end mark")) };
        }
        let packed_length = be32(input)?;
        let mut checksum = |flag| (self.flags & flag != 0).then(|| be32(input)).transpose();
        let (adler, crc) = (checksum(RAW_ADLER_32)?, checksum(RAW_CRC_32)?);
        let (is_packed, mut block) = (packed_length < raw_length, Vec::new());
        if is_packed {
            fill(&mut block, input, 4 * (self.flags & PACKED_CHECKSUMS).count_ones() as usize)?;
        }
        fill(&mut block, input, packed_length)?;
        if is_packed {
            block = expanded(expand_lzo, &block, raw_length)?;
        }
        let is_sound = block.len() == raw_length
            && adler.is_none_or(|sum| sum == adler2::adler32_slice(&block) as usize)
            && crc.is_none_or(|sum| sum == crc_32(&block) as usize);
        if is_sound { Ok(Some(block)) } else { Err(damage("a block does not match its checksum")) }
    }
}

fn crc_32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

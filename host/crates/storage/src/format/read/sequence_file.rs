//! Reads SequenceFiles whose keys are times and whose values are bodies. They may be uncompressed, or compressed by
//! record or by block.

use std::io::{self, Cursor, Read};

use super::input::{Input, LIMIT, array, be32, damage, fill, is_at_end, within_limit};
use super::{Decoder, Records};
use crate::format::sequence_file::{KEY_CLASS, SYNC_ESCAPE};
use crate::format::{Codec, Format, ValueClass};

pub const MAGIC: &[u8] = b"SEQ\x06";

pub struct Entries<'a> {
    input: Input<'a>,
    values: ValueClass,
    codec: Option<Codec>,
    sync: [u8; 16],
    /// Present if the file is compressed in blocks.
    block: Option<Block>,
    buffer: Vec<u8>,
}

#[derive(Default)]
struct Block {
    left: usize,
    /// The keys' lengths, the keys, the values' lengths and the values.
    parts: [Cursor<Vec<u8>>; 4],
}

impl<'a> Entries<'a> {
    pub fn open(mut input: Input<'a>) -> io::Result<Self> {
        let _magic: [u8; 4] = array(&mut input)?;
        let (keys, values) = (counted(&mut input)?, counted(&mut input)?);
        if keys != KEY_CLASS.as_bytes() {
            return Err(foreign("its keys are of the class", &keys));
        }
        let class =
            [ValueClass::BytesWritable, ValueClass::Text].into_iter().find(|it| it.class().as_bytes() == values);
        let values = class.ok_or_else(|| foreign("its values are of the class", &values))?;
        let [is_compressed, is_in_blocks] = array(&mut input)?.map(|flag| flag != 0);
        let codec = is_compressed.then(|| counted(&mut input)).transpose()?;
        let codec = codec.map(|class| Codec::of_class(&class).ok_or_else(|| foreign("its codec is", &class)));
        let codec = codec.transpose()?;
        if be32(&mut input)? != 0 {
            return Err(damage("another program has put metadata in it, which a copy would lack"));
        }
        let (sync, block) = (array(&mut input)?, is_in_blocks.then(Block::default));
        Ok(Self { input, values, codec, sync, block, buffer: Vec::new() })
    }

    pub fn format(&self) -> Format {
        Format::SequenceFile { values: self.values, codec: self.codec }
    }

    fn read_record(&mut self, records: &mut Records) -> io::Result<bool> {
        let length = loop {
            if is_at_end(&mut self.input)? {
                return Ok(false);
            }
            match array(&mut self.input)? {
                SYNC_ESCAPE => expect_sync(&mut self.input, self.sync)?,
                length => break u32::from_be_bytes(length) as usize,
            }
        };
        let key_length = be32(&mut self.input)?;
        let key = key(key_length, &mut self.input)?;
        fill(&mut self.buffer, &mut self.input, length.checked_sub(key_length).ok_or_else(misfit)?)?;
        if let Some(codec) = self.codec {
            self.buffer = unpacked(codec, &self.buffer)?;
        }
        push(records, key, &self.buffer, self.values).map(|()| true)
    }
}

impl Decoder for Entries<'_> {
    fn read_into(&mut self, records: &mut Records) -> io::Result<bool> {
        let Some(block) = &mut self.block else { return self.read_record(records) };
        while block.left == 0 {
            if !block.parts.iter().all(|part| part.position() == part.get_ref().len() as u64) {
                return Err(misfit());
            }
            if is_at_end(&mut self.input)? {
                return Ok(false);
            }
            let Some(codec) = self.codec else { return Err(damage("it has blocks and no codec")) };
            if array(&mut self.input)? != SYNC_ESCAPE {
                return Err(damage("a block does not start as one should"));
            }
            expect_sync(&mut self.input, self.sync)?;
            block.left = vint(&mut self.input)?;
            for part in &mut block.parts {
                *part = Cursor::new(unpacked(codec, &counted(&mut self.input)?)?);
            }
        }
        block.left -= 1;
        let [key_lengths, keys, value_lengths, values] = &mut block.parts;
        let key = key(vint(key_lengths)?, keys)?;
        fill(&mut self.buffer, values, vint(value_lengths)?)?;
        push(records, key, &self.buffer, self.values).map(|()| true)
    }
}

fn push(records: &mut Records, key: i64, mut value: &[u8], class: ValueClass) -> io::Result<()> {
    let length = match class {
        ValueClass::BytesWritable => be32(&mut value),
        ValueClass::Text => vint(&mut value),
    };
    if length.ok() != Some(value.len()) {
        return Err(misfit());
    }
    records.keys.push(key);
    records.values.push(value);
    Ok(())
}

fn key(length: usize, input: &mut impl Read) -> io::Result<i64> {
    if length == size_of::<i64>() { array(input).map(i64::from_be_bytes) } else { Err(misfit()) }
}

fn expect_sync(input: &mut impl Read, sync: [u8; 16]) -> io::Result<()> {
    if array(input)? == sync { Ok(()) } else { Err(damage("a marker in it is not that of its header")) }
}

fn unpacked(codec: Codec, packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    within_limit((codec.unpack)(Box::new(packed))?.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?)?;
    Ok(bytes)
}

/// Reads Hadoop's variable-length integer, and refuses a value that could not be a length.
fn vint(input: &mut impl Read) -> io::Result<usize> {
    match array(input)? {
        [small @ ..0x80] => Ok(small.into()),
        [marker @ 0x8c..0x90] => {
            (marker..0x90).try_fold(0, |number, _| array(input).map(|[byte]| number << 8 | usize::from(byte)))
        }
        _ => Err(misfit()),
    }
}

fn counted(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (vint(input)?, Vec::new());
    fill(&mut bytes, input, length).map(|()| bytes)
}

fn misfit() -> io::Error {
    damage("the lengths in it do not add up")
}

fn foreign(what: &str, class: &[u8]) -> io::Error {
    damage(format!("{what} \"{}\", which Weir does not write", class[..class.len().min(100)].escape_ascii()))
}

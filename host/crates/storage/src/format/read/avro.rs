//! Reads the datums of an Avro container file.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use super::input::{Input, damage, is_at_end, within_limit};
use super::{Decoder, Records};
use crate::format::avro::{Block, Compression, Container, MAX_HEADER_BYTES, ReadError, Schema};

pub struct Datums<'a> {
    input: Input<'a>,
    container: Container,
    /// The current block. Its `count` is the number of unread datums, which start at `offset`.
    block: Block,
    offset: usize,
}

impl<'a> Datums<'a> {
    pub fn open(mut input: Input<'a>) -> io::Result<(Self, Compression, Arc<Schema>)> {
        let mut start = Cursor::new(Vec::new());
        input.by_ref().take(MAX_HEADER_BYTES).read_to_end(start.get_mut())?;
        let container = Container::open(&mut start).map_err(as_io)?;
        if let Some(key) = container.metadata.keys().find(|key| !key.starts_with("avro.")) {
            return Err(damage(format!("another program has noted {key:.60?} in it, which a copy would lack")));
        }
        start.set_position(container.first_block);
        let (compression, schema) = (container.compression, Schema::parse(container.schema.text().as_bytes()));
        let block = Block { count: 0, datums: Vec::new(), end: container.first_block };
        let datums = Self { input: Box::new(start.chain(input)), container, block, offset: 0 };
        Ok((datums, compression, Arc::new(schema.map_err(damage)?)))
    }
}

impl Decoder for Datums<'_> {
    fn read_into(&mut self, records: &mut Records) -> io::Result<bool> {
        while self.block.count == 0 {
            if self.offset < self.block.datums.len() {
                return Err(damage("a block holds more than its datums"));
            }
            if is_at_end(&mut self.input)? {
                return Ok(false);
            }
            (self.block, self.offset) = (self.container.next_block(&mut self.input, self.block.end).map_err(as_io)?, 0);
        }
        let rest = &self.block.datums[self.offset..];
        let length =
            self.container.schema.datum_length(rest).ok_or_else(|| damage("a datum does not fit the schema"))?;
        records.values.push(&rest[..within_limit(length)?]);
        self.offset += length;
        self.block.count -= 1;
        Ok(true)
    }
}

fn as_io(error: ReadError) -> io::Error {
    match error {
        ReadError::Io(error) => error,
        ReadError::Damage(cause) => damage(cause),
    }
}

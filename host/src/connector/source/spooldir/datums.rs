//! Flume's `AVRO` deserializer, which makes an event of each datum in a container file.
//!
//! A cursor names a block and a number of datums, so reading can resume inside a block.

use std::fs::File;

use weir_core::event::Column;
use weir_storage::format::avro::{Block, Container, HASH_HEADER, LITERAL_HEADER, ReadError};

use super::open_file::ReadOutput;

pub struct Datums {
    container: Container,
    /// The block at the cursor, and the offset in the block at which the next datum starts.
    block: Option<(Block, usize)>,
}

impl Datums {
    /// Reads the next datums. `kept` carries the file's header and a half-read block from one call to the next.
    pub fn read(
        kept: &mut Option<Self>,
        mut file: &File,
        size: u64,
        is_literal: bool,
        output: &mut ReadOutput,
    ) -> Result<(), ReadError> {
        let datums = match kept {
            Some(datums) => datums,
            None => kept.insert(Self { container: Container::open(&mut file)?, block: None }),
        };
        output.cursor.offset = output.cursor.offset.max(datums.container.first_block);
        let outcome = if output.cursor.offset < size { datums.read_block(file, output) } else { Ok(()) };
        let (schema, events) = (&datums.container.schema, output.batch.len());
        output.batch.set_header(match is_literal {
            true => Column::constant(LITERAL_HEADER, schema.text(), events),
            false => Column::constant(HASH_HEADER, &schema.hex_fingerprint(), events),
        });
        outcome
    }

    fn read_block(&mut self, mut file: &File, output: &mut ReadOutput) -> Result<(), ReadError> {
        let schema = &self.container.schema;
        let end_of_datum = |block: &Block, start: usize| {
            let length = schema.datum_length(&block.datums[start..]);
            length
                .map(|length| start + length)
                .ok_or_else(|| ReadError::Damage("a datum does not fit the schema".into()))
        };
        let (block, mut start) = match self.block.take() {
            Some(begun) => begun,
            None => {
                let block = self.container.block_at(&mut file, output.cursor.offset)?;
                let start = (0..output.cursor.datums).try_fold(0, |start, _| end_of_datum(&block, start))?;
                (block, start)
            }
        };
        while output.cursor.datums < block.count {
            if output.is_full() {
                self.block = Some((block, start));
                return Ok(());
            }
            let end = end_of_datum(&block, start)?;
            output.keep(&block.datums[start..end]);
            (start, output.cursor.datums) = (end, output.cursor.datums + 1);
        }
        if start < block.datums.len() {
            return Err(ReadError::Damage("a block holds more than the datums that it counts".into()));
        }
        (output.cursor.offset, output.cursor.datums) = (block.end, 0);
        Ok(())
    }
}

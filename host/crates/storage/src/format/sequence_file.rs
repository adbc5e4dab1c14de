//! Writes Hadoop's SequenceFile, version 6, as Flume does: the key is the event's time, and the value is the body.
//!
//! With a codec, the file is block-compressed, and each frame is one block.

use std::mem;

use weir_core::event::Batch;

use super::{Codec, Encoder, Frame};

pub(super) const KEY_CLASS: &str = "org.apache.hadoop.io.LongWritable";
const KEY_BYTES: usize = size_of::<i64>();
/// The most that a record adds to its body: two lengths, the key, and the value's own length.
const RECORD_OVERHEAD: usize = 8 + KEY_BYTES + 5;
pub(super) const SYNC_ESCAPE: [u8; 4] = [0xff; 4];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueClass {
    BytesWritable,
    Text,
}

impl ValueClass {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::BytesWritable => "org.apache.hadoop.io.BytesWritable",
            Self::Text => "org.apache.hadoop.io.Text",
        }
    }

    fn write(self, body: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::BytesWritable => out.extend_from_slice(&(body.len() as u32).to_be_bytes()),
            Self::Text => write_vint(body.len(), out),
        }
        out.extend_from_slice(body);
    }
}

pub struct SequenceFile {
    values: ValueClass,
    codec: Option<Codec>,
    sync: [u8; 16],
    /// The next frame. It starts with the file's header if it is the first, and holds the records if there is no codec.
    frame: Vec<u8>,
    block: Block,
}

#[derive(Default)]
struct Block {
    keys: Vec<u8>,
    value_lengths: Vec<u8>,
    values: Vec<u8>,
}

impl SequenceFile {
    pub fn new(values: ValueClass, codec: Option<Codec>) -> Self {
        let sync = fastrand::u128(..).to_be_bytes();
        let mut header = b"SEQ\x06".to_vec();
        ValueClass::Text.write(KEY_CLASS.as_bytes(), &mut header);
        ValueClass::Text.write(values.class().as_bytes(), &mut header);
        let (is_compressed, is_in_blocks, metadata_count) = (codec.is_some(), codec.is_some(), 0_u32);
        header.extend([is_compressed, is_in_blocks].map(u8::from));
        if let Some(codec) = codec {
            ValueClass::Text.write(codec.class().as_bytes(), &mut header);
        }
        header.extend(metadata_count.to_be_bytes());
        header.extend(sync);
        Self { values, codec, sync, frame: header, block: Block::default() }
    }
}

impl Encoder for SequenceFile {
    fn reserve(&mut self, events: usize, bytes: usize) {
        let buffer = if self.codec.is_some() { &mut self.block.values } else { &mut self.frame };
        buffer.reserve(bytes + events * RECORD_OVERHEAD + SYNC_ESCAPE.len() + self.sync.len());
    }

    fn append(&mut self, batch: &Batch, event: usize, time: i64) {
        let body = batch.bodies().get(event);
        if self.codec.is_some() {
            let Block { keys, value_lengths, values } = &mut self.block;
            let start = values.len();
            keys.extend_from_slice(&time.to_be_bytes());
            self.values.write(body, values);
            write_vint(values.len() - start, value_lengths);
            return;
        }
        let start = self.frame.len();
        self.frame.extend_from_slice(&[0, 0, 0, 0, 0, 0, 0, KEY_BYTES as u8]);
        self.frame.extend_from_slice(&time.to_be_bytes());
        self.values.write(body, &mut self.frame);
        let key_and_value = (self.frame.len() - start - 8) as u32;
        self.frame[start..start + 4].copy_from_slice(&key_and_value.to_be_bytes());
    }

    fn buffered(&self) -> usize {
        self.frame.len() + self.block.keys.len() + self.block.values.len()
    }

    fn take_frame(&mut self) -> Frame {
        let mut frame = mem::take(&mut self.frame);
        frame.extend(SYNC_ESCAPE);
        frame.extend(self.sync);
        let Some(codec) = self.codec else { return frame.into() };
        let Block { keys, value_lengths, values } = mem::take(&mut self.block);
        Frame::deferred(move || {
            let records = keys.len() / KEY_BYTES;
            write_vint(records, &mut frame);
            for part in [vec![KEY_BYTES as u8; records], keys, value_lengths, values] {
                let mut packed = Vec::new();
                (codec.compress)(&part, &mut packed)?;
                ValueClass::Text.write(&packed, &mut frame);
            }
            Ok(frame)
        })
    }
}

/// Writes Hadoop's variable-length integer. A value up to 127 is one byte. A larger value starts with a byte that says
/// how many bytes follow.
fn write_vint(number: usize, out: &mut Vec<u8>) {
    if let Ok(small @ ..128) = u8::try_from(number) {
        return out.push(small);
    }
    let bytes = number.to_be_bytes();
    let significant = &bytes[number.leading_zeros() as usize / 8..];
    out.push(0x90 - significant.len() as u8);
    out.extend_from_slice(significant);
}

#[cfg(test)]
mod tests {
    #[test]
    fn lengths_are_hadoops_vints() {
        for (number, expected) in
            [(0, &[0][..]), (127, &[0x7f]), (128, &[0x8f, 0x80]), (256, &[0x8e, 1, 0]), (1 << 24, &[0x8c, 1, 0, 0, 0])]
        {
            let mut written = Vec::new();
            super::write_vint(number, &mut written);
            assert_eq!(written, expected);
        }
    }
}

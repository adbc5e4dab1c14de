//! Flume's two Avro serializers. Each frame is one Avro block.

use std::mem;

use weir_core::event::Batch;

use super::binary::{put_bytes, put_count};
use super::{CODEC_KEY, Compression, MAGIC, Marker, SCHEMA_KEY, Schema};
use crate::format::{Encoder, Frame};

pub const EVENT_SCHEMA: &str = concat!(
    r#"{"type":"record","name":"Event","fields":["#,
    r#"{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}"#
);

pub struct Writer {
    compression: Compression,
    marker: Marker,
    /// Whether each datum is a whole event with its headers, and not only the body.
    wraps_events: bool,
    /// The file's header, until the first frame takes it.
    header: Vec<u8>,
    datums: Vec<u8>,
    count: usize,
}

impl Writer {
    pub fn new(compression: Compression, schema: Option<&Schema>) -> Self {
        let marker = fastrand::u128(..).to_be_bytes();
        let text = schema.map_or(EVENT_SCHEMA, Schema::text);
        let header = write_header(&[(SCHEMA_KEY, text.as_bytes()), (CODEC_KEY, compression.name().as_bytes())], marker);
        Self { compression, marker, wraps_events: schema.is_none(), header, datums: Vec::new(), count: 0 }
    }
}

impl Encoder for Writer {
    fn reserve(&mut self, events: usize, bytes: usize) {
        self.datums.reserve(bytes + events);
    }

    fn append(&mut self, batch: &Batch, event: usize, _time: i64) {
        let (body, out) = (batch.bodies().get(event), &mut self.datums);
        self.count += 1;
        if !self.wraps_events {
            return out.extend_from_slice(body);
        }
        put_event(out, batch, event);
    }

    /// Counts at least one byte for each datum, because a datum may have no bytes and still needs a frame.
    fn buffered(&self) -> usize {
        self.datums.len().max(self.count)
    }

    fn take_frame(&mut self) -> Frame {
        let (mut frame, mut block) = (mem::take(&mut self.header), mem::take(&mut self.datums));
        let (compression, count, marker) = (self.compression, mem::take(&mut self.count), self.marker);
        Frame::deferred(move || {
            compression.compress(&mut block)?;
            write_block(&mut frame, count, &block, marker);
            Ok(frame)
        })
    }
}

/// Appends an event as a datum of [`EVENT_SCHEMA`].
pub fn put_event(out: &mut Vec<u8>, batch: &Batch, event: usize) {
    put_map(out, batch.headers().iter().filter_map(|column| Some((column.name(), column.get(event)?))));
    put_bytes(out, batch.bodies().get(event));
}

pub fn write_header(metadata: &[(&str, &[u8])], marker: Marker) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    put_map(&mut header, metadata.iter().copied());
    header.extend(marker);
    header
}

pub fn write_block(out: &mut Vec<u8>, count: usize, datums: &[u8], marker: Marker) {
    put_count(out, count);
    put_bytes(out, datums);
    out.extend(marker);
}

fn put_map<'a>(out: &mut Vec<u8>, entries: impl Iterator<Item = (&'a str, &'a [u8])> + Clone) {
    if let count @ 1.. = entries.clone().count() {
        put_count(out, count);
    }
    for (name, value) in entries {
        put_bytes(out, name.as_bytes());
        put_bytes(out, value);
    }
    put_count(out, 0);
}

//! Flume's `text` and `header_and_text` serializers.

use std::mem;

use weir_core::event::Batch;

use super::{Encoder, Frame};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Text {
    pub with_headers: bool,
    pub with_newline: bool,
}

pub struct Lines {
    text: Text,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn new(text: Text) -> Self {
        Self { text, buffer: Vec::new() }
    }
}

/// Writes the headers as Java prints a map: `{a=1, b=2}`.
pub(super) fn put_headers(out: &mut Vec<u8>, batch: &Batch, event: usize) {
    out.push(b'{');
    let headers = batch.headers().iter().filter_map(|column| Some((column.name(), column.get(event)?)));
    for (index, (name, value)) in headers.enumerate() {
        for part in [if index == 0 { &b""[..] } else { b", " }, name.as_bytes(), b"=", value] {
            out.extend_from_slice(part);
        }
    }
    out.extend_from_slice(b"} ");
}

impl Encoder for Lines {
    fn reserve(&mut self, events: usize, bytes: usize) {
        self.buffer.reserve(bytes + events);
    }

    fn append(&mut self, batch: &Batch, event: usize, _time: i64) {
        if self.text.with_headers {
            put_headers(&mut self.buffer, batch, event);
        }
        self.buffer.extend_from_slice(batch.bodies().get(event));
        if self.text.with_newline {
            self.buffer.push(b'\n');
        }
    }

    fn buffered(&self) -> usize {
        self.buffer.len()
    }

    fn take_frame(&mut self) -> Frame {
        mem::take(&mut self.buffer).into()
    }
}

//! Flume's `CompressedStream` file type, which passes each frame of a serializer through a codec.

use std::mem;

use weir_core::event::Batch;

use super::{Codec, Encoder, Frame};

pub struct Compressed {
    plain: Box<dyn Encoder>,
    codec: Codec,
    is_begun: bool,
}

impl Compressed {
    pub fn new(plain: Box<dyn Encoder>, codec: Codec) -> Self {
        Self { plain, codec, is_begun: false }
    }
}

impl Encoder for Compressed {
    fn reserve(&mut self, events: usize, bytes: usize) {
        self.plain.reserve(events, bytes);
    }

    fn append(&mut self, batch: &Batch, event: usize, time: i64) {
        self.plain.append(batch, event, time);
    }

    /// A file whose events are all empty still needs a frame, because an empty file is not valid gzip or lzop.
    fn buffered(&self) -> usize {
        self.plain.buffered().max(usize::from(!self.is_begun))
    }

    fn take_frame(&mut self) -> Frame {
        let mut packed = if mem::replace(&mut self.is_begun, true) { Vec::new() } else { (self.codec.header)() };
        let (plain, compress) = (self.plain.take_frame(), self.codec.compress);
        Frame::deferred(move || compress(&plain.finish()?, &mut packed).map(|()| packed))
    }
}

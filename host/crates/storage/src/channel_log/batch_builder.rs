//! Builds a batch from stored events.
//!
//! Consecutive events mostly have the same stream and the same header names, and are then added without a search.

use weir_core::event::{Batch, Column, Origin, Packed};

use super::record::{self, Stored};

/// Header columns are dense, so a batch is full at this many columns. An event with more headers gets its own batch.
const MANY_HEADERS: usize = 64;

#[derive(Default)]
pub struct BatchBuilder {
    batch: Batch,
    headers: Vec<Header>,
    /// The last event's stream as it is stored, and that stream's index in the batch.
    stream: Option<(Vec<u8>, u32)>,
    tag: String,
}

/// A header column that is being built. The latest events may have no code in it yet.
struct Header {
    name: Vec<u8>,
    values: Packed,
    codes: Vec<u32>,
}

impl BatchBuilder {
    pub fn events(&self) -> usize {
        self.batch.len()
    }

    pub fn is_full(&self) -> bool {
        self.batch.is_full() || self.headers.len() >= MANY_HEADERS
    }

    /// Returns false, and adds nothing, if the event must start another batch.
    pub fn add(&mut self, event: &Stored) -> bool {
        if self.batch.is_empty() {
            self.batch = Batch::with_room();
        } else if event.header_count > MANY_HEADERS {
            return false;
        }
        let stream = match &self.stream {
            Some((stored, stream)) if stored == event.stream => *stream,
            _ => {
                let (name, tag) = record::stream_and_tag(event.stream);
                if !self.batch.is_empty() && tag != self.tag {
                    return false;
                }
                self.tag = tag;
                self.stream.insert((event.stream.to_vec(), self.batch.add_stream(name))).1
            }
        };
        let index = self.batch.push(event.body, Origin { stream, offset: event.offset });
        for (place, (name, value)) in event.headers().enumerate() {
            self.header(name, place).set(index, value);
        }
        true
    }

    /// Returns the batch and the tag of its lineage.
    pub fn finish(mut self) -> (Batch, String) {
        for Header { name, values, mut codes } in self.headers {
            codes.resize(self.batch.len(), 0);
            let column = String::from_utf8(name).ok().and_then(|name| Column::from_parts(name, values, codes));
            self.batch.set_header(column.expect("a stored event's headers are text"));
        }
        (self.batch, self.tag)
    }

    fn header(&mut self, name: &[u8], likely_place: usize) -> &mut Header {
        let place = match self.headers.get(likely_place) {
            Some(header) if header.name == name => likely_place,
            _ => self.headers.iter().position(|header| header.name == name).unwrap_or(self.headers.len()),
        };
        if place == self.headers.len() {
            self.headers.push(Header { name: name.to_vec(), values: Packed::default(), codes: Vec::new() });
        }
        &mut self.headers[place]
    }
}

impl Header {
    fn set(&mut self, event: usize, value: &[u8]) {
        if self.values.len().checked_sub(1).is_none_or(|last| self.values.get(last) != value) {
            self.values.push(value);
        }
        self.codes.resize(event, 0);
        self.codes.push(self.values.len() as u32);
    }
}

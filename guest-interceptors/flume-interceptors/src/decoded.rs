//! Decodes a body into text for a regular expression, and maps spans of the text back to the original bytes.
//!
//! Bytes that are not UTF-8 therefore survive an edit of the body.

use std::borrow::Cow;
use std::ops::Range;

/// A body and its text. As in Java, each sequence of bytes that is not UTF-8 reads as U+FFFD.
pub struct Decoded<'a> {
    bytes: &'a [u8],
    text: Cow<'a, str>,
    /// Where each invalid sequence ends, as an offset in the text and an offset in the bytes.
    invalid_ends: Vec<(usize, usize)>,
}

impl<'a> Decoded<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        if let Ok(text) = str::from_utf8(bytes) {
            return Self { bytes, text: text.into(), invalid_ends: Vec::new() };
        }
        // The buffers are sized in advance, since growing by doubling could take a large event past the guest's memory
        // limit.
        let broken = bytes.utf8_chunks().count();
        let mut text = String::with_capacity(bytes.len() + 2 * broken);
        let (mut invalid_ends, mut read) = (Vec::with_capacity(broken), 0);
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            read += chunk.valid().len() + chunk.invalid().len();
            if !chunk.invalid().is_empty() {
                text.push(char::REPLACEMENT_CHARACTER);
                invalid_ends.push((text.len(), read));
            }
        }
        Self { bytes, text: text.into(), invalid_ends }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the original bytes of a span of the text.
    pub fn bytes(&self, span: Range<usize>) -> &'a [u8] {
        &self.bytes[self.offset(span.start)..self.offset(span.end)]
    }

    fn offset(&self, in_text: usize) -> usize {
        let earlier = &self.invalid_ends[..self.invalid_ends.partition_point(|&(end, _)| end <= in_text)];
        earlier.last().map_or(in_text, |&(text_end, bytes_end)| bytes_end + (in_text - text_end))
    }
}

//! Parses all of the JSON that ends a line, for a caller that needs every value and not only a few paths.
//!
//! A document is a flat list of nodes in the order of the text, so parsing allocates nothing once the list has grown.

use std::ops::Range;

use super::loose::{self, NonFinite};
use super::{Finder, JsonError, holds_more, syntax};
use crate::EventError;

const MAX_DEPTH: usize = 512;

/// Parses one line after another. It accepts the lines that `event-time` accepts, if they hold one object.
pub struct Parser {
    finder: Finder,
    strict: Vec<u8>,
    spans: Vec<Spans>,
    /// The containers that are open, innermost last.
    open: Vec<usize>,
}

struct Spans {
    key: Range<u32>,
    value: Range<u32>,
    /// The number of the first node that is not inside this one.
    after: u32,
}

/// A line's JSON object, and the text before it.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    /// The text before the JSON.
    pub prefix: &'a [u8],
    text: &'a [u8],
    spans: &'a [Spans],
}

/// One value in a document.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document<'a>,
    /// The value's place among all the document's values. The outermost object is 0.
    pub number: usize,
}

impl Default for Parser {
    fn default() -> Self {
        Self { finder: Finder::new(&[], MAX_DEPTH), strict: Vec::new(), spans: Vec::new(), open: Vec::new() }
    }
}

impl Parser {
    /// Parses a line of under 4 GiB. Loose JSON is read as its strict form, with `NaN` and `Infinity` as strings.
    pub fn parse<'a>(&'a mut self, line: &'a [u8]) -> Result<Document<'a>, EventError> {
        let (prefix, text) = match self.finder.scan(line) {
            Ok(json) => (&line[..json.start], &line[json]),
            Err(JsonError::Malformed) => {
                let start = loose::to_strict(line, false, NonFinite::Quoted, &mut self.strict);
                let prefix = &line[..start.ok_or(JsonError::Malformed)?];
                (prefix, &self.strict[self.finder.scan_whole(&self.strict)?])
            }
            Err(error) => return Err(error.into()),
        };
        if holds_more(prefix) {
            return Err(EventError::SeveralRecords);
        }
        if !text.starts_with(b"{") {
            return Err(JsonError::Absent.into());
        }
        index(text, &mut self.spans, &mut self.open).map_err(|_| JsonError::Malformed)?;
        Ok(Document { prefix, text, spans: &self.spans })
    }
}

/// Lists the values of an object that is known to be well formed.
fn index(text: &[u8], spans: &mut Vec<Spans>, open: &mut Vec<usize>) -> Result<(), syntax::Stop> {
    spans.clear();
    open.clear();
    let (mut at, mut key) = (0, 0..0);
    while at < text.len() {
        let (first, start) = syntax::token(text, at);
        at = start + 1;
        match first {
            b',' => {}
            b'{' | b'[' => {
                open.push(spans.len());
                spans.push(Spans { key: std::mem::take(&mut key), value: start as u32..0, after: 0 });
            }
            b'}' | b']' => {
                let (after, container) = (spans.len() as u32, open.pop().ok_or(syntax::Stop::At(start))?);
                (spans[container].value.end, spans[container].after) = (at as u32, after);
            }
            _ => {
                at = syntax::scalar(text, start, first)?;
                let span = start as u32..at as u32;
                match syntax::token(text, at) {
                    (b':', colon) => (key, at) = (span, colon + 1),
                    _ => {
                        let after = spans.len() as u32 + 1;
                        spans.push(Spans { key: std::mem::take(&mut key), value: span, after });
                    }
                }
            }
        }
    }
    Ok(())
}

impl<'a> Document<'a> {
    /// Returns the outermost object.
    pub fn root(&'a self) -> Node<'a> {
        self.node(0)
    }

    /// Returns the node that has this number, which must be below [`Self::nodes`].
    #[inline]
    pub fn node(&'a self, number: usize) -> Node<'a> {
        Node { document: self, number }
    }

    /// Returns how many values the document has, at all depths.
    pub fn nodes(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    fn text(&self, span: &Range<u32>) -> &'a [u8] {
        &self.text[span.start as usize..span.end as usize]
    }
}

impl<'a> Node<'a> {
    /// Returns the key as it is written, with its quotes. The key is empty unless the node is a member of an object.
    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.document.text(&self.document.spans[self.number].key)
    }

    /// Returns the value as it is written, which is never empty.
    #[inline]
    pub fn value(self) -> &'a [u8] {
        self.document.text(&self.document.spans[self.number].value)
    }

    /// Returns the members of an object or the items of an array. Any other value has no children.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let (document, mut number) = (self.document, self.number + 1);
        let end = document.spans[self.number].after as usize;
        std::iter::from_fn(move || {
            let child = (number < end).then_some(Node { document, number })?;
            number = document.spans[number].after as usize;
            Some(child)
        })
    }
}

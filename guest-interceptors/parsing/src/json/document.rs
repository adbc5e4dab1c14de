//! Parses all of the JSON that ends a line, for a caller that needs every value and not only a few paths.
//!
//! A document is a flat list of nodes in the order of the text, so parsing allocates nothing once the list has grown.

use std::ops::Range;

use super::loose::{self, NonFinite};
use super::syntax::{self, Scan, Stop};
use super::tree::bytes_equal;
use super::{Finder, JsonError, holds_more};
use crate::EventError;

const MAX_DEPTH: usize = 512;

/// Parses one line after another. It accepts the lines that `event-time` accepts, if they hold one object.
pub struct Parser {
    finder: Finder,
    strict: Vec<u8>,
    spans: Vec<Spans>,
    /// The containers that are open, innermost last, each with the bracket that closes its parent.
    open: Vec<(usize, u8)>,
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
        // Most lines have strict JSON from their first brace on, and take one pass.
        let (prefix, text) = line.trim_ascii_end().split_at(memchr::memchr(b'{', line).unwrap_or(0));
        if text.starts_with(b"{")
            && index(text, &mut self.spans, &mut self.open).is_ok_and(|end| end == text.len())
            && !holds_more(prefix)
        {
            return Ok(Document { prefix, text, spans: &self.spans });
        }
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

/// Validates the object that starts the text, and lists its values.
fn index(text: &[u8], spans: &mut Vec<Spans>, open: &mut Vec<(usize, u8)>) -> Scan {
    spans.clear();
    open.clear();
    let (mut at, mut closer) = (0, 0);
    loop {
        let mut key = at as u32..at as u32;
        if closer == b'}' {
            let end = syntax::string_rest(text, syntax::expect(text, at, b'"')?)?;
            (key.end, at) = (end as u32, syntax::expect(text, end, b':')?);
        }
        let ((first, start), after) = (syntax::token(text, at), spans.len() as u32 + 1);
        if matches!(first, b'{' | b'[') {
            if open.len() >= MAX_DEPTH {
                return Err(Stop::TooDeep);
            }
            open.push((spans.len(), closer));
            spans.push(Spans { key, value: start as u32..0, after });
            let next;
            (closer, (next, at)) = (syntax::closer_of(first), syntax::token(text, start + 1));
            if next != closer {
                continue;
            }
        } else {
            at = syntax::scalar(text, start, first)?;
            spans.push(Spans { key, value: start as u32..at as u32, after });
        }
        at = loop {
            let (next, found) = syntax::token(text, at);
            if next == b',' {
                break syntax::token(text, found + 1).1;
            }
            let (container, outer) = open.pop().filter(|_| next == closer).ok_or(Stop::At(found))?;
            (at, closer) = (found + 1, outer);
            (spans[container].value.end, spans[container].after) = (at as u32, spans.len() as u32);
            if open.is_empty() {
                return Ok(at);
            }
        };
    }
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

    /// Whether the key is written exactly as `quoted`.
    #[inline]
    pub fn has_key(self, quoted: &[u8]) -> bool {
        bytes_equal(self.key(), quoted)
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

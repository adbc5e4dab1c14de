//! Reads whole lines from a text, starting at an offset.
//!
//! The longest allowed line bounds both the memory and the time that one call takes, whatever the file holds.

use std::collections::BTreeMap;
use std::io;

use memchr::{memchr, memchr2, memmem};
use weir_core::event::{Batch, Packed};

use super::container::LineMetadata;
use super::record::Cut;
use crate::connector::source::charset::{Charset, OnError};
use crate::connector::source::file::{Text, is_all_nul};
use crate::connector::source::{REST_OF_A_LINE, too_long};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A run of this many NUL bytes is a hole, left by a crash or by a truncation under a writer.
const HOLE: &[u8] = &[0; 256];
const KEPT_OF_LONG_LINE: usize = crate::connector::source::KEPT_OF_LONG_EVENT;
const CHUNK: u64 = Batch::TARGET_BYTES as u64;
/// How many chunks one call searches for the end of a line.
const MOST_CHUNKS: usize = 32;

/// The part of a text that one read may use, and the rules for that read.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub text: &'a dyn Text,
    pub charset: Charset,
    /// Where the next event starts.
    pub start: u64,
    pub cut: Cut,
    /// What the previous read found, so that a long unfinished line is not searched again.
    pub search: Search,
    pub end: u64,
    /// NUL bytes after this offset may yet be filled in, as in a file on NFS or in a memory map.
    pub settled_to: u64,
    /// The window's end also ends a record of several lines.
    pub is_over: bool,
    /// The window's end also ends a line that has no line feed.
    pub is_final: bool,
    pub max_lines: usize,
    pub max_line_bytes: usize,
}

/// How far a read searched without finding a whole event, and why it stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Search {
    /// The line that starts at this offset does not end before `to`.
    line: u64,
    pub to: u64,
    /// A multiline record waits, and its timeout would end it. False if the record stops inside a line.
    pub can_time_out: bool,
    /// The next line has NUL bytes that may yet be filled in.
    pub is_unsettled: bool,
}

impl Search {
    pub fn up_to(line: u64, to: u64) -> Self {
        Self { line, to, ..Self::default() }
    }
}

/// The result of one read.
pub enum Found {
    Events(Events),
    Nothing(Search),
}

/// The events and dead letters of one read, in the order of the text.
#[derive(Default)]
pub struct Events {
    pub bodies: Packed,
    pub offsets: Vec<u64>,
    /// An entry for each event of a container's log. Empty for other formats.
    pub line_metadata: Vec<LineMetadata>,
    pub csv_header: Option<String>,
    /// The index of each event that is a dead letter, with the reason.
    pub refusals: BTreeMap<usize, String>,
    /// The events must be delivered together: reading can resume at `next`, and not at any of their offsets.
    pub is_indivisible: bool,
    /// The only event is the dead letter for a hole, with the text that came before the hole on its line.
    pub is_hole: bool,
    /// The offset at which the next read starts.
    pub next: u64,
    pub cut: Cut,
}

impl Events {
    pub fn push(&mut self, body: &[u8], offset: u64) {
        self.bodies.push(body);
        self.offsets.push(offset);
    }

    /// Adds a dead letter. Only the start of a huge body is kept.
    pub fn refuse(&mut self, body: &[u8], offset: u64, reason: String) {
        self.refusals.insert(self.offsets.len(), reason);
        self.push(&body[..body.len().min(KEPT_OF_LONG_LINE)], offset);
    }
}

impl<'a> Window<'a> {
    /// A window on a whole text that may still grow.
    pub fn of(text: &'a dyn Text, end: u64, max_line_bytes: usize) -> io::Result<Self> {
        let (charset, search) = (Charset::UTF_8.of_file(&text.bytes_at(0, 3)?).0, Search::default());
        let (max_lines, is_over, is_final) = (Batch::MAX_EVENTS, false, false);
        Ok(Self {
            text,
            charset,
            start: 0,
            cut: 0,
            search,
            end,
            settled_to: end,
            is_over,
            is_final,
            max_lines,
            max_line_bytes,
        })
    }

    /// Like [`Self::lines`], but the rest of a line whose start was already sent becomes a dead letter, because no
    /// interceptor could see that line whole.
    pub fn whole_lines(&self) -> io::Result<Found> {
        if self.cut == 0 && self.is_at_start_of_line()? {
            return self.lines();
        }
        let mut rest = match (Self { max_lines: 1, ..*self }).lines()? {
            Found::Events(rest) => Events { is_indivisible: true, ..rest },
            nothing => return Ok(nothing),
        };
        if rest.is_hole {
            rest.cut = self.cut;
        } else if rest.bodies.bytes().is_empty() {
            (rest.bodies, rest.offsets) = Default::default();
        } else {
            rest.refusals.insert(0, REST_OF_A_LINE.to_owned());
        }
        Ok(Found::Events(rest))
    }

    fn is_at_start_of_line(&self) -> io::Result<bool> {
        let width = self.width().min(self.start);
        let before = self.text.bytes_at(self.start - width, width)?;
        Ok(is_all_nul(&before) || self.charset.find_line_feed(&before).is_some())
    }

    /// How many bytes a line feed has.
    fn width(&self) -> u64 {
        if self.charset.includes_ascii() { 1 } else { 2 }
    }

    /// Reads the next lines. A line that is too long and a hole each become a dead letter.
    pub fn lines(&self) -> io::Result<Found> {
        let searched = if self.search.line == self.start { self.search.to.max(self.start) } else { self.start };
        if searched - self.start < CHUNK {
            let chunk = self.text.bytes_at(self.start, CHUNK.min(self.end - self.start))?;
            let events = if self.width() == 1 { self.split(chunk) } else { self.decode(&chunk) };
            if !events.offsets.is_empty() {
                return Ok(Found::Events(events));
            }
        }
        let mut at = searched - (searched - self.start) % self.width();
        for _ in 0..MOST_CHUNKS {
            if at >= self.end {
                break;
            }
            let chunk = self.text.bytes_at(at, CHUNK.min(self.end - at))?;
            if let Some((end, next)) = self.charset.find_line_feed(&chunk) {
                return self.read_one(at + end as u64, at + next as u64);
            }
            at = if is_all_nul(&chunk) { self.text.skip_hole(at + CHUNK) } else { at + CHUNK };
        }
        match at >= self.end && self.is_final {
            true => self.read_one(self.end, self.end),
            false => Ok(Found::Nothing(Search::up_to(self.start, at.min(self.end)))),
        }
    }

    /// The fast path, which packs ordinary lines in place. It stops before a line that is too long or may have a hole.
    fn split(&self, mut bytes: Vec<u8>) -> Events {
        let (mut ends, mut offsets) = (Vec::new(), Vec::new());
        let (mut read, mut kept) = (0, 0);
        while let Some(mut length) = memchr2(b'\n', 0, &bytes[read..]).filter(|_| ends.len() < self.max_lines) {
            let offset = self.start + read as u64;
            if bytes[read + length] == 0 {
                let is_plain = |&length: &usize| {
                    offset + (length as u64) < self.settled_to
                        && memmem::find(&bytes[read..read + length], HOLE).is_none()
                };
                let Some(whole) = memchr(b'\n', &bytes[read..]).filter(is_plain) else { break };
                length = whole;
            }
            let body = trim(&bytes[read..read + length], offset);
            if body.len() > self.max_line_bytes {
                break;
            }
            bytes.copy_within(read + body.start..read + body.end, kept);
            (read, kept) = (read + length + 1, kept + body.len());
            ends.push(kept as u32);
            offsets.push(offset);
        }
        let bodies = Packed::from_parts(bytes, ends).expect("the ends were taken in order");
        Events { bodies, offsets, next: self.start + read as u64, ..Events::default() }
    }

    /// Like `split`, for UTF-16.
    fn decode(&self, mut bytes: &[u8]) -> Events {
        let mut events = Events { next: self.start, ..Events::default() };
        while let Some((end, next)) =
            self.charset.find_line_feed(bytes).filter(|_| events.offsets.len() < self.max_lines)
        {
            let offset = events.next;
            self.add(&bytes[..end], offset, &mut events);
            (bytes, events.next) = (&bytes[next..], offset + next as u64);
        }
        events
    }

    fn add(&self, line: &[u8], offset: u64, events: &mut Events) {
        let mut text = String::new();
        if self.width() > 1 && !self.charset.decode(line, OnError::Fail, &mut text) {
            return events.refuse(
                line,
                offset,
                "the line is not UTF-16, as its file's byte-order mark says".to_owned(),
            );
        }
        let line = if self.width() > 1 { text.as_bytes() } else { line };
        match &line[trim(line, offset)] {
            body if body.len() <= self.max_line_bytes => events.push(body, offset),
            body => {
                events.refuse(&body[..self.max_line_bytes], offset, too_long(body.len() as u64, self.max_line_bytes))
            }
        }
    }

    /// Reads the single line that ends at `end`, however long the line is. The following line starts at `next`.
    fn read_one(&self, end: u64, next: u64) -> io::Result<Found> {
        let longest = (self.max_line_bytes as u64 + 4) * self.width() + HOLE.len() as u64;
        let from = self.start.max(end.saturating_sub(longest));
        let (last, mut events) = (self.text.bytes_at(from, end - from)?, Events { next, ..Events::default() });
        let first = || {
            self.text.bytes_at(self.start, (end - self.start).min(self.max_line_bytes.min(KEPT_OF_LONG_LINE) as u64))
        };
        if self.width() == 1 {
            // The writer has filled in NUL bytes that the search had already passed, so the search starts again.
            if memchr(b'\n', &last).is_some() {
                return Ok(Found::Nothing(Search::default()));
            }
            if next > self.settled_to && memchr(0, &last).is_some() {
                return Ok(Found::Nothing(Search { is_unsettled: true, ..Search::default() }));
            }
            if let Some(at) = memmem::rfind(&last, HOLE) {
                let (first, next) = (first()?, from + (at + HOLE.len()) as u64);
                let torn = &first[..memchr(0, &first).unwrap_or(first.len())];
                let hole = next - self.start - torn.len() as u64;
                let reason = format!("a hole of {hole} NUL bytes (help: have the log's writer open it for appending)");
                events.refuse(torn, self.start, reason);
                return Ok(Found::Events(Events { next, is_hole: true, ..events }));
            }
        }
        match from == self.start {
            true => self.add(&last, self.start, &mut events),
            false => events.refuse(&first()?, self.start, too_long(end - self.start, self.max_line_bytes)),
        }
        Ok(Found::Events(Events { cut: Cut::from(end == next), ..events }))
    }
}

/// The part of a line that is its event: without a last CR, and without a byte-order mark that starts the file.
pub fn trim(line: &[u8], offset: u64) -> std::ops::Range<usize> {
    let start = if offset == 0 && line.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    start..line.strip_suffix(b"\r").unwrap_or(line).len()
}

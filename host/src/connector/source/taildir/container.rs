//! Reads the log files of container runtimes: the CRI format, which Kubernetes uses, and Docker's `json-file` format.
//!
//! A runtime wraps each line, and splits a long line into pieces. Standard output and standard error share the file, so
//! a line of one stream may lie between two pieces from the other stream. The cursor therefore stops only at offsets
//! where neither stream has an unfinished line.

use std::borrow::Cow;
use std::io;

use chrono::DateTime;
use serde::Deserialize;
use weir_core::event::{Batch, TIMESTAMP};

use super::lines::{Events, Found, Search, Window};
use super::record::Cut;
use crate::connector::source::{REST_OF_A_LINE, too_long};

pub const HEADERS: [&str; 3] = ["stream", "time", TIMESTAMP];
const STREAMS: [&str; 2] = ["stdout", "stderr"];
/// The most bytes that wrapping and escapes can add to a piece of 16 KiB.
const WRAPPING: usize = 128 << 10;
const FOREIGN: &str =
    "the line is in neither CRI's format nor Docker's (help: remove format = container for this file)";

/// The stream and the time that the runtime recorded for a line. The time is empty for a line in neither format.
#[derive(Clone, Default)]
pub struct LineMetadata {
    pub stream: usize,
    time: String,
    millis: i64,
}

/// One line of the file, unwrapped. It holds all or part of a line that the application wrote.
struct Piece<'a> {
    metadata: LineMetadata,
    text: Cow<'a, [u8]>,
    is_last: bool,
}

/// A line of the application, joined from the pieces that have been read so far.
struct Line {
    metadata: LineMetadata,
    offset: u64,
    body: Vec<u8>,
    length: u64,
    refusal: Option<String>,
}

/// The lines since the last offset at which no line was unfinished. They are delivered together.
struct Group {
    lines: Vec<Line>,
    /// For each stream, the index in `lines` of its unfinished line.
    open: [Option<usize>; 2],
    cut: Cut,
    limit: usize,
}

/// Reads the application's whole lines from the window.
pub fn read(window: &Window) -> io::Result<Found> {
    let mut events = Events { next: window.start, cut: window.cut, ..Events::default() };
    let mut group = Group { lines: Vec::new(), open: [None; 2], cut: window.cut, limit: window.max_line_bytes };
    let (mut start, mut search) = (window.start, Search::up_to(window.end, window.end));
    while start < window.end && events.offsets.is_empty() {
        let max_line_bytes = window.max_line_bytes + WRAPPING;
        let mut raw = match (Window { start, max_lines: Batch::MAX_EVENTS, max_line_bytes, ..*window }).lines()? {
            Found::Events(raw) => raw,
            Found::Nothing(stopped) => {
                search = stopped;
                break;
            }
        };
        for (index, (line, &offset)) in raw.bodies.iter().zip(&raw.offsets).enumerate() {
            start = raw.offsets.get(index + 1).copied().unwrap_or(raw.next);
            match raw.refusals.remove(&index).map_or_else(|| unwrap(line).ok_or_else(|| FOREIGN.to_owned()), Err) {
                Ok(piece) => group.add(piece, offset),
                Err(reason) => group.refuse(line, offset, reason),
            }
            // The other stream's lines wait behind an unfinished line, so the wait needs a limit.
            if start - events.next > 2 * max_line_bytes as u64 || group.lines.len() >= Batch::MAX_EVENTS {
                group.close(Some("the line has not ended, and holds up those behind it"));
            } else if start == window.end && window.is_final {
                group.close(None);
            }
            if group.open != [None; 2] {
                continue;
            }
            let is_indivisible = group.lines.len() != 1 || group.cut != events.cut;
            if is_indivisible && !events.offsets.is_empty() {
                return Ok(Found::Events(events));
            }
            group.move_to(&mut events);
            (events.next, events.cut, events.is_indivisible) = (start, group.cut, is_indivisible);
            if is_indivisible || events.offsets.len() >= window.max_lines {
                return Ok(Found::Events(events));
            }
        }
    }
    Ok(if events.offsets.is_empty() { Found::Nothing(search) } else { Found::Events(events) })
}

impl Group {
    fn add(&mut self, Piece { metadata, text, is_last }: Piece, offset: u64) {
        let (stream, bit) = (metadata.stream, 1 << metadata.stream);
        let index = self.open[stream].unwrap_or_else(|| {
            let refusal = (self.cut & bit != 0).then(|| REST_OF_A_LINE.to_owned());
            self.lines.push(Line { metadata, offset, body: Vec::new(), length: 0, refusal });
            self.lines.len() - 1
        });
        let line = &mut self.lines[index];
        line.body.extend_from_slice(&text[..text.len().min(self.limit - line.body.len())]);
        line.length += text.len() as u64;
        self.open[stream] = (!is_last).then_some(index);
        self.cut &= !bit;
    }

    fn refuse(&mut self, line: &[u8], offset: u64, reason: String) {
        self.lines.push(Line {
            metadata: LineMetadata::default(),
            offset,
            body: line.to_vec(),
            length: 0,
            refusal: Some(reason),
        });
    }

    /// Ends the unfinished lines. Any later piece of such a line becomes a dead letter.
    fn close(&mut self, refusal: Option<&str>) {
        for (stream, open) in self.open.iter_mut().enumerate() {
            let Some(line) = open.take().map(|index| &mut self.lines[index]) else { continue };
            line.refusal = line.refusal.take().or(refusal.map(str::to_owned));
            self.cut |= 1 << stream;
        }
    }

    fn move_to(&mut self, events: &mut Events) {
        for Line { metadata, offset, body, length, refusal } in self.lines.drain(..) {
            match (length > self.limit as u64).then(|| too_long(length, self.limit)).or(refusal) {
                Some(reason) => events.refuse(&body, offset, reason),
                None => events.push(&body, offset),
            }
            events.line_metadata.push(metadata);
        }
    }
}

fn unwrap(line: &[u8]) -> Option<Piece<'_>> {
    if line.starts_with(b"{") { unwrap_docker(line) } else { unwrap_cri(line) }
}

/// `2020-07-21T06:21:48.298702110Z stdout F text`, with `P` on each piece but the last.
fn unwrap_cri(line: &[u8]) -> Option<Piece<'_>> {
    let mut fields = line.splitn(4, |&byte| byte == b' ');
    let metadata = metadata(str::from_utf8(fields.next()?).ok()?, str::from_utf8(fields.next()?).ok()?)?;
    let is_last = match fields.next()? {
        [b'F'] | [b'F', b':', ..] => true,
        [b'P'] | [b'P', b':', ..] => false,
        _ => return None,
    };
    Some(Piece { metadata, text: fields.next().unwrap_or_default().into(), is_last })
}

/// `{"log":"text\n","stream":"stdout","time":"…"}`. Only the last piece of a line ends with a line feed.
fn unwrap_docker(line: &[u8]) -> Option<Piece<'_>> {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(default)]
        log: String,
        stream: &'a str,
        time: &'a str,
    }
    let Wrapped { mut log, stream, time } = serde_json::from_slice(line).ok()?;
    let is_last = log.ends_with('\n');
    log.truncate(log.strip_suffix("\r\n").or(log.strip_suffix('\n')).unwrap_or(&log).len());
    Some(Piece { metadata: metadata(time, stream)?, text: log.into_bytes().into(), is_last })
}

fn metadata(time: &str, stream: &str) -> Option<LineMetadata> {
    let millis = DateTime::parse_from_rfc3339(time).ok()?.timestamp_millis();
    Some(LineMetadata { stream: STREAMS.iter().position(|known| *known == stream)?, time: time.to_owned(), millis })
}

pub fn set_headers(batch: &mut Batch, line_metadata: &[LineMetadata]) {
    let mut digits = itoa::Buffer::new();
    for (event, metadata) in line_metadata.iter().enumerate().filter(|(_, metadata)| !metadata.time.is_empty()) {
        for (name, value) in
            HEADERS.into_iter().zip([STREAMS[metadata.stream], &metadata.time, digits.format(metadata.millis)])
        {
            batch.header_mut(name).set(event, value);
        }
    }
}

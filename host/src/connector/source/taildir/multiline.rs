//! Joins the lines of a record, such as a stack trace, into one event.
//!
//! An unfinished record waits in its file, and not in memory. The cursor stays at the record's start, and the record is
//! read again later, so a restart never splits it.

use std::io;
use std::time::Duration;

use weir_core::config::{Invalid, Positive, Section};
use weir_core::event::Batch;

use super::container::LineMetadata;
use super::lines::{Events, Found, Search, Window};
use crate::connector::java_regex::JavaRegex;
use crate::connector::source::file::SPAN;

/// The `multiline.*` settings.
#[derive(Clone)]
pub struct Multiline {
    pattern: JavaRegex,
    /// The pattern matches the lines that continue a record. Otherwise it matches the lines that start a record.
    matches_rest: bool,
    pub(super) timeout: Duration,
    max_lines: u64,
    max_bytes: usize,
}

/// The records of one read.
#[derive(Default)]
struct Records {
    whole: Events,
    /// The unfinished record: its text and number of lines so far, and the offset and metadata of its first line.
    body: Vec<u8>,
    lines: u64,
    offset: u64,
    metadata: Option<LineMetadata>,
}

impl Records {
    fn add(&mut self, line: &[u8], offset: u64, metadata: Option<&LineMetadata>) {
        match self.lines {
            0 => (self.offset, self.metadata) = (offset, metadata.cloned()),
            _ => self.body.push(b'\n'),
        }
        self.body.extend_from_slice(line);
        self.lines += 1;
    }

    fn end_last(&mut self) {
        if std::mem::take(&mut self.lines) > 0 {
            self.whole.push(&self.body, self.offset);
            self.whole.line_metadata.extend(self.metadata.take());
            self.body.clear();
        }
    }

    fn found(self, window: &Window, next: u64) -> io::Result<Found> {
        Ok(Found::Events(Events { next, cut: window.cut, ..self.whole }))
    }
}

impl Multiline {
    pub(super) fn configure(keys: &mut Section, max_bytes: usize) -> Option<Self> {
        const START: &str = "multiline.start";
        const REST: &str = "multiline.continuation";
        let mut pattern = |key, meaning| keys.optional::<String>(key, "none", meaning);
        let start = pattern(START, "A regular expression. A line in which it is not found joins the line before.");
        let rest = pattern(REST, "Or one that is found in the lines that join the line before.");
        let timeout = keys.or("multiline.timeout", "5s", "A record ends when its file has been quiet for this long.");
        let Positive(max_lines) = keys.or("multiline.maxLines", "1000", "A longer record becomes several events.");
        let (key, text) = match (start, rest) {
            (Some(start), None) => (START, start),
            (None, Some(rest)) => (REST, rest),
            (Some(_), Some(_)) => {
                keys.error(REST, Invalid::new(format!("{START} is set too"), "keep one of the two"));
                return None;
            }
            (None, None) => {
                if let Some(key) = ["multiline.timeout", "multiline.maxLines"].into_iter().find(|key| keys.has(key)) {
                    keys.warn(key, Invalid::new("no lines are joined", format!("set {START} or {REST}")));
                }
                return None;
            }
        };
        let pattern = JavaRegex::anywhere(&text).map_err(|what| keys.error(key, what)).ok()?;
        Some(Self { pattern, matches_rest: key == REST, timeout, max_lines, max_bytes })
    }

    fn has_room(&self, records: &Records, line: &[u8]) -> bool {
        records.lines < self.max_lines && records.body.len() + 1 + line.len() <= self.max_bytes
    }

    /// Whether the line continues a record. If matching hits the backtracking limit, the line starts a new record.
    fn continues(&self, line: &[u8]) -> bool {
        self.pattern.is_match(&*String::from_utf8_lossy(line)).is_ok_and(|matches| matches == self.matches_rest)
    }

    /// Joins the lines that the function `lines` reads. Adds to `splits` for each record that a size limit has split.
    pub(super) fn read(
        &self,
        window: &Window,
        lines: fn(&Window) -> io::Result<Found>,
        splits: &mut u64,
    ) -> io::Result<Found> {
        let (mut records, mut start) = (Records::default(), window.start);
        let mut search = Search::up_to(window.end, window.end);
        while start < window.end {
            let found = match lines(&Window { start, max_lines: Batch::MAX_EVENTS, ..*window })? {
                Found::Events(found) => found,
                Found::Nothing(stopped) => {
                    search = stopped;
                    break;
                }
            };
            if records.lines == 0 && found.is_indivisible {
                return Ok(Found::Events(found));
            }
            for (index, (line, &offset)) in found.bodies.iter().zip(&found.offsets).enumerate() {
                let metadata = found.line_metadata.get(index);
                if records.lines == 0 && found.refusals.contains_key(&index) {
                    return lines(&Window { start, max_lines: 1, ..*window });
                }
                if found.is_indivisible || found.refusals.contains_key(&index) {
                    records.end_last();
                    return records.found(window, if found.is_indivisible { start } else { offset });
                }
                let is_of_same_stream = records.metadata.as_ref().map(|it| it.stream) == metadata.map(|it| it.stream);
                let continues = records.lines > 0 && is_of_same_stream && self.continues(line);
                if !continues || !self.has_room(&records, line) {
                    *splits += u64::from(continues);
                    records.end_last();
                    if records.whole.offsets.len() == window.max_lines {
                        return records.found(window, offset);
                    }
                }
                records.add(line, offset, metadata);
            }
            if !records.whole.offsets.is_empty() {
                let next = records.offset;
                return records.found(window, next);
            }
            start = found.next;
        }
        let could_go_on = || {
            let begun = window.text.bytes_at(start, SPAN.min(window.end - start))?;
            Ok::<_, io::Error>(records.metadata.is_some() || self.continues(window.charset.text(&begun).as_bytes()))
        };
        let is_all_searched = search.to >= window.end && !search.is_unsettled;
        search.can_time_out = records.lines > 0 && is_all_searched && (start == window.end || !could_go_on()?);
        if window.is_over && search.can_time_out {
            records.end_last();
            return records.found(window, start);
        }
        Ok(Found::Nothing(search))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Writes the text in random pieces, and reads the finished records after each piece.
    fn events(multiline: &Multiline, text: &[u8], random: &mut fastrand::Rng) -> Vec<(u64, Vec<u8>)> {
        let (mut file, mut events) = (tempfile::tempfile().unwrap(), Vec::new());
        let (mut start, mut search, mut end) = (0, Search::default(), 0);
        while start < text.len() as u64 {
            let is_over = search.to == text.len() as u64;
            if search.to.max(start) == end && !is_over {
                let piece = &text[end as usize..random.usize(end as usize..text.len()) + 1];
                file.write_all(piece).unwrap();
                end += piece.len() as u64;
            }
            let whole = Window::of(&file, end, multiline.max_bytes).unwrap();
            let window = Window { start, search, is_over, is_final: is_over, max_lines: random.usize(1..5), ..whole };
            match multiline.read(&window, |window| window.lines(), &mut 0).unwrap() {
                Found::Nothing(stopped) => search = stopped,
                Found::Events(found) => {
                    assert!(found.offsets.len() <= window.max_lines);
                    if found.refusals.is_empty() {
                        events.extend(found.offsets.into_iter().zip(found.bodies.iter().map(<[u8]>::to_vec)));
                    }
                    (start, search) = (found.next, Search::default());
                }
            }
        }
        events
    }

    #[test]
    fn records_are_the_same_however_their_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let keys = random.choice(["multiline.start = ^R", "multiline.continuation = ^(?!R)"]).unwrap();
            let mut keys = Section::of_text("a1.sources.r1", &format!("{keys}\nmultiline.maxLines = 4"));
            let multiline = Multiline::configure(&mut keys, 24).unwrap();
            let (mut text, mut expected) = (Vec::new(), Vec::<(u64, Vec<u8>)>::new());
            let mut lines_left = 0;
            for _ in 0..random.usize(1..30) {
                let line =
                    random.choice([&b"Record"[..], b"  at a.b", b"", b"\xff\xfd", &[b'R'; 24], &[b' '; 40]]).unwrap();
                match expected.last_mut() {
                    _ if line.len() > 24 => lines_left = 0,
                    Some((_, body)) if lines_left > 0 && !line.starts_with(b"R") && body.len() + line.len() < 24 => {
                        body.extend([b"\n", line].concat());
                        lines_left -= 1;
                    }
                    _ => {
                        expected.push((text.len() as u64, line.to_vec()));
                        lines_left = 3;
                    }
                }
                text.extend([line, random.choice(["\n", "\r\n"]).unwrap().as_bytes()].concat());
            }
            assert_eq!(events(&multiline, &text, &mut random), expected, "{}", text.escape_ascii());
        }
    }
}

//! Flume's `LINE` deserializer.
//!
//! Lines are split before they are decoded, so every event has an exact offset, and bad bytes spoil only their own
//! line.

use std::io;

use weir_core::event::Batch;

use super::open_file::{Midline, ReadOutput};
use crate::connector::source::REST_OF_A_LINE;
use crate::connector::source::charset::{Charset, MAX_CHARACTER_BYTES, OnError};
use crate::connector::source::file::{Contents, Ending, Text, is_all_nul};

const WINDOW: u64 = Batch::TARGET_BYTES as u64;
const MALFORMED: &str = "the line is not in the file's character set \
                         (help: set inputCharset, or decodeErrorPolicy = replace)";

/// The deserializer's settings.
#[derive(Clone, Copy, Debug)]
pub struct LineRules {
    pub input: Charset,
    pub on_error: OnError,
    pub output: Charset,
    pub max_characters: usize,
    pub trims_return: bool,
}

/// Buffers that are reused from line to line.
#[derive(Default)]
struct Scratch {
    text: String,
    body: Vec<u8>,
}

impl LineRules {
    /// Reads the next lines of a file of `size` bytes. One call does a bounded amount of work, and may find no event.
    pub fn read(mut self, text: &Contents, size: u64, output: &mut ReadOutput) -> io::Result<()> {
        let mark;
        (self.input, mark) = self.input.of_file(&text.bytes_at(0, 3)?);
        let start = output.cursor.offset.max(mark as u64);
        output.cursor.offset = start;
        let mut length = WINDOW;
        loop {
            let Some((window, ending)) = window_at(text, size, start, length)? else { return Ok(()) };
            // As in Flume, an empty file gives one empty event.
            if window.is_empty() && start == mark as u64 && ending == Some(Ending::Whole) {
                output.keep(b"");
            }
            self.split(&window, ending == Some(Ending::Whole), output);
            let (offset, end) = (output.cursor.offset, start + window.len() as u64);
            match ending {
                _ if output.cursor.midline == Midline::Refused && is_all_nul(&window) && ending.is_none() => {
                    output.cursor.offset = text.skip_hole(end).min(size.max(end));
                }
                Some(Ending::Whole) if offset >= end => output.finish(),
                _ if offset > start => {}
                Some(Ending::Cut) => output.give_up(&window, "it is cut short"),
                Some(Ending::Damaged(cause)) => output.give_up(&window, &cause),
                _ if window.len() > 2 * output.max_event_bytes() => {
                    output.refuse_as_too_long(&window);
                    (output.cursor.offset, output.cursor.midline) = (end, Midline::Refused);
                }
                _ => {
                    length *= 2;
                    continue;
                }
            }
            return Ok(());
        }
    }

    /// Makes events of the lines in the window. `is_last` says that the window reaches the end of the text.
    fn split(self, mut window: &[u8], is_last: bool, output: &mut ReadOutput) {
        if output.cursor.midline == Midline::Refused {
            let feed = self.input.find_line_feed(window);
            let next = feed.map_or(window.len(), |(_, next)| next);
            output.cursor.midline = if feed.is_some() { Midline::No } else { Midline::Refused };
            (output.cursor.offset, window) = (output.cursor.offset + next as u64, &window[next..]);
        }
        let mut scratch = Scratch::default();
        while let Some((end, next)) = self.first_event(window, is_last).filter(|_| !output.is_full()) {
            let (has_feed, is_at_end) = (next > end, is_last && next == window.len());
            match self.body(&window[..end], has_feed || is_at_end, &mut scratch) {
                Some(b"" | b"\r") if output.cursor.midline == Midline::Sent => {}
                _ if output.cursor.midline == Midline::Sent => output.refuse(&window[..end], REST_OF_A_LINE.to_owned()),
                Some(body) => output.keep(body),
                None if end > output.max_event_bytes() => output.refuse_as_too_long(&window[..end]),
                None => output.refuse(&window[..end], MALFORMED.to_owned()),
            }
            if has_feed || is_at_end {
                output.cursor.midline = if has_feed { Midline::No } else { Midline::Sent };
            }
            output.cursor.offset += next as u64;
            window = &window[next..];
        }
    }

    /// Where the first event ends, and where the next event starts. `None` if more bytes are needed to tell.
    fn first_event(self, bytes: &[u8], is_last: bool) -> Option<(usize, usize)> {
        let enough = self.max_characters.saturating_add(2).saturating_mul(MAX_CHARACTER_BYTES);
        let near = &bytes[..bytes.len().min(enough)];
        let last_line = (is_last && near.len() == bytes.len() && !bytes.is_empty()).then_some((near.len(), near.len()));
        let line = self.input.find_line_feed(near).or(last_line);
        let text = line.map_or(near, |(end, _)| &near[..end]);
        match self.input.length_of(text, self.max_characters) {
            // The window may end inside a character.
            Some(cut) if line.is_some() || cut + MAX_CHARACTER_BYTES <= text.len() => Some((cut, cut)),
            _ => line,
        }
    }

    /// Converts a line to the output's character set. `None` if the line is malformed and the policy is to fail.
    fn body<'a>(self, raw: &'a [u8], ends_line: bool, Scratch { text, body }: &'a mut Scratch) -> Option<&'a [u8]> {
        let unchanged = (self.input == Charset::UTF_8).then(|| str::from_utf8(raw).ok()).flatten();
        text.clear();
        let text = unchanged.or_else(|| self.input.decode(raw, self.on_error, text).then_some(text.as_str()))?;
        let text = text.strip_suffix('\r').filter(|_| self.trims_return && ends_line).unwrap_or(text);
        if self.output == Charset::UTF_8 {
            return Some(text.as_bytes());
        }
        body.clear();
        self.output.encode(text, body);
        Some(body)
    }
}

/// Reads up to `length` bytes, and says how the text ends if they are its last bytes. `None` while a compressed file is
/// still being decompressed up to `start`.
fn window_at(text: &Contents, size: u64, start: u64, length: u64) -> io::Result<Option<(Vec<u8>, Option<Ending>)>> {
    let Some(compressed) = text.compressed() else {
        let wanted = length.min(size.saturating_sub(start));
        let bytes = text.bytes_at(start, wanted)?;
        return match bytes.len() as u64 == wanted {
            true => Ok(Some((bytes, (start + wanted >= size).then_some(Ending::Whole)))),
            false => Err(io::Error::other("it shrank while it was being read")),
        };
    };
    compressed.advance(start, start + length, length)?;
    if matches!(compressed.extent(), (reached, None) if reached < start) {
        return Ok(None);
    }
    let bytes = text.bytes_at(start, length)?;
    let (reached, ending) = compressed.extent();
    let ending = ending.filter(|_| start + bytes.len() as u64 >= reached);
    Ok(Some((bytes, ending)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use weir_core::config::Value;

    fn rules(input: &str, max_characters: usize, on_error: OnError) -> LineRules {
        let input = Charset::parse(input).unwrap();
        LineRules { input, on_error, output: Charset::UTF_8, max_characters, trims_return: false }
    }

    /// Grows a window by one byte at a time until it holds an event. A refused event is `None`.
    fn events(rules: LineRules, mut bytes: &[u8], first_window: usize) -> Vec<Option<String>> {
        let mut events = Vec::new();
        while !bytes.is_empty() {
            let mut windows = first_window.min(bytes.len())..=bytes.len();
            let (end, next) = windows.find_map(|it| rules.first_event(&bytes[..it], it == bytes.len())).unwrap();
            let body = rules.body(&bytes[..end], true, &mut Scratch::default()).map(<[u8]>::to_vec);
            events.push(body.map(|body| String::from_utf8(body).unwrap()));
            bytes = &bytes[next..];
        }
        events
    }

    #[test]
    fn a_long_line_is_cut_between_characters_in_any_set() {
        for name in ["UTF8", "UTF-16LE", "UTF-16BE", "GB18030"] {
            let mut bytes = Vec::new();
            Charset::parse(name).unwrap().encode("a九江上\nab😀c\n\nend", &mut bytes);
            let expected = ["a九江", "上", "ab😀", "c", "", "end"].map(|text| Some(text.to_owned()));
            assert_eq!(events(rules(name, 3, OnError::Fail), &bytes, 1), expected, "{name}");
        }
    }

    #[test]
    fn bad_bytes_cost_only_their_own_line() {
        for (on_error, expected) in
            [(OnError::Fail, None), (OnError::Replace, Some("a\u{fffd}b")), (OnError::Ignore, Some("ab"))]
        {
            for name in ["UTF-8", "US-ASCII"] {
                let found = events(rules(name, 10, on_error), b"a\xffb\nc", 1);
                assert_eq!(found, [expected.map(str::to_owned), Some("c".to_owned())]);
            }
        }
    }

    proptest! {
        #![proptest_config(weir_core::seeded::config())]

        #[test]
        fn any_bytes_give_the_same_events_wherever_a_window_ends(
            name in prop::sample::select(&["UTF-8", "UTF-16LE", "GB18030", "Shift_JIS", "ISO-8859-1"][..]),
            bytes in prop::collection::vec(prop::sample::select(&b"\0\na1\x81\x98\x9f\xd8\xdc\xe4\xf0"[..]), 0..60),
            max_characters in 1..6_usize,
        ) {
            let rules = rules(name, max_characters, OnError::Replace);
            prop_assert_eq!(events(rules, &bytes, 1), events(rules, &bytes, usize::MAX));
        }
    }
}

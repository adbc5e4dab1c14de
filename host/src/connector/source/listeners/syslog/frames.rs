//! Cuts a stream into messages, by either framing of RFC 6587. The messages do not depend on how the stream is split
//! into reads.
//!
//! A message that starts with a number, a space and `<` has that number of bytes. Any other message ends with the
//! delimiter that ended the previous message, which is LF or NUL. The other delimiter ends a message only if `<`
//! follows, because a message may contain that byte.

use memchr::memchr2;

use crate::connector::source::listeners::READ_BYTES;

/// The length of the longest prefix that gives a message's length: `999999999 <`.
const LONGEST_COUNT: usize = 11;

/// How a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Whole,
    /// The message has reached `eventSize`, and its rest is the next message.
    Cut,
    /// The message had this many bytes, which is over the limit. Only its start is given.
    TooLong(u64),
}

/// The size limit of a message in bytes, and what happens to a longer message.
#[derive(Clone, Copy)]
pub enum Limit {
    /// A longer message is cut. The limit includes the message's LF, as in Flume.
    Cut(usize),
    /// A longer message becomes a dead letter.
    Refuse(usize),
}

impl Limit {
    pub fn bytes(self) -> usize {
        let (Self::Cut(bytes) | Self::Refuse(bytes)) = self;
        bytes
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The message has not begun, or its bytes so far could be a length.
    Start,
    /// The message has a length, and this many of its bytes are left.
    Counted(u64),
    /// The message has no length, and runs to a delimiter.
    Delimited,
    /// The other delimiter has just been read. The message ends here if `<` follows.
    After(u8),
}

pub struct Frames {
    limit: Limit,
    state: State,
    /// The byte that ended the last message that had no length.
    delimiter: Option<u8>,
    message: Vec<u8>,
    length: u64,
}

impl Frames {
    pub fn new(limit: Limit) -> Self {
        Self { limit, state: State::Start, delimiter: None, message: Vec::new(), length: 0 }
    }

    /// Calls `each` with every message that the input completes.
    pub fn feed(&mut self, mut input: &[u8], each: &mut impl FnMut(&[u8], Frame)) {
        while let [first, rest @ ..] = input {
            match self.state {
                State::Start if self.message.is_empty() && matches!(first, b'\n' | 0) => input = rest,
                State::Start if self.message.len() < LONGEST_COUNT && could_go_on_counting(&self.message, *first) => {
                    self.message.push(*first);
                    input = rest;
                }
                State::Start => {
                    let start = std::mem::take(&mut self.message);
                    let count = start.strip_suffix(b" ").filter(|_| *first == b'<');
                    let count = count.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
                    self.state = count.map_or(State::Delimited, State::Counted);
                    self.add(if count.is_some() { &[] } else { &start }, each);
                }
                State::Counted(left) => {
                    let (part, rest) = input.split_at(left.min(input.len() as u64) as usize);
                    (input, self.state) = (rest, State::Counted(left - part.len() as u64));
                    if self.state == State::Counted(0) { self.end(part, each) } else { self.add(part, each) }
                }
                State::Delimited => {
                    let Some(at) = memchr2(b'\n', 0, input) else { return self.add(input, each) };
                    if *self.delimiter.get_or_insert(input[at]) == input[at] {
                        self.end(&input[..at], each);
                    } else {
                        self.add(&input[..at], each);
                        self.state = State::After(input[at]);
                    }
                    input = &input[at + 1..];
                }
                State::After(other) if *first == b'<' => {
                    self.delimiter = Some(other);
                    self.end(&[], each);
                }
                State::After(other) => {
                    self.state = State::Delimited;
                    self.add(&[other], each);
                }
            }
        }
    }

    /// Ends an unfinished message as its client would have. A message with a length cannot be ended early.
    pub fn end_line(&mut self, each: &mut impl FnMut(&[u8], Frame)) {
        if matches!(self.state, State::Start | State::Delimited) {
            self.feed(&[self.delimiter.unwrap_or(b'\n')], each);
        }
    }

    /// Ends the stream, and returns the bytes of any unfinished message.
    pub fn finish(mut self, each: &mut impl FnMut(&[u8], Frame)) -> Vec<u8> {
        if matches!(self.state, State::After(_)) {
            self.end(&[], each);
        }
        self.message
    }

    /// How many bytes of an unfinished message are in memory.
    pub fn held(&self) -> usize {
        self.message.len()
    }

    fn add(&mut self, mut part: &[u8], each: &mut impl FnMut(&[u8], Frame)) {
        self.length += part.len() as u64;
        match self.limit {
            Limit::Refuse(limit) => part = &part[..part.len().min(limit - self.message.len())],
            Limit::Cut(limit) => {
                while let Some(piece) = part.split_off(..limit - self.message.len()) {
                    self.message.extend_from_slice(piece);
                    each(&std::mem::take(&mut self.message), Frame::Cut);
                }
            }
        }
        self.message.extend_from_slice(part);
    }

    fn end(&mut self, last: &[u8], each: &mut impl FnMut(&[u8], Frame)) {
        let limit = self.limit.bytes();
        if self.length == 0 && last.len() < limit {
            each(last, Frame::Whole);
        } else {
            self.add(last, each);
            let is_too_long = matches!(self.limit, Limit::Refuse(_)) && self.length > limit as u64;
            each(&self.message, if is_too_long { Frame::TooLong(self.length) } else { Frame::Whole });
        }
        self.message.clear();
        self.message.shrink_to(READ_BYTES);
        (self.state, self.length) = (State::Start, 0);
    }
}

fn could_go_on_counting(start: &[u8], next: u8) -> bool {
    match (start, next) {
        ([], b'1'..=b'9') => true,
        ([] | [.., b' '], _) => false,
        _ => next == b' ' || next.is_ascii_digit(),
    }
}

/// The message of a datagram that starts with its own length, as some clients send it. `None` for any other datagram.
pub fn without_count(datagram: &[u8]) -> Option<&[u8]> {
    let digits = datagram.iter().take(LONGEST_COUNT).take_while(|byte| byte.is_ascii_digit()).count();
    let (count, message) = (str::from_utf8(&datagram[..digits]).ok()?, datagram[digits..].strip_prefix(b" ")?);
    message.get(..count.parse().ok()?).filter(|it| it.starts_with(b"<") && message[it.len()..].trim_ascii().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stream: &[u8], limit: Limit, piece: usize) -> Vec<(String, Frame)> {
        let (mut frames, mut found) = (Frames::new(limit), Vec::new());
        let mut each = |message: &[u8], frame| found.push((message.escape_ascii().to_string(), frame));
        stream.chunks(piece).for_each(|piece| frames.feed(piece, &mut each));
        frames.finish(&mut each);
        found
    }

    #[test]
    fn each_framing_that_clients_use_gives_their_messages() {
        for (stream, expected) in [
            (&b"4 <1>a6 <1>b\nc\n5 <1>d\n"[..], &["<1>a", r"<1>b\nc", r"<1>d\n"][..]),
            (b"<1>a\0<1>b\nc\0<1>d\0", &["<1>a", r"<1>b\nc", "<1>d"]),
            (b"<1>a\n\0<1>b\0c\n", &["<1>a", r"<1>b\x00c"]),
            (b"<1>a\nb\0<1>c\0", &["<1>a", "b", "<1>c"]),
            (b"<1>a\0b\n<1>c\n", &["<1>a", "b", "<1>c"]),
            (b"2024 was a year\n12\n007 <1>\n4 <1>a", &["2024 was a year", "12", "007 <1>", "<1>a"]),
        ] {
            for piece in [1, 2, 100] {
                let found = frames(stream, Limit::Refuse(20), piece);
                assert_eq!(found, Vec::from_iter(expected.iter().map(|it| (it.to_string(), Frame::Whole))));
            }
        }
    }

    #[test]
    fn a_long_message_is_refused_or_cut_and_the_next_is_whole() {
        for stream in [&b"<1>abcdef\n<1>g\n"[..], b"9 <1>abcdef4 <1>g"] {
            let next = ("<1>g".to_owned(), Frame::Whole);
            assert_eq!(frames(stream, Limit::Refuse(5), 3), [("<1>ab".to_owned(), Frame::TooLong(9)), next.clone()]);
            let halves = [("<1>ab".to_owned(), Frame::Cut), ("cdef".to_owned(), Frame::Whole)];
            assert_eq!(frames(stream, Limit::Cut(5), 3), [&halves[..], &[next]].concat());
        }
    }

    #[test]
    fn how_a_stream_arrives_changes_no_message() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let stream = Vec::from_iter((0..random.usize(..40)).filter_map(|_| random.choice(*b"<<a 13 \n\0")));
            let limit = if random.bool() { Limit::Cut } else { Limit::Refuse }(random.usize(1..12));
            assert_eq!(frames(&stream, limit, random.usize(1..5)), frames(&stream, limit, 100));
        }
    }
}

//! Cuts a stream into messages, by either framing of RFC 6587. How the stream arrives in pieces makes no difference.
//!
//! A message that starts with its length, a space and `<` has that length. Any other ends with LF or NUL, whichever
//! ended the one before it. The other of the two ends it only where `<` follows, since a message may hold it.

use memchr::memchr2;

use crate::connector::source::listeners::lines::READ_BYTES;

/// `999999999 <`
const LONGEST_COUNT: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Whole,
    /// It has reached `eventSize`, and its rest is the next message.
    Cut,
    /// It had so many bytes, of which only the first are given.
    TooLong(u64),
}

#[derive(Clone, Copy)]
pub enum Limit {
    /// With a message's LF, as Flume counts.
    Cut(usize),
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
    /// The bytes so far could be a length.
    Start,
    /// So many bytes are left.
    Counted(u64),
    Delimited,
    /// It ends here if `<` follows.
    After(u8),
}

pub struct Frames {
    limit: Limit,
    state: State,
    /// What ended the last message that had no length.
    delimiter: Option<u8>,
    message: Vec<u8>,
    length: u64,
}

impl Frames {
    pub fn new(limit: Limit) -> Self {
        Self { limit, state: State::Start, delimiter: None, message: Vec::new(), length: 0 }
    }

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

    /// The stream is over. Returns what has no end.
    pub fn finish(mut self, each: &mut impl FnMut(&[u8], Frame)) -> Vec<u8> {
        if matches!(self.state, State::After(_)) {
            self.end(&[], each);
        }
        self.message
    }

    /// How many bytes of an unfinished message it holds.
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

/// A datagram without the length that some clients put before it.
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

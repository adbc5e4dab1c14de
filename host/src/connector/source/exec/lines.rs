//! Cuts a command's output into lines, which end at LF, CR or CRLF.

use crate::connector::source::push::Parcel;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Lines {
    limit: usize,
    /// The unfinished line, up to the limit.
    start: Vec<u8>,
    /// The whole length of the unfinished line, with the bytes past the limit.
    length: usize,
    follows_cr: bool,
    is_first: bool,
}

pub enum Line<'a> {
    Whole(&'a [u8]),
    TooLong { start: &'a [u8], length: usize },
}

impl Line<'_> {
    pub fn add_to(self, parcel: &mut Parcel, limit: usize) {
        match self {
            Self::Whole(line) => parcel.push_body(line),
            Self::TooLong { start, length } => {
                parcel.reject(start, crate::connector::source::too_long(length as u64, limit))
            }
        }
    }
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit, start: Vec::new(), length: 0, follows_cr: false, is_first: true }
    }

    pub fn feed(&mut self, mut output: &[u8], mut take: impl FnMut(Line)) {
        while !output.is_empty() {
            if std::mem::take(&mut self.follows_cr) {
                output = output.strip_prefix(b"\n").unwrap_or(output);
            }
            let end = memchr::memchr2(b'\n', b'\r', output);
            let part = &output[..end.unwrap_or(output.len())];
            self.start.extend_from_slice(&part[..part.len().min(self.limit - self.start.len())]);
            self.length += part.len();
            let Some(end) = end else { return };
            self.end_line(&mut take);
            self.follows_cr = output[end] == b'\r';
            output = &output[end + 1..];
        }
    }

    /// Passes on an unfinished last line, once the output has ended.
    pub fn finish(&mut self, take: impl FnMut(Line)) {
        if self.length > 0 {
            self.end_line(take);
        }
    }

    fn end_line(&mut self, mut take: impl FnMut(Line)) {
        let start = self.start.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.is_first).unwrap_or(&self.start);
        take(if self.length > self.limit { Line::TooLong { start, length: self.length } } else { Line::Whole(start) });
        self.start.clear();
        (self.length, self.is_first) = (0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let (mut lines, mut found) = (Lines::new(5), Vec::new());
        let mut take = |line: Line| {
            found.push(match line {
                Line::Whole(line) => line.escape_ascii().to_string(),
                Line::TooLong { start, length } => format!("{} of {length}", start.escape_ascii()),
            });
        };
        parts.into_iter().for_each(|part| lines.feed(part, &mut take));
        lines.finish(take);
        found
    }

    #[test]
    fn lines_end_as_in_java_and_long_ones_are_cut() {
        let output = b"\xef\xbb\xbfa\r\n\nb\rc\r\r\n12345\n1234567\n\xff";
        assert_eq!(lines_of([&output[..]]), ["a", "", "b", "c", "", "12345", "12345 of 7", r"\xff"]);
    }

    #[test]
    fn how_output_arrives_changes_no_line() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let output: Vec<u8> = (0..random.usize(..20)).filter_map(|_| random.choice(*b"aaab\r\n")).collect();
            assert_eq!(lines_of(output.chunks(random.usize(1..5))), lines_of([&output[..]]), "{output:?}");
        }
    }
}

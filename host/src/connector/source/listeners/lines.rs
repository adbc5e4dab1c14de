//! Cuts a stream into lines. How the stream arrives in pieces makes no difference.

use std::io;

use memchr::memchr;

use crate::connector::source::push::Parcel;

/// How much of a connection is read at a time.
pub const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Newline,
    /// The line has reached the limit. The next begins with its next byte.
    Cut,
}

pub struct Lines {
    /// The longest line, with its LF.
    limit: usize,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), unfinished: Vec::new() }
    }

    /// Calls `each` with every line that `input` ends, less its LF.
    pub fn feed(&mut self, mut input: &[u8], mut each: impl FnMut(&[u8], Ending)) {
        loop {
            let room = self.limit - self.unfinished.len();
            let (end, next, ending) = match memchr(b'\n', &input[..input.len().min(room)]) {
                Some(end) => (end, end + 1, Ending::Newline),
                None if input.len() >= room => (room, room, Ending::Cut),
                None => return self.unfinished.extend_from_slice(input),
            };
            if self.unfinished.is_empty() {
                each(&input[..end], ending);
            } else {
                self.unfinished.extend_from_slice(&input[..end]);
                each(&self.unfinished, ending);
                self.unfinished.clear();
                self.unfinished.shrink_to(READ_BYTES);
            }
            input = &input[next..];
        }
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }
}

/// The stream is over. What has no end may be half a line, so it becomes a dead letter.
pub fn reject_unfinished(unfinished: &[u8], end: &io::Result<()>, parcel: &mut Parcel) {
    if !unfinished.trim_ascii().is_empty() {
        let why = end.as_ref().err().map_or_else(|| "the client hung up".to_owned(), io::Error::to_string);
        parcel.reject(unfinished, format!("the connection ended before this line's newline: {why}"));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(weir_core::seeded::config())]

        #[test]
        fn lines_are_those_of_reading_byte_by_byte_however_the_stream_arrives(
            pieces in vec(vec(prop_oneof![Just(b'\n'), Just(b'a'), any::<u8>()], 0..20), 0..12),
            limit in 1usize..12,
        ) {
            let (mut expected, mut line) = (Vec::new(), Vec::new());
            for &byte in pieces.iter().flatten() {
                if byte == b'\n' {
                    expected.push((std::mem::take(&mut line), Ending::Newline));
                    continue;
                }
                line.push(byte);
                if line.len() == limit {
                    expected.push((std::mem::take(&mut line), Ending::Cut));
                }
            }

            let (mut lines, mut found) = (Lines::new(limit), Vec::new());
            for piece in &pieces {
                lines.feed(piece, |line, ending| found.push((line.to_vec(), ending)));
                prop_assert!(lines.unfinished().len() < limit);
            }
            prop_assert_eq!(found, expected);
            prop_assert_eq!(lines.unfinished(), line);
        }
    }
}

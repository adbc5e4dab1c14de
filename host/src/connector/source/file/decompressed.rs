//! Gives access to the text of a compressed file, with bounded memory.
//!
//! Any offset can be read, but going back means decompressing the file again from its start. So a reader calls
//! [`Decompressed::advance`] to say which text it still needs. Each such call does a bounded amount of work.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::{Compression, SPAN, Text, archive_within};

/// The most bytes that one call of `advance` or `check` decompresses.
const STEP: u64 = 4 << 20;
const PIECE: u64 = 256 << 10;
/// How much is kept of the start of a line that is too long to be kept whole.
const PINNED: usize = 2 << 20;

/// How the text of a compressed file ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// The file stops in the middle. It may still be being written.
    Cut,
    Damaged(String),
}

pub struct Decompressed {
    file: Arc<File>,
    compression: Compression,
    state: RefCell<State>,
    /// A second pass over the file, which only looks for damage. Reads do not disturb it.
    check: RefCell<State>,
}

/// A decoder, and the parts of its output that are kept.
#[derive(Default)]
struct State {
    decoder: Option<Box<dyn Read + Send>>,
    ending: Option<Ending>,
    /// The first KiB, which identifies the file.
    head: Segment,
    /// The start of a line that is too long to be kept whole.
    pinned: Segment,
    /// The latest text, which ends where the decoder stands.
    recent: Segment,
}

/// A part of the text, and the offset at which the part starts.
#[derive(Default)]
struct Segment {
    start: u64,
    bytes: Vec<u8>,
}

impl Segment {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn get(&self, start: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(start.checked_sub(self.start)?).ok()?..)?.get(..length as usize)
    }

    fn drop_before(&mut self, offset: u64) {
        let count = offset.clamp(self.start, self.end()) - self.start;
        self.bytes.drain(..count as usize);
        self.start += count;
    }
}

impl Decompressed {
    pub fn new(file: File, compression: Compression) -> Self {
        Self { file: Arc::new(file), compression, state: RefCell::default(), check: RefCell::default() }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Forgets what has been decompressed and checked. Call this when the file has grown.
    pub fn start_again(&self) {
        self.state.take();
        self.check.take();
    }

    /// Decompresses a bounded part of the file to find out how it ends. `None` until a call has reached the end.
    ///
    /// Damage can turn the text into nonsense that only the checksum at the end reveals, so no line should be delivered
    /// before this has given an answer.
    pub fn check(&self) -> io::Result<Option<Ending>> {
        let state = &mut *self.check.borrow_mut();
        self.fill(state, u64::MAX, state.recent.end() + STEP)?;
        state.recent.bytes = Vec::new();
        Ok(state.ending.clone())
    }

    /// Whether closing the file would waste work that [`Self::check`] has done.
    pub fn has_begun_check(&self) -> bool {
        self.check.borrow().recent.end() > 0
    }

    /// How many bytes have been decompressed, and how the text ends if the end has been reached.
    pub fn extent(&self) -> (u64, Option<Ending>) {
        let state = self.state.borrow();
        (state.recent.end(), state.ending.clone())
    }

    /// Decompresses one step towards `goal`, and forgets the text before `floor`. Of a very long stretch after `floor`,
    /// only the start and the last `kept` bytes stay in memory.
    pub fn advance(&self, floor: u64, goal: u64, kept: u64) -> io::Result<()> {
        let state = &mut *self.state.borrow_mut();
        if floor < state.recent.start && state.pinned.get(floor, 1).is_none() {
            *state = State::default();
        }
        self.fill(state, floor, goal.min(state.recent.end() + STEP))?;
        // Trimming waits for twice the kept amount, so that a long line does not move all its bytes at each step.
        if state.recent.bytes.len() as u64 > 2 * kept.max(PINNED as u64) {
            if floor >= state.recent.start {
                state.pinned = Segment { start: state.recent.start, bytes: state.recent.bytes[..PINNED].to_vec() };
            }
            state.recent.drop_before(state.recent.end() - kept);
        }
        Ok(())
    }

    fn fill(&self, state: &mut State, floor: u64, goal: u64) -> io::Result<()> {
        state.recent.drop_before(floor);
        while state.ending.is_none() && state.recent.end() < goal {
            let wanted = PIECE.min(goal - state.recent.end()).max(SPAN);
            let decoder = match state.decoder.take() {
                Some(decoder) => Ok(decoder),
                None => self.compression.decoder(BufReader::new(Input { file: self.file.clone(), offset: 0 })),
            };
            let outcome =
                decoder.and_then(|it| state.decoder.insert(it).take(wanted).read_to_end(&mut state.recent.bytes));
            state.ending = match outcome {
                Ok(count) => (count < wanted as usize).then_some(Ending::Whole),
                Err(error) if error.raw_os_error().is_some() => {
                    *state = State::default();
                    return Err(error);
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Some(Ending::Cut),
                Err(error) => Some(Ending::Damaged(error.to_string())),
            };
            if state.head.bytes.is_empty() {
                state.head.bytes = state.recent.bytes.iter().take(SPAN as usize).copied().collect();
                if let Some(cause) = archive_within(&state.head.bytes) {
                    *state = State { ending: Some(Ending::Damaged(cause.into())), ..State::default() };
                }
            }
            state.recent.drop_before(floor);
        }
        state.decoder.take_if(|_| state.ending.is_some());
        Ok(())
    }
}

impl Text for Decompressed {
    fn bytes_at(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let state = &mut *self.state.borrow_mut();
        if let Some(bytes) = [&state.recent, &state.head, &state.pinned].iter().find_map(|run| run.get(start, length)) {
            return Ok(bytes.to_vec());
        }
        if start < state.recent.start {
            *state = State::default();
        }
        let floor = if start <= state.recent.end() { state.recent.start } else { start.saturating_sub(SPAN) };
        self.fill(state, floor, start + length)?;
        let there = state.recent.end().saturating_sub(start).min(length);
        Ok(state.recent.get(start, there).unwrap_or_default().to_vec())
    }
}

/// Reads a file from its start, without moving the offset that its descriptor has.
struct Input {
    file: Arc<File>,
    offset: u64,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn gzipped(text: &[u8], kept_share: f64) -> Decompressed {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text).unwrap();
        let (bytes, mut file) = (encoder.finish().unwrap(), tempfile::tempfile().unwrap());
        file.write_all(&bytes[..(bytes.len() as f64 * kept_share) as usize]).unwrap();
        Decompressed::new(file, Compression::Gzip)
    }

    fn numbers(count: u32) -> Vec<u8> {
        (0..count).flat_map(u32::to_be_bytes).collect()
    }

    #[test]
    fn reads_in_any_order_give_the_text_and_memory_stays_bounded() {
        let (text, mut random) = (numbers(3 << 20), fastrand::Rng::with_seed(1));
        let (file, size) = (gzipped(&text, 1.0), text.len() as u64);
        for _ in 0..40 {
            let (start, length) = (random.u64(..size + 1000), random.u64(..300_000));
            if random.bool() {
                (0..3).for_each(|_| file.advance(start / 4, size, 1000).unwrap());
                assert!(file.state.borrow().recent.bytes.len() <= 2 * PINNED);
            }
            let expected = &text[start.min(size) as usize..(start + length).min(size) as usize];
            assert!(file.bytes_at(start, length).unwrap() == expected, "{length} bytes from {start}");
        }
    }

    #[test]
    fn a_file_that_is_cut_gives_what_it_has_and_says_so() {
        let text = numbers(10_000);
        for (share, ending) in [(1.0, Ending::Whole), (0.5, Ending::Cut)] {
            let file = gzipped(&text, share);
            let found = file.bytes_at(0, 1 << 20).unwrap();
            assert!(text.starts_with(&found) && found.len() > 10_000);
            assert_eq!(file.extent(), (found.len() as u64, Some(ending)));
        }
    }
}

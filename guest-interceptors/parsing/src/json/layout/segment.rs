//! A segment of a layout: a short stretch of fixed text, and the slot that follows the text.
//!
//! A segment matches only if its text is equal and its slot holds a well-formed value.

use std::num::NonZero;
use std::ops::Range;

use wide::u8x16;

use super::scalar;
use crate::json::syntax;

/// The most fixed text that a segment holds, which is one byte less than one comparison covers.
pub const MAX_LEN: usize = 31;
/// How many bytes the fast path reads at once: enough for a segment's fixed text and a short value.
pub const WINDOW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// A string, a number, `true`, `false` or `null`.
    Scalar,
    /// An object or an array that no path enters, and that nests at most `depth` deep.
    Container { opener: u8, depth: usize },
    /// There is no slot, and the fixed text continues in the next segment.
    None,
    /// There is no slot, and the line ends here.
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    fixed: [u8; MAX_LEN + 1],
    /// A mask with a bit for each byte past the fixed text. The mask is never 0.
    unused: u32,
    /// All ones if the slot is a scalar, and otherwise 0. One comparison with this mask tests both the text and the
    /// kind of slot.
    wanted: u32,
    len: u8,
    slot: Slot,
    /// The node of the path tree whose value the slot holds, if any.
    pub node: Option<NonZero<usize>>,
}

impl Segment {
    pub fn new(text: &[u8], slot: Slot, node: Option<usize>) -> Self {
        let mut fixed = [0; _];
        fixed[..text.len()].copy_from_slice(text);
        let (unused, wanted) = (u32::MAX << text.len(), if slot == Slot::Scalar { u32::MAX } else { 0 });
        Self { fixed, unused, wanted, len: text.len() as u8, slot, node: node.and_then(NonZero::new) }
    }

    /// Matches the segment at `at`, and returns the span of the value in its slot. Returns `None` if the text differs,
    /// the value is malformed, or the segment is the last of its layout.
    #[inline(always)]
    pub fn slot(&self, line: &[u8], at: usize, brackets: &mut Vec<u8>) -> Option<Range<usize>> {
        let start = at + self.len();
        let starts = match line[at..].first_chunk() {
            Some(bytes) => self.marks(bytes) == u32::MAX,
            None => line[at..].starts_with(&self.fixed[..self.len()]),
        };
        let end = match (self.slot, *line.get(start).filter(|_| starts)?) {
            (Slot::Scalar, first) => syntax::scalar(line, start, first).ok()?,
            (Slot::Container { opener, depth }, first) if first == opener => {
                syntax::container(line, start, depth, brackets).ok()?
            }
            (Slot::None, _) => start,
            _ => return None,
        };
        Some(start..end)
    }

    /// The fast path of [`Self::slot`], for a short scalar. The segment is matched at the start of the window.
    #[inline(always)]
    pub fn short_slot(&self, window: &[u8; WINDOW]) -> Option<Range<usize>> {
        if self.marks(window.first_chunk()?) != self.wanted {
            return None;
        }
        Some(self.len()..self.len() + scalar::scalar_len(window[self.len()..].first_chunk()?)?)
    }

    /// Whether the segment is the last of its layout, and its text is exactly the first `len` bytes of the window.
    #[inline(always)]
    pub fn is_all_of(&self, window: &[u8; WINDOW], len: usize) -> bool {
        self.slot == Slot::End && self.len() == len && window.first_chunk().is_some_and(|it| self.marks(it) == u32::MAX)
    }

    /// Returns the length of the fixed text. The `%` changes nothing, but lets the compiler drop bounds checks.
    #[inline(always)]
    fn len(&self) -> usize {
        usize::from(self.len) % (MAX_LEN + 1)
    }

    /// Returns a mask with a bit for each byte that equals the segment's byte, or that lies past the fixed text.
    #[inline(always)]
    fn marks(&self, bytes: &[u8; MAX_LEN + 1]) -> u32 {
        let equal = |half: usize| {
            let lanes = |bytes: &[u8]| u8x16::from_array(bytes.as_chunks().0[half]);
            lanes(bytes).simd_eq(lanes(&self.fixed)).to_bitmask() << (16 * half)
        };
        equal(0) | equal(1) | self.unused
    }
}

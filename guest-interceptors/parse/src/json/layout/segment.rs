//! A short run of fixed text in a layout, and the gap after it.

use std::num::NonZero;
use std::ops::Range;

use wide::u8x16;

use super::scalar;
use crate::json::syntax;

/// The most fixed text in a piece: one byte less than is compared at once.
pub const MAX_LEN: usize = 31;
/// Room for that and a short value.
pub const WINDOW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// A string, a number, `true`, `false` or `null`.
    Scalar,
    /// An object or an array in which no path leads anywhere, and that nests at most `depth` deep.
    Container { opener: u8, depth: usize },
    /// The fixed text goes on in the next piece.
    None,
    /// The text ends here.
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    fixed: [u8; MAX_LEN + 1],
    /// A bit for each byte past the fixed text, so never 0.
    unused: u32,
    /// Every bit if the gap is a scalar, and else none, so that one comparison tests both the text and the gap.
    wanted: u32,
    len: u8,
    slot: Slot,
    /// The node of the paths' tree that the gap holds.
    pub node: Option<NonZero<usize>>,
}

impl Segment {
    pub fn new(text: &[u8], slot: Slot, node: Option<usize>) -> Self {
        let mut fixed = [0; _];
        fixed[..text.len()].copy_from_slice(text);
        let (unused, wanted) = (u32::MAX << text.len(), if slot == Slot::Scalar { u32::MAX } else { 0 });
        Self { fixed, unused, wanted, len: text.len() as u8, slot, node: node.and_then(NonZero::new) }
    }

    /// If the piece fits the line at `at`, is not a last one, and has a sound value in its gap: that value's place.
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

    /// Like [`Self::gap`] at the start of a window, for the usual values alone.
    #[inline(always)]
    pub fn short_slot(&self, window: &[u8; WINDOW]) -> Option<Range<usize>> {
        if self.marks(window.first_chunk()?) != self.wanted {
            return None;
        }
        Some(self.len()..self.len() + scalar::scalar_len(window[self.len()..].first_chunk()?)?)
    }

    /// Whether it is a last piece, and the first `len` bytes of the window are its text.
    #[inline(always)]
    pub fn is_all_of(&self, window: &[u8; WINDOW], len: usize) -> bool {
        self.slot == Slot::End && self.len() == len && window.first_chunk().is_some_and(|it| self.marks(it) == u32::MAX)
    }

    /// The remainder changes nothing, but shows the compiler that no index is out of bounds.
    #[inline(always)]
    fn len(&self) -> usize {
        usize::from(self.len) % (MAX_LEN + 1)
    }

    /// A bit for each byte that is as the piece has it, or lies past its fixed text.
    #[inline(always)]
    fn marks(&self, bytes: &[u8; MAX_LEN + 1]) -> u32 {
        let equal = |half: usize| {
            let lanes = |bytes: &[u8]| u8x16::from_array(bytes.as_chunks().0[half]);
            lanes(bytes).simd_eq(lanes(&self.fixed)).to_bitmask() << (16 * half)
        };
        equal(0) | equal(1) | self.unused
    }
}

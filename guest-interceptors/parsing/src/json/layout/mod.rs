//! Validates JSON quickly by comparing it with the layouts of earlier lines.
//!
//! A layout is well-formed JSON with a slot in place of each value: `{"id":_,"user":{"name":_}}`. Text that equals the
//! layout outside the slots, and that has a well-formed value in each slot, is well formed too, and its paths lead to
//! the slots that were recorded for the layout. Every byte is therefore still checked, and a line's result never
//! depends on earlier lines. A line that matches no layout is parsed by the grammar.
//!
//! Layouts save about a fifth of the reference job's CPU time. Tailing 3,000,000 lines to a local folder took 3.5 s of
//! user and system time with layouts, and 4.3 s without. With values that vary in length, the job took 3.9 s and 5.2 s.
//! Each figure is the median of 15 alternating runs on two busy AMD EPYC cores.

mod scalar;
mod segment;
mod split;
#[cfg(test)]
mod tests;
mod trie;
mod unrolled;

use self::segment::WINDOW;
use self::split::split;
use self::trie::Trie;
use super::tree::{Spans, Tree};

/// The layouts are reviewed each time that this many lines have matched no layout.
const MISSES_PER_REVIEW: u32 = 1024;
/// Learning a layout costs several scans, so only this many misses are learned between two reviews.
const LEARNED_PER_REVIEW: u32 = 64;
/// For how many lines no layout is tried or learned, after a review has found more misses than hits.
const BACKOFF_LINES: u32 = 1 << 16;

/// The cache of layouts. It decides which layouts to learn, and when to forget them.
#[derive(Default)]
pub(super) struct Layouts {
    trie: Trie,
    is_full: bool,
    /// How many lines have matched a layout since the last review. `misses` counts the other lines.
    hits: u64,
    misses: u32,
    /// How many more lines are to be parsed before layouts are learned again.
    backoff: u32,
}

impl Layouts {
    /// Whether the text from `at` to its end matches a layout. If so, `spans` has the span of each path's value.
    #[inline(always)]
    pub fn matches(&mut self, text: &[u8], at: usize, spans: &mut Spans) -> bool {
        let is_hit = text.len() >= WINDOW && self.trie.matches(text, at, spans);
        self.hits += u64::from(is_hit);
        is_hit
    }

    /// Counts a line that matched no layout, and may learn its layout. A scan from `at` must have found the text well
    /// formed to its end.
    pub fn note_miss(&mut self, tree: &Tree, text: &[u8], at: usize, max_depth: usize) {
        if self.backoff > 0 {
            self.backoff -= 1;
        } else if text.len() >= WINDOW {
            self.misses += 1;
            if self.misses == MISSES_PER_REVIEW {
                self.review();
            } else if self.misses <= LEARNED_PER_REVIEW
                && let Some(segments) = split(tree, text, at, max_depth)
            {
                self.is_full |= !self.trie.add(&segments);
            }
        }
    }

    fn review(&mut self) {
        if self.hits < u64::from(self.misses) {
            self.backoff = BACKOFF_LINES;
        }
        // A full cache is emptied, since its layouts may come from an older version of the program that writes the log.
        if self.is_full || self.backoff > 0 {
            self.trie = Trie::default();
        }
        (self.is_full, self.hits, self.misses) = (false, 0, 0);
    }
}

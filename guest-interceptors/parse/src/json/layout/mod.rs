//! Checks JSON by the layouts of earlier lines, which is about twice as fast as by the grammar.
//!
//! A layout is well-formed JSON with gaps where its values were. Text that equals it outside the gaps, and has a
//! well-formed value in each, is well formed too, and its paths lead to the same gaps. So every byte is still checked,
//! and a line's result never depends on the lines before it. A line that fits no layout is left to the grammar.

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

/// After this many lines have fitted no layout, the layouts are reviewed.
const MISSES_PER_REVIEW: u32 = 1024;
/// Learning costs several scans, so only the first of those misfits are learned.
const LEARNED_PER_REVIEW: u32 = 64;
/// How many lines go straight to the grammar when a review finds that layouts do not pay.
const BACKOFF_LINES: u32 = 1 << 16;

/// Decides which layouts to learn, and when to forget them.
#[derive(Default)]
pub(super) struct Layouts {
    trie: Trie,
    is_full: bool,
    /// Since the last review.
    hits: u64,
    misses: u32,
    backoff: u32,
}

impl Layouts {
    /// Whether the text from `at` to its end fits a layout. If so, `spans` is as a scan would leave it.
    #[inline(always)]
    pub fn matches(&mut self, text: &[u8], at: usize, spans: &mut Spans) -> bool {
        let is_hit = text.len() >= WINDOW && self.trie.matches(text, at, spans);
        self.hits += u64::from(is_hit);
        is_hit
    }

    /// Takes note of text that did not fit, and that a scan from `at` has found well formed to its end.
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
        // The layouts that took the room may be those of a program that has since been changed.
        if self.is_full || self.backoff > 0 {
            self.trie = Trie::default();
        }
        (self.is_full, self.hits, self.misses) = (false, 0, 0);
    }
}

//! Checks JSON by the layouts of earlier lines, which is about twice as fast as by the grammar.
//!
//! A layout is well-formed JSON with gaps where its values were. Text that equals it outside the gaps, and has a
//! well-formed value in each, is well formed too, and its paths lead to the same gaps. So every byte is still checked,
//! and a line's result never depends on the lines before it. A line that fits no layout is left to the grammar.

mod outline;
mod piece;
mod run;
mod short;
mod stencil;
#[cfg(test)]
mod tests;

use self::outline::outline;
use self::piece::WINDOW;
use self::stencil::Stencil;
use super::tree::{Spans, Tree};

/// After this many lines have fitted no layout, the layouts are reviewed.
const MISFITS_PER_REVIEW: u32 = 1024;
/// Learning costs several scans, so only the first of those misfits are learned.
const LESSONS_PER_REVIEW: u32 = 64;
/// How many lines go straight to the grammar when a review finds that layouts do not pay.
const REST: u32 = 1 << 16;

/// Decides which layouts to learn, and when to forget them.
#[derive(Default)]
pub(super) struct Layouts {
    stencil: Stencil,
    is_full: bool,
    /// Since the last review.
    fits: u64,
    misfits: u32,
    resting: u32,
}

impl Layouts {
    /// Whether the text from `at` to its end fits a layout. If so, `spans` is as a scan would leave it.
    #[inline(always)]
    pub fn fit(&mut self, text: &[u8], at: usize, spans: &mut Spans) -> bool {
        let fits = text.len() >= WINDOW && self.stencil.fit(text, at, spans);
        self.fits += u64::from(fits);
        fits
    }

    /// Takes note of text that did not fit, and that a scan from `at` has found well formed to its end.
    pub fn note_misfit(&mut self, tree: &Tree, text: &[u8], at: usize, max_depth: usize) {
        if self.resting > 0 {
            self.resting -= 1;
        } else if text.len() >= WINDOW {
            self.misfits += 1;
            if self.misfits == MISFITS_PER_REVIEW {
                self.review();
            } else if self.misfits <= LESSONS_PER_REVIEW
                && let Some(pieces) = outline(tree, text, at, max_depth)
            {
                self.is_full |= !self.stencil.add(&pieces);
            }
        }
    }

    fn review(&mut self) {
        if self.fits < u64::from(self.misfits) {
            self.resting = REST;
        }
        // The layouts that took the room may be those of a program that has since been changed.
        if self.is_full || self.resting > 0 {
            self.stencil = Stencil::default();
        }
        (self.is_full, self.fits, self.misfits) = (false, 0, 0);
    }
}

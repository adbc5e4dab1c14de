//! Lays pieces over a line for as long as their gaps hold short values. Most of a scan's time goes here.
//!
//! In the sandbox every turn of a loop checks the deadline, and values do not stay in registers across that check or
//! across a call. So a run has neither, and takes half the instructions that a loop would.

use std::hint::cold_path;

use super::segment::{Segment, WINDOW};
use crate::json::tree::Spans;

/// How many pieces a run passes at most.
pub const UNROLLED: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The number of the piece to try next.
    pub segment: usize,
    /// Where in the line to try it.
    pub at: usize,
}

/// Moves `place` on, where `pieces` start. True if a layout has ended where the line does.
#[inline(never)]
pub fn match_segments(
    segments: &[Segment; UNROLLED + 1],
    line: &[u8],
    position: &mut Position,
    spans: &mut Spans,
) -> bool {
    let (Some(last), Some(rest)) = (line.last_chunk::<WINDOW>(), line.get(position.at..)) else { return false };
    let mut padded = [0; 2 * WINDOW];
    padded[..WINDOW].copy_from_slice(last);
    let mut reader = Reader { rest, end: line.len(), padded: &padded };
    macro_rules! pass {
        ($($index:literal)*) => {
            $(if reader.pass(&segments[$index], spans).is_none() { $index } else)* { UNROLLED }
        };
    }
    let passed = pass!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    *position = Position { segment: position.segment + passed, at: reader.at() };
    reader.window().is_some_and(|window| segments[passed].is_all_of(window, line.len() - position.at))
}

struct Reader<'a> {
    rest: &'a [u8],
    /// The position in the line at which `rest` ends.
    end: usize,
    /// The line's last window and then zeros, which no piece takes. Windows that reach past the line come from here.
    padded: &'a [u8; 2 * WINDOW],
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn at(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline(always)]
    fn window(&mut self) -> Option<&'a [u8; WINDOW]> {
        if self.rest.len() < WINDOW {
            cold_path();
            (self.rest, self.end) = (&self.padded[WINDOW - self.rest.len()..], self.end + WINDOW);
        }
        self.rest.first_chunk()
    }

    #[inline(always)]
    fn pass(&mut self, segment: &Segment, spans: &mut Spans) -> Option<()> {
        let slot = segment.short_slot(self.window()?)?;
        if let Some(node) = segment.node {
            spans.set(node.get(), self.at() + slot.start..self.at() + slot.end);
        }
        self.rest = self.rest.get(slot.end..)?;
        Some(())
    }
}

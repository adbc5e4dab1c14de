//! Matches consecutive segments against a line, for as long as their slots hold short scalars. Most of a scan's time is
//! spent here.
//!
//! In the sandbox every iteration of a loop checks the guest's deadline, and values do not stay in registers across
//! that check or across a call. The matching is therefore unrolled and inlined, which halves the number of
//! instructions.

use std::hint::cold_path;

use super::segment::{Segment, WINDOW};
use crate::json::tree::Spans;

/// The most segments that one call matches.
pub const UNROLLED: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The index of the segment to try next.
    pub segment: usize,
    /// The position in the line at which to try the segment.
    pub at: usize,
}

/// Advances `position` over the segments that match. `segments` starts at the segment that `position` names. Returns
/// true if a layout has ended exactly where the line ends.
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
    /// The line's last window, followed by zeros, which no segment matches. A window that reaches past the end of the
    /// line is read from here.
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

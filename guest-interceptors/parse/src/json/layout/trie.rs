//! Layouts, merged where they start alike.

use super::segment::{Segment, Slot};
use super::unrolled::{Position, UNROLLED, match_segments};
use crate::json::tree::Spans;

const MAX_SEGMENTS: usize = 2048;
/// How many pieces may be tried at one place.
pub const MAX_CHOICES: usize = 8;

#[derive(Default)]
pub struct Trie {
    /// Each leads to the next, up to a last one. Spares follow those in use, so that a run can start at any.
    segments: Vec<Segment>,
    /// For each piece in use, the one to try in its place, or 0.
    alternatives: Vec<usize>,
}

impl Trie {
    /// False if there is no room for the layout.
    pub fn add(&mut self, mut layout: &[Segment]) -> bool {
        let (used, mut number, mut choices) = (self.alternatives.len(), 0, 1);
        while let (Some(&alternative), [segment, rest @ ..]) = (self.alternatives.get(number), layout) {
            match alternative {
                _ if *segment == self.segments[number] => (layout, number, choices) = (rest, number + 1, 1),
                0 => break,
                _ => (number, choices) = (alternative, choices + 1),
            }
        }
        if layout.is_empty() {
            return true;
        }
        if choices == MAX_CHOICES || used + layout.len() > MAX_SEGMENTS {
            return false;
        }
        self.segments.truncate(used);
        self.segments.extend(layout.iter().chain(&[Segment::new(b"", Slot::End, None); UNROLLED]));
        self.alternatives.resize(used + layout.len(), 0);
        self.alternatives[number] = used;
        true
    }

    /// Whether the line from `at` to its end fits a layout. If so, `spans` has the gaps that paths lead to.
    #[inline(always)]
    pub fn matches(&self, line: &[u8], at: usize, spans: &mut Spans) -> bool {
        let Some(segments) = self.segments.first_chunk() else { return false };
        let mut position = Position { segment: 0, at };
        spans.clear();
        match_segments(segments, line, &mut position, spans) || self.match_rest(line, position, spans)
    }

    /// Passes or replaces the piece at which a run has stopped, and starts the next run.
    #[inline(never)]
    fn match_rest(&self, line: &[u8], mut position: Position, spans: &mut Spans) -> bool {
        loop {
            let segment = &self.segments[position.segment];
            match (segment.slot(line, position.at, &mut spans.brackets), self.alternatives[position.segment]) {
                (Some(slot), _) => {
                    position = Position { segment: position.segment + 1, at: slot.end };
                    segment.node.inspect(|node| spans.set(node.get(), slot));
                }
                (None, 0) => return false,
                (None, alternative) => position.segment = alternative,
            }
            if self.segments[position.segment..]
                .first_chunk()
                .is_some_and(|segments| match_segments(segments, line, &mut position, spans))
            {
                return true;
            }
        }
    }
}

//! Stores layouts as a trie of segments, so that layouts with a common start share the work of matching that start.
//!
//! The trie's size is bounded, and so is the number of segments that are tried at one position.

use super::segment::{Segment, Slot};
use super::unrolled::{Position, UNROLLED, match_segments};
use crate::json::tree::Spans;

const MAX_SEGMENTS: usize = 2048;
/// The most segments that may be tried at one position.
pub const MAX_CHOICES: usize = 8;

#[derive(Default)]
pub struct Trie {
    /// Each segment is followed by the next segment of its layout, up to the layout's last segment. Padding follows the
    /// segments in use, so that the unrolled matcher can start at any segment.
    segments: Vec<Segment>,
    /// For each segment in use, the index of the segment to try if the first segment does not match, or 0.
    alternatives: Vec<usize>,
}

impl Trie {
    /// Adds a layout. Returns false if there is no room for the layout.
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

    /// Whether the line from `at` to its end matches a layout. If so, `spans` has the slots that the paths lead to.
    #[inline(always)]
    pub fn matches(&self, line: &[u8], at: usize, spans: &mut Spans) -> bool {
        let Some(segments) = self.segments.first_chunk() else { return false };
        let mut position = Position { segment: 0, at };
        spans.clear();
        match_segments(segments, line, &mut position, spans) || self.match_rest(line, position, spans)
    }

    /// Continues after the unrolled matcher has stopped at a segment. Matches the segment by the slow path or tries its
    /// alternative, and then resumes the unrolled matcher.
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

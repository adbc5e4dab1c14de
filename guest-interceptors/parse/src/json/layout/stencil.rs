//! Layouts, merged where they start alike.

use super::piece::{Gap, Piece};
use super::run::{Place, RUN, run};
use crate::json::tree::Spans;

const MAX_PIECES: usize = 2048;
/// How many pieces may be tried at one place.
pub const MAX_CHOICES: usize = 8;

#[derive(Default)]
pub struct Stencil {
    /// Each leads to the next, up to a last one. Spares follow those in use, so that a run can start at any.
    pieces: Vec<Piece>,
    /// For each piece in use, the one to try in its place, or 0.
    others: Vec<usize>,
}

impl Stencil {
    /// False if there is no room for the layout.
    pub fn add(&mut self, mut layout: &[Piece]) -> bool {
        let (used, mut number, mut choices) = (self.others.len(), 0, 1);
        while let (Some(&other), [piece, rest @ ..]) = (self.others.get(number), layout) {
            match other {
                _ if *piece == self.pieces[number] => (layout, number, choices) = (rest, number + 1, 1),
                0 => break,
                _ => (number, choices) = (other, choices + 1),
            }
        }
        if layout.is_empty() {
            return true;
        }
        if choices == MAX_CHOICES || used + layout.len() > MAX_PIECES {
            return false;
        }
        self.pieces.truncate(used);
        self.pieces.extend(layout.iter().chain(&[Piece::new(b"", Gap::End, None); RUN]));
        self.others.resize(used + layout.len(), 0);
        self.others[number] = used;
        true
    }

    /// Whether the line from `at` to its end fits a layout. If so, `spans` has the gaps that paths lead to.
    #[inline(always)]
    pub fn fit(&self, line: &[u8], at: usize, spans: &mut Spans) -> bool {
        let Some(pieces) = self.pieces.first_chunk() else { return false };
        let mut place = Place { piece: 0, at };
        spans.clear();
        run(pieces, line, &mut place, spans) || self.fit_rest(line, place, spans)
    }

    /// Passes or replaces the piece at which a run has stopped, and starts the next run.
    #[inline(never)]
    fn fit_rest(&self, line: &[u8], mut place: Place, spans: &mut Spans) -> bool {
        loop {
            let piece = &self.pieces[place.piece];
            match (piece.gap(line, place.at, &mut spans.brackets), self.others[place.piece]) {
                (Some(gap), _) => {
                    place = Place { piece: place.piece + 1, at: gap.end };
                    piece.node.inspect(|node| spans.set(node.get(), gap));
                }
                (None, 0) => return false,
                (None, other) => place.piece = other,
            }
            if self.pieces[place.piece..].first_chunk().is_some_and(|pieces| run(pieces, line, &mut place, spans)) {
                return true;
            }
        }
    }
}

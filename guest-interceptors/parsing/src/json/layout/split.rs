//! Learns a layout, by splitting well-formed JSON into segments. A layout has at most [`MAX_SEGMENTS`] segments.

use super::segment::{MAX_LEN, Segment, Slot};
use crate::json::members::{Head, head, value_end};
use crate::json::text::unescape;
use crate::json::tree::{ROOT, Tree};

/// A container that nests deeper than this becomes one slot, which bounds the recursion.
const MAX_LEVELS: usize = 16;
const MAX_SEGMENTS: usize = 512;

struct Splitter<'a> {
    tree: &'a Tree,
    text: &'a [u8],
    max_depth: usize,
    segments: Vec<Segment>,
    /// The position at which the next segment starts.
    from: usize,
    seen_nodes: Vec<usize>,
}

/// Returns the layout of the JSON from `at` to the end of the text. Returns `None` if the layout would be too long, or
/// could not record where the paths lead. The latter happens if a key on a path is given twice, or if one path ends at
/// a container that another path enters.
#[cold]
pub fn split(tree: &Tree, text: &[u8], at: usize, max_depth: usize) -> Option<Vec<Segment>> {
    let mut splitter = Splitter { tree, text, max_depth, segments: Vec::new(), from: at, seen_nodes: Vec::new() };
    splitter.value(at, Some(ROOT), 0)?;
    splitter.cut(text.len(), Slot::End, None)?;
    Some(splitter.segments)
}

impl Splitter<'_> {
    /// Adds the segments of a value, and returns the position after the value. `level` is the number of enclosing
    /// containers.
    fn value(&mut self, at: usize, node: Option<usize>, level: usize) -> Option<usize> {
        if node.is_some_and(|node| self.seen_nodes.contains(&node)) {
            return None;
        }
        self.seen_nodes.extend(node);
        let target = node.filter(|&node| self.tree.is_target(node));
        let slot = match self.text[at] {
            opener @ (b'{' | b'[') => {
                let is_entered = node.is_some_and(|node| self.tree.leads_into(node, opener));
                let can_enter = target.is_none() && level < MAX_LEVELS;
                // An array becomes one slot unless a path enters it, since an array's length seldom stays the same from
                // line to line.
                if can_enter && (is_entered || opener == b'{') {
                    return self.members(at, node, level + 1);
                }
                if is_entered {
                    return None;
                }
                Slot::Container { opener, depth: self.max_depth - level }
            }
            _ => Slot::Scalar,
        };
        // A scalar in the middle of a path is recorded too, since it may be a string that holds the rest of the path.
        self.cut(at, slot, if slot == Slot::Scalar { node } else { target })?;
        self.from = value_end(self.text, at);
        Some(self.from)
    }

    fn members(&mut self, opener: usize, node: Option<usize>, level: usize) -> Option<usize> {
        let (is_object, mut at, mut index, mut buffer) = (self.text[opener] == b'{', opener + 1, 0, Vec::new());
        loop {
            let Head { key, value } = match head(self.text, at, is_object) {
                Ok(head) => head,
                Err(end) => return Some(end),
            };
            let child = node.and_then(|node| match is_object {
                true => self.tree.by_key(node, unescape(&self.text[key.start + 1..key.end - 1], &mut buffer)),
                false => self.tree.by_index(node, index),
            });
            at = self.value(value, child, level)?;
            index += 1;
        }
    }

    /// Adds segments for the fixed text up to `end`. The last of these segments ends with `slot`.
    fn cut(&mut self, end: usize, slot: Slot, node: Option<usize>) -> Option<()> {
        while self.segments.len() < MAX_SEGMENTS {
            let fixed = &self.text[self.from..end];
            if fixed.len() <= MAX_LEN {
                self.segments.push(Segment::new(fixed, slot, node));
                return Some(());
            }
            self.segments.push(Segment::new(&fixed[..MAX_LEN], Slot::None, None));
            self.from += MAX_LEN;
        }
        None
    }
}

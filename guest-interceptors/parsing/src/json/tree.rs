//! Follows several paths through a JSON value, in the same pass that validates the value.
//!
//! If an object has a key twice, the last value counts.

use std::ops::Range;

use super::path::{Path, Step};
use super::syntax::{self, Scan, Stop};
use super::text::unescape;

pub(super) const ROOT: usize = 0;

/// The paths as a prefix tree, in which paths that start with the same steps share nodes.
pub(super) struct Tree {
    /// For each node, the steps that lead on from the node, each with the node that the step reaches.
    children: Vec<Vec<(Step, usize)>>,
    /// For each path, the node at its end.
    targets: Vec<usize>,
    /// For each path, the nodes between the root and the path's end.
    ancestors: Vec<Vec<usize>>,
}

/// The spans that a scan has found, and the buffers that scans reuse.
pub(super) struct Spans {
    /// For each node, the number of the last scan that found its value, and the value's span.
    of_node: Vec<(u64, Range<usize>)>,
    scan: u64,
    pub brackets: Vec<u8>,
    key: Vec<u8>,
}

impl Spans {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.scan += 1;
    }

    #[inline(always)]
    pub fn set(&mut self, node: usize, span: Range<usize>) {
        // Indexing could panic, and the call to the panic handler would make callers spill their registers.
        if let Some(seen) = self.of_node.get_mut(node) {
            *seen = (self.scan, span);
        }
    }

    #[inline(always)]
    fn get(&self, node: usize) -> Option<Range<usize>> {
        let (scan, span) = &self.of_node[node];
        (*scan == self.scan).then(|| span.clone())
    }
}

impl Tree {
    pub fn new(paths: &[Path]) -> (Self, Spans) {
        let mut tree = Self { children: vec![Vec::new()], targets: Vec::new(), ancestors: Vec::new() };
        for path in paths {
            let mut nodes = Vec::new();
            for step in &path.0 {
                nodes.push(tree.child(nodes.last().copied().unwrap_or(ROOT), step));
            }
            tree.targets.push(nodes.pop().unwrap_or(ROOT));
            tree.ancestors.push(nodes);
        }
        let spans =
            Spans { of_node: vec![(0, 0..0); tree.children.len()], scan: 1, brackets: Vec::new(), key: Vec::new() };
        (tree, spans)
    }

    fn child(&mut self, parent: usize, step: &Step) -> usize {
        if let Some((_, known)) = self.children[parent].iter().find(|(known, _)| known == step) {
            return *known;
        }
        let node = self.children.len();
        self.children.push(Vec::new());
        self.children[parent].push((step.clone(), node));
        node
    }

    pub fn paths(&self) -> usize {
        self.targets.len()
    }

    pub fn is_target(&self, node: usize) -> bool {
        self.targets.contains(&node)
    }

    /// Whether any path continues into the node's value, given the bracket that opens the value.
    pub fn leads_into(&self, node: usize, opener: u8) -> bool {
        self.children[node].iter().any(|(step, _)| matches!(step, Step::Key(_)) == (opener == b'{'))
    }

    pub fn by_key(&self, node: usize, key: &[u8]) -> Option<usize> {
        by_key(&self.children[node], key)
    }

    pub fn by_index(&self, node: usize, index: usize) -> Option<usize> {
        by_index(&self.children[node], index)
    }

    #[inline]
    pub fn span(&self, path: usize, spans: &Spans) -> Option<Range<usize>> {
        spans.get(self.targets[path])
    }

    /// The span of the value that each step of the path leads to, except the last step.
    /// A scan by layout records no span for an object or an array on the way.
    pub fn spans_on_path(&self, path: usize, spans: &Spans) -> impl Iterator<Item = Option<Range<usize>>> {
        self.ancestors[path].iter().map(|&node| spans.get(node))
    }

    #[inline]
    pub fn scan(&self, text: &[u8], at: usize, depth: usize, spans: &mut Spans) -> Scan {
        spans.clear();
        self.value(ROOT, text, at, depth, spans)
    }

    #[cold]
    fn forget_below(&self, node: usize, spans: &mut Spans) {
        for &(_, child) in &self.children[node] {
            spans.of_node[child].0 = 0;
            self.forget_below(child, spans);
        }
    }

    /// Validates the value of a node. The recursion follows only the paths, so no line can make it go deep.
    fn value(&self, node: usize, text: &[u8], at: usize, depth: usize, spans: &mut Spans) -> Scan {
        let children = &self.children[node];
        // If a key is given twice, the last value counts, so the spans inside the first value are forgotten.
        if spans.get(node).is_some() {
            self.forget_below(node, spans);
        }
        match syntax::token(text, at) {
            (opener @ (b'{' | b'['), at) => {
                let depth = depth.checked_sub(1).ok_or(Stop::TooDeep)?;
                self.members(children, opener, text, at + 1, depth, spans)
            }
            (first, at) => syntax::scalar(text, at, first),
        }
    }

    #[inline(always)]
    fn members(
        &self,
        children: &[(Step, usize)],
        opener: u8,
        text: &[u8],
        mut at: usize,
        depth: usize,
        spans: &mut Spans,
    ) -> Scan {
        let closer = syntax::closer_of(opener);
        let first;
        (first, at) = syntax::token(text, at);
        if first == closer {
            return Ok(at + 1);
        }
        let mut index = 0;
        loop {
            let child = if opener == b'{' {
                let key;
                (key, at) = match syntax::short_key(text, at) {
                    Some(len) => (&text[at + 1..][..len], at + len + 3),
                    None => any_key(text, at, &mut spans.key)?,
                };
                by_key(children, key)
            } else {
                by_index(children, index)
            };
            let start = at;
            at = match child {
                Some(child) if !self.children[child].is_empty() => self.value(child, text, at, depth, spans)?,
                _ => syntax::value(text, at, depth, &mut spans.brackets)?,
            };
            if let Some(child) = child {
                spans.set(child, syntax::token(text, start).1..at);
            }
            match syntax::token(text, at) {
                (b',', comma) => at = syntax::token(text, comma + 1).1,
                (byte, last) if byte == closer => return Ok(last + 1),
                (_, wrong) => return Err(Stop::At(wrong)),
            }
            index += 1;
        }
    }
}

#[inline(always)]
fn by_key(children: &[(Step, usize)], key: &[u8]) -> Option<usize> {
    children
        .iter()
        .find(|(step, _)| matches!(step, Step::Key(name) if bytes_equal(name.as_bytes(), key)))
        .map(|it| it.1)
}

#[inline(always)]
fn by_index(children: &[(Step, usize)], index: usize) -> Option<usize> {
    children.iter().find(|(step, _)| matches!(step, Step::Index(wanted) if *wanted == index)).map(|it| it.1)
}

/// Returns a key's text, and the position after its colon.
#[inline(never)]
fn any_key<'a>(text: &'a [u8], at: usize, buffer: &'a mut Vec<u8>) -> Result<(&'a [u8], usize), Stop> {
    let start = syntax::expect(text, at, b'"')?;
    let end = syntax::string_rest(text, start)?;
    Ok((unescape(&text[start..end - 1], buffer), syntax::expect(text, end, b':')?))
}

/// Returns `a == b`. In WebAssembly, `==` on slices calls a function that compares one byte at a time.
#[inline(always)]
pub(super) fn bytes_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            4..=8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            9..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a.iter().zip(b).all(|(a, b)| a == b),
        }
}

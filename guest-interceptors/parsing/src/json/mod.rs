//! Finds values in the JSON at the end of a line, whatever text comes before the JSON.
//!
//! The JSON must be an object or an array, and all of it must be well formed. A line that is cut short is refused, even
//! if the cut happens to follow a complete inner object.
//!
//! ```
//! use weir_parse::json::{Finder, Path};
//!
//! let line = br#"12:00 {main} INFO {"user": {"ids": [7, 8]}}"#;
//! let mut finder = Finder::new(&Path::parse_list("user.ids[1], user.name").unwrap(), 512);
//! assert_eq!(finder.scan(line), Ok(18..line.len()));
//! assert_eq!(finder.get(0).map(|span| &line[span]), Some(&b"8"[..]));
//! assert_eq!(finder.get(1), None);
//! ```

mod document;
mod edit;
mod embedded;
mod layout;
mod loose;
mod members;
mod path;
mod syntax;
mod text;
mod tree;

use std::ops::Range;

pub use self::document::{Document, Node, Parser};
pub use self::edit::{Edit, Editor};
pub(crate) use self::embedded::Embedded;
use self::layout::Layouts;
use self::loose::NonFinite;
pub use self::members::{Member, members};
pub use self::path::{Path, Step};
use self::syntax::Stop;
pub use self::text::{text, write_string};
use self::tree::{ROOT, Spans, Tree};
use crate::EventError;

/// Why a line has no JSON to look in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonError {
    /// Nothing in the line starts JSON.
    Absent,
    /// The JSON is cut short, is broken, or is followed by other text.
    Malformed,
    /// The JSON nests deeper than the limit.
    TooDeep,
}

/// Looks for a fixed list of paths in one line after another.
pub struct Finder {
    tree: Tree,
    spans: Spans,
    layouts: Layouts,
    max_depth: usize,
    /// Whether `[` may start the JSON. Log prefixes are full of `[`, so this is true only if a path starts with an
    /// index.
    expects_array: bool,
}

impl Finder {
    /// Creates a finder for these paths. `max_depth` is how many objects and arrays may be open at once.
    pub fn new(paths: &[Path], max_depth: usize) -> Self {
        let (tree, spans) = Tree::new(paths);
        Self { expects_array: tree.leads_into(ROOT, b'['), tree, spans, layouts: Layouts::default(), max_depth }
    }

    /// Returns how many paths the finder looks for.
    pub fn paths(&self) -> usize {
        self.tree.paths()
    }

    /// Validates the line's JSON, records where each path leads, and returns the span of the JSON.
    #[inline(always)]
    pub fn scan(&mut self, line: &[u8]) -> Result<Range<usize>, JsonError> {
        let line = if line.ends_with(b"}") { line } else { line.trim_ascii_end() };
        let early = if self.expects_array { None } else { syntax::early_brace(line) };
        match early.or_else(|| syntax::opener(line, 0, self.expects_array)) {
            Some(start) if self.layouts.matches(line, start, &mut self.spans) => Ok(start..line.len()),
            first => self.search(line, first),
        }
    }

    /// Parses from one opening bracket after another, until a value ends where the line ends.
    #[inline(never)]
    fn search(&mut self, line: &[u8], first: Option<usize>) -> Result<Range<usize>, JsonError> {
        let (mut error, mut next) = (JsonError::Absent, first);
        // Each attempt starts where the previous attempt stopped, which keeps the search linear.
        while let Some(start) = next {
            error = JsonError::Malformed;
            let stop = match self.tree.scan(line, start, self.max_depth, &mut self.spans) {
                Ok(end) if end == line.len() => {
                    if next == first {
                        self.layouts.note_miss(&self.tree, line, start, self.max_depth);
                    } else if ends_with_key(&line[..start]) {
                        return Err(error);
                    }
                    return Ok(start..end);
                }
                Err(Stop::At(stop)) if stop == line.len() => return Err(error),
                Err(Stop::TooDeep) => return Err(JsonError::TooDeep),
                Ok(stop) | Err(Stop::At(stop)) => stop,
            };
            next = syntax::opener(line, stop, self.expects_array);
        }
        // An attempt may have run past the true start of the JSON, by taking a stray quote for the start of a string.
        let start = start_of_last_value(line).filter(|&start| !ends_with_key(&line[..start])).ok_or(error)?;
        match self.tree.scan(line, start, self.max_depth, &mut self.spans) {
            Ok(end) if end == line.len() => Ok(start..end),
            Err(Stop::TooDeep) => Err(JsonError::TooDeep),
            _ => Err(error),
        }
    }

    /// Like [`Self::scan`], but fails if another record comes earlier on the line. A guest that rewrites or filters the
    /// line would lose the earlier record, or pass it on unread.
    #[inline]
    pub fn scan_record(&mut self, line: &[u8]) -> Result<Range<usize>, EventError> {
        let json = self.scan(line)?;
        if holds_more(&line[..json.start]) { Err(EventError::SeveralRecords) } else { Ok(json) }
    }

    /// Rewrites a line that [`Self::scan`] found malformed as fastjson would read it, and scans the result. The result
    /// is left in `strict`, and spans refer to `strict`.
    #[cold]
    pub fn scan_loose(&mut self, line: &[u8], strict: &mut Vec<u8>) -> Result<Range<usize>, JsonError> {
        if loose::to_strict(line, self.expects_array, NonFinite::Null, strict).is_some() {
            self.scan_whole(strict)
        } else {
            Err(JsonError::Malformed)
        }
    }

    /// Like [`Self::scan`], for text in which only white space may come before the JSON.
    pub fn scan_whole(&mut self, text: &[u8]) -> Result<Range<usize>, JsonError> {
        let text = text.trim_ascii_end();
        let (b'{' | b'[', start) = syntax::token(text, 0) else { return Err(JsonError::Absent) };
        match self.tree.scan(text, start, self.max_depth, &mut self.spans) {
            Ok(end) if end == text.len() => Ok(start..end),
            Err(Stop::TooDeep) => Err(JsonError::TooDeep),
            _ => Err(JsonError::Malformed),
        }
    }

    /// Returns the span of the value that a path leads to, in the line of the last successful scan.
    #[inline]
    pub fn get(&self, path: usize) -> Option<Range<usize>> {
        self.tree.span(path, &self.spans)
    }

    /// After a successful scan of `line`, finds a string that the path meets before its last step.
    /// Returns the number of steps that lead to the string, and the text between its quotes.
    fn string_on_path<'a>(&self, path: usize, line: &'a [u8]) -> Option<(usize, &'a [u8])> {
        (1..).zip(self.tree.spans_on_path(path, &self.spans)).find_map(|(steps, span)| match &line[span?] {
            [b'"', contents @ .., b'"'] => Some((steps, contents)),
            _ => None,
        })
    }
}

/// Whether the text before a line's JSON has a key or a list of strings, as when two records have run together.
fn holds_more(prefix: &[u8]) -> bool {
    memchr::memchr2_iter(b'"', b'\'', prefix).any(|at| match prefix[at] {
        b'"' => prefix[..at].ends_with(b"[") || prefix[at + 1..].trim_ascii_start().starts_with(b":"),
        _ => prefix[..at].ends_with(b"{"),
    })
}

/// Whether the prefix ends with an object's key and colon. JSON that follows such a prefix and ends the line is only a
/// member of an object that has been cut short.
fn ends_with_key(prefix: &[u8]) -> bool {
    let key = prefix.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
    let Some([rest @ .., quote @ (b'"' | b'\'')]) = key else { return false };
    memchr::memrchr(*quote, rest).is_some_and(|at| matches!(rest[..at].trim_ascii_end(), [.., b'{' | b',']))
}

/// Matches brackets backwards from the end of the line. If the line ends with well-formed JSON, returns where the JSON
/// starts.
fn start_of_last_value(line: &[u8]) -> Option<usize> {
    if !matches!(line.last(), Some(b'}' | b']')) {
        return None;
    }
    let (mut open, mut in_string) = (0_usize, false);
    for (at, byte) in line.iter().enumerate().rev() {
        match byte {
            b'"' => in_string ^= line[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0,
            _ if in_string => {}
            b'}' | b']' => open += 1,
            b'{' | b'[' if open == 1 => return Some(at),
            b'{' | b'[' => open -= 1,
            _ => {}
        }
    }
    None
}

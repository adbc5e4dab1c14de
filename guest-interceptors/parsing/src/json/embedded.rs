//! Follows a path into JSON that is held in a string, as fastjson does: `a.b` finds the 7 in `{"a":"{\"b\":7}"}`.
//!
//! Each string that is entered uses up a step of the path, so no line can make the search go deeper than the path.

use super::text::copy_unescaped;
use super::{Finder, JsonError, Path};

/// Continues the search of a [`Finder`] whose path has met a string before its last step.
pub(crate) struct Embedded {
    /// For each path, a finder for what is left of the path after one step, after two steps, and so on.
    finders: Vec<Vec<Finder>>,
    /// The contents of the string that is to be scanned next.
    contents: Vec<u8>,
    /// The strict JSON that was scanned last.
    json: Vec<u8>,
}

impl Embedded {
    /// Prepares to continue the searches of a finder that has these paths. `max_depth` applies afresh in each string.
    pub fn new(paths: &[Path], max_depth: usize) -> Self {
        let finders_of = |Path(steps): &Path| {
            (1..steps.len()).map(|taken| Finder::new(&[Path(steps[taken..].to_vec())], max_depth)).collect()
        };
        Self { finders: paths.iter().map(finders_of).collect(), contents: Vec::new(), json: Vec::new() }
    }

    /// Returns the value, as JSON, of a path that `outer` has just failed to find in `line`.
    /// A string that holds broken JSON, or other text, has no values.
    #[inline(never)]
    pub fn find(&mut self, outer: &Finder, line: &[u8], path: usize) -> Option<&[u8]> {
        let (mut taken, string) = outer.string_on_path(path, line)?;
        copy_unescaped(string, &mut self.contents);
        loop {
            let finder = &mut self.finders[path][taken - 1];
            match finder.scan_whole(&self.contents) {
                Ok(_) => std::mem::swap(&mut self.json, &mut self.contents),
                Err(JsonError::Malformed) => _ = finder.scan_loose(&self.contents, &mut self.json).ok()?,
                Err(JsonError::Absent | JsonError::TooDeep) => return None,
            }
            if let Some(value) = finder.get(0) {
                return Some(&self.json[value]);
            }
            let (steps, string) = finder.string_on_path(0, &self.json)?;
            copy_unescaped(string, &mut self.contents);
            taken += steps;
        }
    }
}

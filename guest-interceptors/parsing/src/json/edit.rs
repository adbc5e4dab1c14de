//! Copies a line, and changes every value in the line's JSON that a path could refer to.
//!
//! An [`Editor`] finds more values than a [`Finder`], because a value that it missed could be a secret. It edits every
//! occurrence of a repeated key. Where a path has a key and the JSON has an array, it follows the path into every item.
//! Where a path continues past a string, it follows the path into the JSON that the string holds.

use super::members::{Head, head, value_end};
use super::path::{Path, Step};
use super::{Finder, JsonError, holds_more, text, write_string};
use crate::EventError;

/// How many strings of JSON may be nested in each other. Each level is read twice more, so this limit bounds the time.
const MAX_STRINGS: usize = 8;

/// What the caller's function has done with a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// The function has appended the JSON that replaces the value to the output.
    Written,
    /// The value is to be left out, together with its key.
    Remove,
}

/// The caller's function. It receives a value as the value is written, and the output so far.
type Change<'a> = dyn FnMut(&[u8], &mut Vec<u8>) -> Result<Edit, EventError> + 'a;

/// A path that leads to or through the current value, and how many of the path's steps have been taken.
#[derive(Clone, Copy)]
struct Cursor {
    path: usize,
    taken: usize,
    /// How many values the path had found before the current value.
    finds: usize,
}

/// Edits the values at a fixed list of paths, in one line after another.
pub struct Editor {
    paths: Vec<Path>,
    finder: Finder,
    /// A stack, on which the cursors of each open value follow the cursors of its parent.
    cursors: Vec<Cursor>,
    /// For each path, how many values the path has found, and whether some item of an array lacked the path.
    finds: Vec<(usize, bool)>,
    open_strings: usize,
    spare_buffers: Vec<Vec<u8>>,
    key: Vec<u8>,
}

impl Editor {
    /// Creates an editor for these paths. `max_depth` is how many objects and arrays may be open at once.
    pub fn new(paths: Vec<Path>, max_depth: usize) -> Self {
        Self {
            finder: Finder::new(&paths, max_depth),
            cursors: Vec::new(),
            finds: vec![(0, false); paths.len()],
            open_strings: 0,
            spare_buffers: Vec::new(),
            key: Vec::new(),
            paths,
        }
    }

    /// Appends the edited line to `out`. Returns the index of the first path that is missing from the line, or from any
    /// one item of an array. A path that meets an empty array or a `null` does not count as missing.
    pub fn edit(&mut self, line: &[u8], out: &mut Vec<u8>, change: &mut Change) -> Result<Option<usize>, EventError> {
        self.cursors.clear();
        self.cursors.extend((0..self.paths.len()).map(|path| Cursor { path, taken: 0, finds: 0 }));
        self.finds.fill((0, false));
        self.open_strings = 0;
        self.line(line, 0, out, change)?;
        Ok(self.finds.iter().position(|&(finds, is_lacked)| finds == 0 || is_lacked))
    }

    /// Edits a line. In this method and the methods below, `cursors` is the index on the stack of the current value's
    /// first cursor.
    fn line(&mut self, line: &[u8], cursors: usize, out: &mut Vec<u8>, change: &mut Change) -> Result<(), EventError> {
        let json = self.finder.scan_record(line)?;
        out.extend_from_slice(&line[..json.start]);
        self.container(line, json.start, cursors, out, change)?;
        out.extend_from_slice(&line[json.end..]);
        Ok(())
    }

    /// Edits an object or an array, and returns the position after its closing bracket.
    fn container(
        &mut self,
        json: &[u8],
        opener: usize,
        cursors: usize,
        out: &mut Vec<u8>,
        change: &mut Change,
    ) -> Result<usize, EventError> {
        let (is_object, inner_cursors) = (json[opener] == b'{', self.cursors.len());
        out.push(json[opener]);
        let (empty_len, mut at, mut index) = (out.len(), opener + 1, 0);
        let end = loop {
            let Head { key, value } = match head(json, at, is_object) {
                Ok(head) => head,
                Err(end) => break end,
            };
            let len_before = out.len();
            // The first member that is not removed must have no comma before it.
            let start = if len_before == empty_len && index > 0 { key.start } else { at };
            out.extend_from_slice(&json[start..value]);
            self.follow(cursors, is_object.then(|| &json[key]), index);
            let edit;
            (at, edit) = self.value(json, value, inner_cursors, out, change)?;
            if edit == Edit::Remove {
                out.truncate(len_before);
            }
            for Cursor { path, finds, .. } in self.cursors.drain(inner_cursors..) {
                self.finds[path].1 |= !is_object && self.finds[path].0 == finds;
            }
            index += 1;
        };
        if index == 0 && !is_object {
            self.note_found(cursors);
        }
        out.extend_from_slice(&json[at..end]);
        Ok(end)
    }

    /// Pushes a cursor for each path that continues into the member with this key or index.
    fn follow(&mut self, cursors: usize, key: Option<&[u8]>, index: usize) {
        let key = key.and_then(|key| text(key, &mut self.key));
        for cursor in cursors..self.cursors.len() {
            let Cursor { path, taken, .. } = self.cursors[cursor];
            let taken = match (&self.paths[path].0[taken], key) {
                (Step::Key(name), Some(key)) if name.as_bytes() == key => taken + 1,
                (Step::Index(wanted), None) if *wanted == index => taken + 1,
                (Step::Key(_), None) => taken,
                _ => continue,
            };
            self.cursors.push(Cursor { path, taken, finds: self.finds[path].0 });
        }
    }

    fn value(
        &mut self,
        json: &[u8],
        start: usize,
        cursors: usize,
        out: &mut Vec<u8>,
        change: &mut Change,
    ) -> Result<(usize, Edit), EventError> {
        let is_target = self.cursors[cursors..].iter().any(|cursor| cursor.taken == self.paths[cursor.path].0.len());
        let is_on_the_way = !is_target && cursors < self.cursors.len();
        if is_on_the_way && matches!(json[start], b'{' | b'[') {
            return Ok((self.container(json, start, cursors, out, change)?, Edit::Written));
        }
        let end = value_end(json, start);
        let value = &json[start..end];
        if is_target || value == b"null" {
            self.note_found(cursors);
        }
        if is_target {
            return Ok((end, change(value, out)?));
        } else if is_on_the_way && value.starts_with(b"\"") {
            self.string(value, cursors, out, change)?;
        } else {
            out.extend_from_slice(value);
        }
        Ok((end, Edit::Written))
    }

    /// Edits a string's contents as if they were a line, provided that the contents have JSON.
    fn string(
        &mut self,
        value: &[u8],
        cursors: usize,
        out: &mut Vec<u8>,
        change: &mut Change,
    ) -> Result<(), EventError> {
        if self.open_strings == MAX_STRINGS {
            return Err(EventError::Other { counter: "json_too_deep", reason: "too many strings of JSON are nested" });
        }
        let [mut buffer, mut edited] = [(); 2].map(|()| self.spare_buffers.pop().unwrap_or_default());
        let contents = text(value, &mut buffer).unwrap_or_default();
        edited.clear();
        self.open_strings += 1;
        let result = self.line(contents, cursors, &mut edited, change);
        self.open_strings -= 1;
        match result {
            Ok(()) => write_string(&edited, out),
            Err(EventError::Json(JsonError::Absent)) if edited.is_empty() && self.is_plain_text(contents, cursors) => {
                out.extend_from_slice(value);
            }
            Err(error) => return Err(error),
        }
        self.spare_buffers.extend([edited, buffer]);
        Ok(())
    }

    /// Whether text in which no JSON was found is really plain text, and not the remains of JSON that was cut.
    fn is_plain_text(&self, text: &[u8], cursors: usize) -> bool {
        let expects_array = |cursor: &Cursor| matches!(self.paths[cursor.path].0[cursor.taken], Step::Index(_));
        let is_cut_array = text.contains(&b'[') && self.cursors[cursors..].iter().any(expects_array);
        !is_cut_array && !holds_more(text)
    }

    fn note_found(&mut self, cursors: usize) {
        self.cursors[cursors..].iter().for_each(|cursor| self.finds[cursor.path].0 += 1);
    }
}

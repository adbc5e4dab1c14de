//! Copies a line, and changes every value in its JSON that a path could mean.
//!
//! It reaches further than a [`Finder`], since what it passes over may be a secret: to each of several equal keys,
//! into every item of an array where the path has a key, and into a string where the path goes on.

use super::members::{Head, head, value_end};
use super::path::{Path, Step};
use super::{Finder, JsonError, holds_more, text, write_string};
use crate::EventError;

/// How many strings of JSON may lie inside each other. Each is read twice more, so this bounds the time.
const MAX_STRINGS: usize = 8;

/// What has been done about a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// JSON to take its place has been appended to the output.
    Written,
    /// Leave it out, with its key.
    Remove,
}

/// Is given a value as it is written, and the output so far.
type Change<'a> = dyn FnMut(&[u8], &mut Vec<u8>) -> Result<Edit, EventError> + 'a;

/// A path that leads to or through the value at hand, and how many of its steps have been taken.
#[derive(Clone, Copy)]
struct Cursor {
    path: usize,
    taken: usize,
    /// What the path had found before this value.
    finds: usize,
}

/// Edits one line after another at a fixed list of paths.
pub struct Editor {
    paths: Vec<Path>,
    finder: Finder,
    /// A stack: the leads of each open value follow those of its parent.
    cursors: Vec<Cursor>,
    /// For each path: how many values it has found, and whether an item of an array lacked it.
    finds: Vec<(usize, bool)>,
    open_strings: usize,
    spare_buffers: Vec<Vec<u8>>,
    key: Vec<u8>,
}

impl Editor {
    /// `max_depth` is as for a [`Finder`].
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

    /// Appends the edited line to `out`, and returns the first path that led nowhere, in any one item of an array.
    /// An empty array or a `null` on the way counts as found.
    pub fn edit(&mut self, line: &[u8], out: &mut Vec<u8>, change: &mut Change) -> Result<Option<usize>, EventError> {
        self.cursors.clear();
        self.cursors.extend((0..self.paths.len()).map(|path| Cursor { path, taken: 0, finds: 0 }));
        self.finds.fill((0, false));
        self.open_strings = 0;
        self.line(line, 0, out, change)?;
        Ok(self.finds.iter().position(|&(finds, is_lacked)| finds == 0 || is_lacked))
    }

    /// Here and below, the value's leads are those on the stack from `leads` on.
    fn line(&mut self, line: &[u8], cursors: usize, out: &mut Vec<u8>, change: &mut Change) -> Result<(), EventError> {
        let json = self.finder.scan_record(line)?;
        out.extend_from_slice(&line[..json.start]);
        self.container(line, json.start, cursors, out, change)?;
        out.extend_from_slice(&line[json.end..]);
        Ok(())
    }

    /// Returns the position after it.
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
            // The first member that stays has no comma before it.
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

    /// Pushes the leads that go on into a member.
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

    /// Edits a string's contents as a line of their own, if they have JSON.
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

    /// Of text with no JSON: whether it is not the remains of some either.
    fn is_plain_text(&self, text: &[u8], cursors: usize) -> bool {
        let expects_array = |cursor: &Cursor| matches!(self.paths[cursor.path].0[cursor.taken], Step::Index(_));
        let is_cut_array = text.contains(&b'[') && self.cursors[cursors..].iter().any(expects_array);
        !is_cut_array && !holds_more(text)
    }

    fn note_found(&mut self, cursors: usize) {
        self.cursors[cursors..].iter().for_each(|cursor| self.finds[cursor.path].0 += 1);
    }
}

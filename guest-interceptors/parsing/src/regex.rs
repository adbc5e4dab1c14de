//! Searches bytes that need not be UTF-8 with a regular expression. Every span is a range of the original bytes.

use std::ops::Range;

use regex_lite::CaptureLocations;

use crate::SyntaxError;

/// A compiled regular expression, and the groups that its last search found.
pub struct Regex {
    regex: regex_lite::Regex,
    groups: CaptureLocations,
    secret_groups: Vec<usize>,
    copy: String,
}

impl Regex {
    /// Compiles a setting's text.
    pub fn new(pattern: &str) -> Result<Self, SyntaxError> {
        if pattern.is_empty() {
            return Err(SyntaxError::new("it is empty", "give it a value, or remove it"));
        }
        let help = "double each backslash in a properties file, and do without look-around and back-references";
        let regex = regex_lite::Regex::new(pattern).map_err(|error| SyntaxError::new(error.to_string(), help))?;
        let secret = |(group, name): (usize, Option<&str>)| name?.starts_with("secret").then_some(group);
        let secret_groups = regex.capture_names().enumerate().filter_map(secret).collect();
        Ok(Self { groups: regex.capture_locations(), secret_groups, regex, copy: String::new() })
    }

    /// Returns the number of the group that `name` identifies, by number or by name.
    pub fn group_called(&self, name: &str) -> Option<usize> {
        match name.parse() {
            Ok(number) => (number < self.groups.len()).then_some(number),
            Err(_) => self.regex.capture_names().position(|known| known == Some(name)),
        }
    }

    /// Whether the expression matches anywhere in the bytes.
    pub fn is_match(&mut self, bytes: &[u8]) -> bool {
        self.regex.is_match(as_text(bytes, &mut self.copy))
    }

    /// Finds the first match, whose groups [`Self::group`] then returns.
    pub fn search(&mut self, bytes: &[u8]) -> bool {
        self.regex.captures_read(&mut self.groups, as_text(bytes, &mut self.copy)).is_some()
    }

    /// Returns the span of a group in the last successful search, or `None` if the group took no part in the match.
    pub fn group(&self, number: usize) -> Option<Range<usize>> {
        self.groups.get(number).map(|(start, end)| start..end)
    }

    /// Returns the span of the first group that takes part in the first match. If the expression has no groups, returns
    /// the span of the whole match.
    pub fn field(&mut self, bytes: &[u8]) -> Option<Range<usize>> {
        let first = usize::from(self.groups.len() > 1);
        self.search(bytes).then(|| (first..self.groups.len()).find_map(|group| self.group(group)))?
    }

    /// Fills `spans` with what `mask` must hide in every match: the groups whose names start with `secret`, or the
    /// whole match if no such group takes part. The spans are sorted, not empty, and do not overlap.
    pub fn find_all(&mut self, bytes: &[u8], spans: &mut Vec<Range<usize>>) {
        let (text, mut at) = (as_text(bytes, &mut self.copy), 0);
        spans.clear();
        while let Some(found) = self.regex.captures_read_at(&mut self.groups, text, at) {
            let before = spans.len();
            let named = self.secret_groups.iter().filter_map(|&group| self.groups.get(group));
            spans.extend(named.map(|(start, end)| start..end));
            if spans.len() == before {
                spans.push(found.range());
            }
            if found.end() == text.len() {
                break;
            }
            at = text.ceil_char_boundary(found.end() + usize::from(found.is_empty()));
        }
        spans.retain(|span| !span.is_empty());
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
    }
}

/// Returns the bytes as text. Each byte that is not UTF-8 becomes the ASCII character SUB, so every offset stays the
/// same.
fn as_text<'a>(bytes: &'a [u8], copy: &'a mut String) -> &'a str {
    str::from_utf8(bytes).unwrap_or_else(|_| {
        copy.clear();
        for chunk in bytes.utf8_chunks() {
            copy.push_str(chunk.valid());
            copy.extend(chunk.invalid().iter().map(|_| '\x1a'));
        }
        copy
    })
}
